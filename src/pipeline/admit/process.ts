/** The second half of `admit`: it runs the processors, checks what they give back, and encodes it. It has no state. */
import { isDeepStrictEqual } from 'node:util';
import { projectNotice } from '../../../processors/projection/notice.js';
import { MalformedRecord } from '../../../processors/projection/record.js';
import { checkSpanShape } from '../../../processors/projection/span-shape.js';
import { encodeEntries } from '../../formats/avro.js';
import { EMPTY_BATCH, type EncodedBatch, packJson } from '../../formats/encoded-batch.js';
import { cloneJson } from '../../record/json.js';
import { type Notice, withoutPlace } from '../../record/notice.js';
import type { Entry, FactName } from '../../record/types.js';
import { messageOf, swallowRejection } from '../../support/errors.js';
import { type Batch, isTrusted, type Processor } from '../contracts.js';
import { checkedEntry } from './stored-entry.js';

export interface Admitted {
  /** What the processors left, and its encoded form. */
  entries: readonly Entry[];
  records: EncodedBatch;
  spans: EncodedBatch;
  /** What a processor did not finish may not ship, since the processor may be there to hide something. */
  failure?: {
    cause: string;
    /** As they were before any processor. */
    entries: Entry[];
    spans: number;
  };
}

interface Failures {
  cause: string | undefined;
  entryIds: string[];
  spans: number;
}

function call(processor: Processor, given: Batch): Batch {
  const batch = processor(given);
  swallowRejection(batch);
  if (!Array.isArray(batch?.entries) || !Array.isArray(batch.spans)) throw new Error('it returned no batch');
  return batch;
}

/** If the processor fails on the batch, it gets the spans and then each entry alone, so that one entry costs no other. */
function callIsolating(processor: Processor, given: Batch, failures: Failures): Batch {
  const { entries, spans } = given;
  try {
    return call(processor, { entries, spans });
  } catch (error) {
    const parts: Batch[] = entries.map((entry) => ({ entries: [entry], spans: [] }));
    if (spans.length > 0) parts.push({ entries: [], spans });
    if (parts.length > 1) {
      const results = parts.map((part) => callIsolating(processor, part, failures));
      return { entries: results.flatMap((part) => part.entries), spans: results.flatMap((part) => part.spans) };
    }
    failures.cause ??= messageOf(error);
    failures.entryIds.push(...entries.map((entry) => entry?.id));
    failures.spans += spans.length;
    return { entries: [], spans: [] };
  }
}

/** A processor may change entries in place. Other pipelines, the watch and a second call must not see that. */
const onCopy =
  (processor: Processor): Processor =>
  (batch) =>
    processor(cloneJson(batch));

/** Projection passes over a fact that is no text. From a processor that is a mistake, which must not go unseen. */
function checkProcessed(entry: Entry): Entry {
  const checked = checkedEntry(entry);
  for (const name in entry.facts) {
    const fact = entry.facts[name as FactName];
    if (fact !== undefined && typeof fact !== 'string') throw new MalformedRecord('each fact', 'a string');
  }
  return checked;
}

/** The last step. What would not decode after the spool fails here, as if a processor had thrown. */
const check: Processor = ({ entries, spans }) => {
  try {
    return { entries: entries.map(checkProcessed), spans: spans.map(checkSpanShape) };
  } catch (error) {
    throw new Error(`it gave back what no exporter could read: ${messageOf(error)}`);
  }
};

/** The given entries that are not among those that passed, if a processor has spoilt the id that would name them. */
function failedAmong(given: readonly Entry[], passed: readonly Entry[], { entryIds }: Failures): Entry[] {
  const unclaimed = new Map<string, Entry[]>();
  for (const entry of given) if (!unclaimed.get(entry.id)?.push(entry)) unclaimed.set(entry.id, [entry]);
  const failed: (Entry | undefined)[] = [];
  for (const id of new Set(entryIds)) {
    // Entries with one id may differ in their facts. Nothing says which of them failed, so all are kept.
    const alike = unclaimed.get(id) ?? [];
    if (alike.some(({ facts }) => !isDeepStrictEqual(facts, alike[0]?.facts))) failed.push(...alike.splice(0));
  }
  for (const { id } of passed) unclaimed.get(id)?.pop();
  for (const id of entryIds) failed.push(unclaimed.get(id)?.pop());
  if (entryIds.every((id) => unclaimed.has(id))) return failed.filter((entry) => entry !== undefined);
  return [...failed, ...[...unclaimed.values()].flat()].filter((entry) => entry !== undefined);
}

/** A processor that builds its entries from the four usual members must not cost them the time of receipt or the salt's mark. */
function restoreMarks(given: readonly Entry[], processed: readonly Entry[]): void {
  const marked = new Map(given.filter((entry) => entry.received_at ?? entry.salted).map((entry) => [entry.id, entry]));
  for (const entry of processed) {
    const { received_at, salted, record } = marked.get(entry.id) ?? {};
    if (received_at) entry.received_at ??= received_at;
    const hasSameIdentities =
      entry.record.input_identity === record?.input_identity &&
      entry.record.enforced_identity === record.enforced_identity;
    if (salted && hasSameIdentities) entry.salted = true;
  }
}

function encoded({ entries, spans }: Batch): Admitted {
  return {
    entries,
    records: entries.length > 0 ? encodeEntries(entries) : EMPTY_BATCH,
    spans: packJson(spans),
  };
}

/** Never throws, and leaves what it is given unchanged. */
export function processAndEncode(processors: readonly Processor[], given: Batch): Admitted {
  if (processors.length === 0) return encoded(given);
  const failures: Failures = { cause: undefined, entryIds: [], spans: 0 };
  const isAllTrusted = processors.every(isTrusted);
  const steps = isAllTrusted ? processors : [...processors.map(onCopy), check];
  let batch = given;
  for (const processor of steps) batch = callIsolating(processor, batch, failures);
  if (!isAllTrusted) restoreMarks(given.entries, batch.entries);
  const admitted = encoded(batch);
  if (failures.cause !== undefined) {
    const entries = failedAmong(given.entries, batch.entries, failures);
    admitted.failure = { cause: `a processor failed: ${failures.cause}`, entries, spans: failures.spans };
  }
  return admitted;
}

/** A processor that does not give the notices back may be there to hide sessions, so they go on without theirs and their trace. */
export function processNotices(processors: readonly Processor[], given: readonly Notice[]): readonly Notice[] {
  if (given.every(({ session_id }) => session_id === undefined)) return given;
  return processors.reduce((notices, processor) => {
    try {
      const result = processor({ entries: [], spans: [], notices: cloneJson(notices) });
      swallowRejection(result);
      if (result.notices?.length) return result.notices.map(projectNotice);
    } catch {
      // Its failure on entries is counted and logged where it costs something.
    }
    return notices.map(withoutPlace);
  }, given);
}
