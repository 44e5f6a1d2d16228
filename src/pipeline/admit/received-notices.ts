import { projectNotice } from '../../../processors/projection/notice.js';
import { MalformedRecord } from '../../../processors/projection/record.js';
import { type Notice, withIdsOfItsKind } from '../../record/notice.js';
import type { Remainder } from './arrival.js';

/** Gives the notices of an arrival that are sound, and adds the others to its `malformed`. */
export function admitNotices({ uncheckedNotices, malformed }: Remainder): Notice[] {
  const notices: Notice[] = [];
  for (const { index, value } of uncheckedNotices) {
    try {
      notices.push(withIdsOfItsKind(projectNotice(value)));
    } catch (error) {
      if (!(error instanceof MalformedRecord)) throw error;
      malformed.push({ index, reason: error.message });
    }
  }
  if (notices.length < uncheckedNotices.length) malformed.sort((a, b) => a.index - b.index);
  return notices;
}
