import type { MessagePort, Transferable, Worker } from 'node:worker_threads';
import { type Deferred, deferred } from './deadline.js';
import { codeOf, messageOf, retryAfterOf } from './errors.js';

type Failure = { error: string; code?: string; retryAfterMs?: number };
type Post = { id: number } & ({ request: unknown } | { result: unknown } | Failure);

/** Calls between two threads, in both directions. Of an error, only the message, the code and `retryAfterMs` cross. */
export class Channel<Request, Result> {
  readonly #pending = new Map<number, Deferred<Result>>();
  #calls = 0;

  constructor(
    private readonly port: MessagePort | Worker,
    answer: (request: never) => unknown,
  ) {
    port.on('message', async (post: Post) => {
      const { id } = post;
      if ('request' in post) {
        try {
          port.postMessage({ id, result: await answer(post.request as never) });
        } catch (error) {
          port.postMessage({ id, error: messageOf(error), code: codeOf(error), retryAfterMs: retryAfterOf(error) });
        }
      } else if ('error' in post) {
        const { error, code, retryAfterMs } = post;
        this.#pending.get(id)?.reject(Object.assign(new Error(error), { code, retryAfterMs }));
      } else {
        this.#pending.get(id)?.resolve(post.result as Result);
      }
    });
  }

  call(request: Request, transfer: Transferable[] = []): Promise<Result> {
    const [id, answer] = [this.#calls++, deferred<Result>()];
    this.port.postMessage({ id, request }, transfer);
    this.#pending.set(id, answer);
    return answer.promise.finally(() => this.#pending.delete(id));
  }

  /** Fails the calls that will get no answer. */
  abandon(cause: string): void {
    for (const answer of this.#pending.values()) answer.reject(new Error(cause));
  }
}
