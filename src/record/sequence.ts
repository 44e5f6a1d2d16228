/** The rules by which a session's sequence is judged, by `verify` and by a running pipeline alike. */
import { randomInt } from 'node:crypto';
import { hashWithoutKeying, keyNameOf } from './identity-key.js';
import type { Entry, Facts, InterceptionRecord } from './types.js';

/** A host that failed before it had a session gives -1. */
export const isNumbered = ({ sequence }: Pick<InterceptionRecord, 'sequence'>): boolean => sequence >= 0;

/** A resumed session takes new numbers, so a jump that ends on such a record is no gap. */
export const beginsRun = ({ interception_point }: Pick<InterceptionRecord, 'interception_point'>): boolean =>
  interception_point === 'agent_startup';

export const isGap = (earlier: number, later: number, laterBeginsRun: boolean): boolean =>
  !laterBeginsRun && later > earlier + 1;

/** 52 bits that stand for a hash in hex, such as an entry's id. */
export const hashNumber = (hex: string): number => Number.parseInt(hex.slice(0, 13), 16);

/** New in each process, so that no sender can choose a name whose number is that of another's session. */
const SEED = { high: randomInt(2 ** 31), low: randomInt(2 ** 31) } as const;

/** 53 bits that stand for a name, where keeping the names would cost too much memory. */
function nameNumber(name: string): number {
  let { high, low } = SEED;
  for (let at = 0; at < name.length; at++) {
    const unit = name.charCodeAt(at);
    high = Math.imul(high ^ (high >>> 15) ^ unit, 0x5bd1e995);
    low = Math.imul(low ^ (low >>> 13) ^ unit, 0x85ebca6b);
  }
  return (high >>> 11) * 2 ** 32 + ((low ^ (low >>> 16)) >>> 0);
}

export interface InSession {
  record: Pick<InterceptionRecord, 'session_id'>;
  facts?: Facts;
}

/**
 * The tenant whose own sessions the entry is among, if its sender's credential was bound to one. A tenant that a sender
 * only claims does not count, since it may stand on some entries of a session and not on others.
 */
export const sessionOwnerOf = ({ facts }: InSession): string | undefined =>
  facts?.session_scope === undefined ? undefined : facts.tenant;

/** Stands for the entry's session. Two tenants that use one session id have two sessions. */
export function sessionNumber(entry: InSession): number {
  const owner = sessionOwnerOf(entry);
  const { session_id } = entry.record;
  return nameNumber(owner === undefined ? session_id : `${owner}\0${session_id}`);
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
