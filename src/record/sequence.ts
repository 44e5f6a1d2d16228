/** The rules by which a session's sequence is judged, by `verify` and by a running pipeline alike. */
import { hashWithoutKeying, keyNameOf } from './identity-key.js';
import type { Entry, InterceptionRecord } from './types.js';

/** A host that failed before it had a session gives -1. */
export const isNumbered = ({ sequence }: Pick<InterceptionRecord, 'sequence'>): boolean => sequence >= 0;

/** A resumed session takes new numbers, so a jump that ends on such a record is no gap. */
export const beginsRun = ({ interception_point }: Pick<InterceptionRecord, 'interception_point'>): boolean =>
  interception_point === 'agent_startup';

export const isGap = (earlier: number, later: number, laterBeginsRun: boolean): boolean =>
  !laterBeginsRun && later > earlier + 1;

/** 52 bits that stand for a hash in hex, such as an entry's id. */
export const hashNumber = (hex: string): number => Number.parseInt(hex.slice(0, 13), 16);

/** 53 bits that stand for a name, such as a session id, where keeping the names would cost too much memory. */
export function nameNumber(name: string): number {
  let high = 0x811c9dc5;
  let low = 0x9747b28c;
  for (let at = 0; at < name.length; at++) {
    const unit = name.charCodeAt(at);
    high = Math.imul(high ^ (high >>> 15) ^ unit, 0x5bd1e995);
    low = Math.imul(low ^ (low >>> 13) ^ unit, 0x85ebca6b);
  }
  return (high >>> 11) * 2 ** 32 + ((low ^ (low >>> 16)) >>> 0);
}

/** Three numbers that tell whether two entries under one sequence number are the same record. */
export interface Likeness {
  /** Stands for all of the record but its identities. */
  content: number;
  /** Stands for the key with which a pipeline has keyed them. */
  key: number;
  id: number;
}

export function likenessOf({ id, record }: Pick<Entry, 'id' | 'record'>): Likeness {
  return {
    content: hashNumber(hashWithoutKeying(record)),
    key: nameNumber(keyNameOf(record)),
    id: hashNumber(id),
  };
}

/** Identities under different keys cannot be compared, so two such entries are duplicates if the rest is equal. */
export function isDuplicate(a: Likeness, b: Likeness): boolean {
  return a.id === b.id || (a.content === b.content && a.key !== b.key);
}
