import { AgentContextBuilder, InterceptionEmitter } from '../../src/index.js';
import { recordingLogger } from './pipeline.js';

export const builder = (options = {}) =>
  new AgentContextBuilder({ agentId: 'support', framework: 'test', sessionId: 's-1', ...options });
export const toolCall = (args = { ssn: '000-12-3456' }) => builder().preToolCall('call-1', 'lookup', args);

/** An emitter with these functions as its interceptors. */
export const emitterWith = (functions, options) =>
  emitterOf(
    functions.map((intercept) => ({ intercept })),
    options,
  );

/** `sunk` gets each record with its facts. */
export function emitterOf(interceptors, options = {}) {
  const [sunk, logger] = [[], recordingLogger()];
  const emitter = new InterceptionEmitter({
    sink: (record, facts) => sunk.push({ record, facts }),
    logger,
    ...options,
  });
  for (const [index, interceptor] of interceptors.entries()) emitter.register(interceptor, `i${index}`);
  return Object.assign(emitter, { sunk, logLines: logger.lines });
}

export const never = () => new Promise(() => {});
export const throwing = (error) => () => {
  throw error;
};
