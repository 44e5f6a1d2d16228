import { type Notice, withoutPlace } from '../record/notice.js';
import type { Batch, Processor } from './contracts.js';

/** Throws what a processor throws. */
export function processBatch(processors: readonly Processor[], given: Batch): Batch {
  let batch = given;
  for (const processor of processors) {
    batch = processor(batch);
    if (!Array.isArray(batch?.entries) || !Array.isArray(batch.spans)) throw new Error('it returned no batch');
  }
  return batch;
}

/** A processor that does not give the notices back may be there to hide sessions, so they go on without theirs and their trace. */
export function processNotices(processors: readonly Processor[], given: readonly Notice[]): readonly Notice[] {
  if (given.every(({ session_id }) => session_id === undefined)) return given;
  return processors.reduce((notices, processor) => {
    try {
      const result = processor({ entries: [], spans: [], notices }).notices;
      if (Array.isArray(result) && result.length > 0) return result;
    } catch {
      // Its failure on entries is counted and logged where it costs something.
    }
    return notices.map(withoutPlace);
  }, given);
}
