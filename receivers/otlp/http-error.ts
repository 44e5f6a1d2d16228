/** An answer other than 200. The message goes to the client and to the log, so it quotes nothing of the request. */
export class HttpError extends Error {
  override readonly name = 'HttpError';

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}
