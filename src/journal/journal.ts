import type { Approvals } from './approvals/approvals.js';

/** Keeps the lines of one session. What they mean, and their checksums, are the same for every journal. */
export interface Journal {
  /** Where it is, for messages. */
  readonly place: string;
  /** The session that it is for, if it was told. */
  readonly sessionId?: string;
  /** Where its session's requests wait. Without it they wait in memory, and only a resolver can answer them. */
  readonly approvals?: Approvals;
  /** The lines so far, also while a run writes. */
  read(): Promise<readonly string[]>;
  /** Takes the journal for one run, and changes none of its lines. Rejects while another run has it. */
  open(): Promise<JournalWriter>;
}

/** How a run has left its session. An `unfinished` one was stopped from outside, and a `failed` one by an error or a deny. */
export interface RunEnding {
  status: 'finished' | 'waiting' | 'failed' | 'unfinished';
  /** The ids of the approvals that it waits for. */
  waitsFor: readonly string[];
}

export interface JournalWriter {
  readonly lines: readonly string[];
  /** Aborts if another run takes the session over. */
  readonly lost?: AbortSignal;
  /** The line is durable when this returns or resolves. One call runs at a time, and none after one has failed. */
  append(line: string): Promise<void> | void;
  /** Called before each action. Fails if the run may no longer have the session. */
  confirm?(): Promise<void> | void;
  /** There is no ending if the run never began. */
  close(ending?: RunEnding): Promise<void> | void;
}
