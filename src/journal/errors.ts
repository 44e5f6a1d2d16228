import { isError, messageOf } from '../support/errors.js';

/** A journal cannot be read, written or trusted. The message names the place, and quotes no payload. */
export class JournalError extends Error {
  override readonly name: string = 'JournalError';
}

/** The journal was recorded under another protocol, so its decisions would mean something else. */
export class ProtocolMismatch extends JournalError {
  override readonly name = 'ProtocolMismatch';
}

/** Another run has the session, or has taken it over. A worker can leave it to that run. */
export class JournalInUse extends JournalError {
  override readonly name = 'JournalInUse';
}

export function inUse({ place }: { place: string }): JournalInUse {
  return new JournalInUse(`${place} is in use by another run`);
}

/** Gives any failure of a journal, or of its approvals, as a `JournalError`. */
export function journalError({ place }: { place: string }, action: string, error: unknown): JournalError {
  if (isError(error, JournalError)) return error;
  return new JournalError(`cannot ${action} ${place}: ${messageOf(error)}`, { cause: error });
}
