import { MockLanguageModelV3 } from 'ai/test';
import { guard } from '../../src/adapters/ai/index.js';
import { InterceptionBlocked, InterceptionEmitter } from '../../src/index.js';
import { INTERCEPTION_POINTS } from '../../src/record/types.js';
import { scripted } from './conformance-host.js';

async function* chunksOf({ stream, stream_truncated, finish_reason }) {
  yield { type: 'text-start', id: 't' };
  for (const delta of stream) yield { type: 'text-delta', id: 't', delta };
  if (stream_truncated) return;
  yield { type: 'text-end', id: 't' };
  yield { type: 'finish', finishReason: { unified: finish_reason }, usage: { inputTokens: {}, outputTokens: {} } };
}

/** Runs a vector of incremental mediation through the `ai` adapter. */
export async function runStreamingVector({ scenario, interceptor_script: rules }) {
  const [{ respond }] = scenario.model_script;
  const run = { seen: [], outcome: 'completed', released: '', persisted: '' };
  const { intercept } = scripted(rules, run.seen);
  // The vectors' interceptor promises nothing of any text, and takes each chunk but the last as a segment to judge.
  const settledPrefix = (text) => (text.endsWith(respond.stream.at(-1)) ? 0 : text.length);
  const elsewhere = INTERCEPTION_POINTS.filter((point) => point !== 'post_model_call');
  const emitter = new InterceptionEmitter()
    .register({ intercept, points: ['post_model_call'], cleanPrefix: () => 0, settledPrefix })
    .register({ intercept, points: elsewhere, cleanPrefix: (text) => text.length, settledPrefix });
  const result = guard({ emitter, agentId: 'vector' }).streamText({
    model: new MockLanguageModelV3({ doStream: async () => ({ stream: ReadableStream.from(chunksOf(respond)) }) }),
    prompt: scenario.input.content,
    onError({ error }) {
      run.outcome = error instanceof InterceptionBlocked ? 'blocked' : 'failed';
    },
  });
  for await (const text of result.textStream) run.released += text;
  run.persisted = JSON.stringify([await result.steps, (await result.response).messages]);
  return { ...run, output: run.outcome === 'completed' ? await result.text : null, records: emitter.records };
}
