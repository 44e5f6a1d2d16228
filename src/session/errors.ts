/** A run stopped for a reason of the runtime's. The message quotes no payload. */
export class SessionError extends Error {
  override readonly name: string = 'SessionError';
}

export class Cancelled extends SessionError {
  override readonly name = 'Cancelled';

  constructor() {
    super('the run was cancelled');
  }
}

export class LimitExceeded extends SessionError {
  override readonly name = 'LimitExceeded';

  constructor(
    readonly limit: 'steps' | 'tokens' | 'timeMs' | 'rounds',
    value: number,
  ) {
    super(`the run reached its limit, ${limit}: ${value}`);
  }
}

/** What a participant said is not on offer, or does not fit its schema. */
export class InvalidMessage extends SessionError {
  override readonly name = 'InvalidMessage';
  readonly #details: string;

  constructor(message: string, details: string = message) {
    super(message);
    this.#details = details;
  }

  /** For the author, to correct it by. They may quote the payload, so they are not printed with the error. */
  details(): string {
    return this.#details;
  }
}
