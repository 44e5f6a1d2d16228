import fc from 'fast-check';
import { expect } from 'vitest';
import { z } from 'zod';
import * as verdictlog from '../../src/index.js';
import { emitterWith } from './emitter.js';
import { jobs } from './job.mjs';

const { message, Protocol, roles, send, Machine, Script } = verdictlog;

export const [Client, Worker] = roles('Client', 'Worker');
export const Task = message('Task', z.object({ text: z.string() }));
export const Result = message('Result', z.object({ text: z.string() }));
export const requestReply = new Protocol(send(Client, Worker, Task), send(Worker, Client, Result));
export const twice = new Protocol(requestReply.steps, requestReply.steps);

export const echo = ({ text }) => Result({ text });
export const castWith = (worker = new Machine({ Task: echo }), texts = ['draft', 'again']) => ({
  Client: new Script(texts.map((text) => Task({ text }))),
  Worker: worker,
});
export const texts = (transcript) => transcript.map(({ payload }) => payload.text);
export const { jobFor } = jobs(verdictlog, z);

/** The journals of fixtures/journal-1 stop at the last step, whose escalation an approver had granted. */
export async function resumesFixture(journal) {
  const emitter = emitterWith(
    [
      ({ interception_point }) =>
        interception_point === 'pre_tool_call' ? verdictlog.escalate('large') : verdictlog.allow(),
    ],
    { resolver: { resolve: () => expect.unreachable() } },
  );
  const transcript = await new verdictlog.Session(twice, castWith(), { journal, emitter }).run();
  expect(texts(transcript)).toEqual(['draft', 'recalled 顧客', 'again', 'again']);
}

/** Outlines of well-formed protocols, for `jobFor`: choices, loops and parallel branches over these roles. */
function outlines(cast, depth, inLoop) {
  const pair = fc.shuffledSubarray(cast, { minLength: 2, maxLength: 2 });
  const sending = pair.map((ends) => ({ ends, branches: [[]] }));
  if (depth === 0) return fc.array(sending, { minLength: 1, maxLength: 2 });
  const inner = (looping) => outlines(cast, depth - 1, looping);
  const branch = (looping) => fc.oneof(fc.constant([]), inner(looping));
  const choice = fc.record({ ends: pair, branches: fc.array(branch(inLoop), { minLength: 2, maxLength: 3 }) });
  // The first branch of a choice never repeats, so every loop can be left.
  const again = fc.record({
    ends: pair,
    branches: fc.tuple(
      branch(false),
      branch(true).map((steps) => [...steps, 'repeat']),
    ),
  });
  const kinds = [sending, choice, fc.tuple(inner(true), again).map(([steps, last]) => ({ loop: [...steps, last] }))];
  if (inLoop) kinds.push(again);
  if (cast.length >= 4) {
    const halves = [cast.slice(0, cast.length >> 1), cast.slice(cast.length >> 1)];
    kinds.push(
      fc.tuple(...halves.map((half) => outlines(half, depth - 1, false))).map((branches) => ({ par: branches })),
    );
  }
  return fc.array(fc.oneof(...kinds), { minLength: 1, maxLength: 3 });
}

export const anyOutline = outlines([...'ABCDEFGH'], 2, false);
