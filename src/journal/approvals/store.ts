/** One request as a store keeps it. The store reads nothing of its text. */
export interface Row {
  text: string;
  /** The session that asked, so that deleting it can remove the row. */
  session?: string;
  /** Until when it waits for an answer, in milliseconds. Absent once it has one. */
  waitsUntil?: number;
  /** After this it may be removed. */
  keptUntil: number;
}

/** Texts by key, which any number of processes may change. What they mean is the same for every store. */
export interface ApprovalStore {
  /** Where it is, for messages. */
  readonly place: string;
  /** The same for every store on the same rows: the folder's path, or the connection or the pool. */
  readonly home: string | object;
  read(key: string): Promise<string | undefined>;
  /** Durably writes the row if the key still has the `expected` text, and gives whether it did. */
  replace(key: string, expected: string | undefined, row: Row): Promise<boolean>;
  /** The rows that have a `waitsUntil`. */
  unanswered(): Promise<{ key: string; text: string }[]>;
  /** Removes the rows whose `keptUntil` is earlier. */
  prune(now: number): Promise<void>;
}
