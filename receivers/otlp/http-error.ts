/**
 * An answer other than success, under its HTTP status; the gRPC server has a code for each. The message goes to the
 * client and to the log, so it quotes nothing of the request.
 */
export class HttpError extends Error {
  override readonly name = 'HttpError';

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const tooLarge = (maxBytes: number, when = ''): HttpError =>
  new HttpError(413, `the body is larger than ${maxBytes} bytes${when}: send smaller batches`);
