// A guarded Agent's step in a long loop, with all of its history and with a bounded one.
import { Agent, allow, InterceptionEmitter, message, Protocol, replies, Script, Session, send } from 'verdictlog';
import { z } from 'zod';
import { round } from './measure.mjs';

const Note = message('Note', z.object({ text: z.string() }));
const note = Note({ text: 'x'.repeat(200) });

async function microsecondsAStep(steps, history) {
  const protocol = new Protocol(
    Array.from({ length: steps }, (_, step) => (step % 2 ? send('Model', 'User', Note) : send('User', 'Model', Note))),
  );
  const cast = {
    User: new Script(new Array(steps).fill(note)),
    Model: new Agent(
      replies(() => note),
      '',
      { history },
    ),
  };
  const emitter = new InterceptionEmitter().register({ intercept: allow });
  const began = performance.now();
  await new Session(protocol, cast, { emitter }).run();
  return round(((performance.now() - began) * 1000) / steps);
}

await microsecondsAStep(4000, 20);
const rows = {};
for (const steps of [1000, 4000, 64_000]) {
  rows[steps] = { 'history: 20, µs': await microsecondsAStep(steps, 20) };
  if (steps <= 4000) rows[steps]['all history, µs'] = await microsecondsAStep(steps);
}
console.table(rows);
