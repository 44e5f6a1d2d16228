// What redact() makes of an emission's cost, and its time on text that is made to be slow.
import { AgentContextBuilder, allow, InterceptionEmitter } from 'verdictlog';
import { redact } from 'verdictlog/policies';
import { median, microseconds, round, seed, workloads } from './measure.mjs';

function emitterOf(interceptors) {
  return interceptors.reduce(
    (emitter, interceptor) => emitter.register(interceptor),
    new InterceptionEmitter({ maxRecords: 0 }),
  );
}

/** The two emitters take turns. */
async function timeBoth(context, plain, redacting) {
  const samples = [[], []];
  for (const began = performance.now(); performance.now() - began < 2000; ) {
    for (const [side, emitter] of [plain, redacting].entries()) {
      const start = performance.now();
      await emitter.emit(context);
      samples[side].push((performance.now() - start) * 1000);
    }
  }
  return samples.map(median);
}

const emissions = {};
for (const [name, { context, interceptors }] of Object.entries(workloads.contexts(seed))) {
  const allowing = new Array(interceptors).fill({ intercept: allow });
  const [without, added] = await timeBoth(context, emitterOf(allowing), emitterOf([...allowing, redact()]));
  const [one, alone] = await timeBoth(context, emitterOf([{ intercept: allow }]), emitterOf([redact()]));
  emissions[name] = {
    'µs without': round(without),
    'with redact ÷ without': round(added / without),
    'redact alone ÷ one allow': round(alone / one),
  };
}
console.table(emissions);

const HOSTILE = {
  digits: '4',
  'digits in groups': '4111 ',
  'cards that pass': '4111111111111111 ',
  'at signs': 'a@',
  'a domain with no end': '@a.a.a.a.a.a.a.a.a',
  'addresses that pass': 'a@b.cd ',
  'key prefixes': 'sk-',
  'keys within a word': 'ask-proj-',
  'IBAN heads': 'DE89 ',
  'a run for /(a+)+b/': 'a',
};
const hostile = {};
const contexts = new AgentContextBuilder({ agentId: 'bench', framework: 'bench', sessionId: 's' });
for (const [name, unit] of Object.entries(HOSTILE)) {
  const source = /\/(.*)\//.exec(name)?.[1];
  const policy = redact(source ? { patterns: { own: new RegExp(source) } } : {});
  hostile[name] = {};
  for (const length of [1e4, 1e5, 1e6]) {
    const context = contexts.output(unit.repeat(length / unit.length));
    hostile[name][`ns a character, of ${length}`] = round(
      ((await microseconds(() => policy.intercept(context))) * 1000) / length,
    );
  }
}
console.table(hostile);
