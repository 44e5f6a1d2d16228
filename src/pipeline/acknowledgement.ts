/**
 * Awaiting it waits for fsync or, with `directory: false`, for the destinations, and rejects if the records are
 * not safe. It does nothing until it is awaited, so ignoring it costs no fsync and leaves no unhandled rejection.
 */
export class Acknowledgement implements PromiseLike<void> {
  #promise: Promise<void> | undefined;

  constructor(private readonly wait: () => Promise<void>) {}

  static refused(error: unknown): Acknowledgement {
    return new Acknowledgement(() => Promise.reject(error));
  }

  // biome-ignore lint/suspicious/noThenProperty: being awaitable is its purpose
  then<Done = void, Failed = never>(
    done?: (() => Done | PromiseLike<Done>) | null,
    failed?: ((error: unknown) => Failed | PromiseLike<Failed>) | null,
  ): Promise<Done | Failed> {
    this.#promise ??= this.wait();
    return this.#promise.then(done, failed);
  }
}
