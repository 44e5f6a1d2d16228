/** The rules by which a session's sequence is judged, by `verify` and by a running pipeline alike. */
import type { InterceptionRecord } from './types.js';

/** A host that failed before it had a session gives -1. */
export const isNumbered = ({ sequence }: Pick<InterceptionRecord, 'sequence'>): boolean => sequence >= 0;

/** A resumed session takes new numbers, so a jump that ends on such a record is no gap. */
export const beginsRun = ({ interception_point }: Pick<InterceptionRecord, 'interception_point'>): boolean =>
  interception_point === 'agent_startup';

export const isGap = (earlier: number, later: number, laterBeginsRun: boolean): boolean =>
  !laterBeginsRun && later > earlier + 1;

/** Two entries under one number are duplicates if this is equal, and conflict otherwise. */
export const idNumber = (id: string): number => Number.parseInt(id.slice(0, 13), 16);

/** 53 bits that stand for a session id, where keeping the ids would cost too much memory. */
export function sessionNumber(session: string): number {
  let [high, low] = [0x811c9dc5, 0x9747b28c];
  for (let at = 0; at < session.length; at++) {
    const unit = session.charCodeAt(at);
    high = Math.imul(high ^ (high >>> 15) ^ unit, 0x5bd1e995);
    low = Math.imul(low ^ (low >>> 13) ^ unit, 0x85ebca6b);
  }
  return (high >>> 11) * 2 ** 32 + ((low ^ (low >>> 16)) >>> 0);
}
