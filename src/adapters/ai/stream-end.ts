/** The ways in which a streamed call ends, each of which must end its run. */
import type { StreamTextTransform, ToolSet } from 'ai';
import type { Summary } from '../../intercept/context.js';
import type { GuardedRun } from '../guarded-run.js';

/**
 * A stream transform that ends the run when the stream ends, or at once when the call is aborted. `onError` gets the error of
 * each `error` part, and may still add records to the run.
 */
export function endWithStream(
  run: GuardedRun,
  signal: AbortSignal | undefined,
  onError: (error: unknown) => Promise<void>,
): StreamTextTransform<ToolSet> {
  let reason: Summary['reason'] = 'completed';
  const cancel = (): void => void run.end('cancelled');
  const end = (why: Summary['reason']): Promise<void> => {
    signal?.removeEventListener('abort', cancel);
    return run.end(why);
  };
  const transformer = {
    transform(
      part: { type: string; error?: unknown },
      controller: TransformStreamDefaultController,
    ): Promise<void> | undefined {
      if (part.type === 'error') reason = 'error';
      if (part.type === 'abort') reason = 'cancelled';
      if (part.type === 'error') return onError(part.error).then(() => controller.enqueue(part));
      controller.enqueue(part);
      return undefined;
    },
    flush: () => end(reason),
    cancel: () => end(signal?.aborted || run.isAbandoned ? 'cancelled' : 'error'),
  };
  return () => {
    signal?.addEventListener('abort', cancel, { once: true });
    return new TransformStream(transformer);
  };
}

/**
 * Ends the run when every reader of the result has left, as when a browser closes the connection. The SDK gives each
 * reader a branch of a tee and keeps the other, so before 7.1.25 a cancellation never reaches a transform. From then on
 * it does, but looks the same there as a failure.
 */
export function endWhenReadersLeave<Result extends object>(result: Result, run: GuardedRun): Result {
  const tee = (result as { teeStream?: () => ReadableStream }).teeStream?.bind(result);
  if (!tee) return result;
  let readers = 0;
  const teeStream = (): ReadableStream => {
    const branch = tee().getReader();
    readers++;
    run.setAbandoned(false);
    const source = {
      async pull(controller: ReadableStreamDefaultController): Promise<void> {
        const { done, value } = await branch.read();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel(reason: unknown): Promise<void> {
        if (--readers === 0) run.setAbandoned(true);
        return branch.cancel(reason);
      },
    };
    return new ReadableStream(source, { highWaterMark: 0 });
  };
  return Object.defineProperty(result, 'teeStream', { value: teeStream });
}
