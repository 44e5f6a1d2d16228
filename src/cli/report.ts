import type { Archive } from '../archive/reader/archive.js';
import { type Report, renderReport } from '../archive/report/page.js';
import { summarize, sumOf } from '../archive/report/summary.js';
import { compareRecords, withExamples } from '../archive/verify/findings.js';
import { scopeText } from '../archive/wording.js';
import { type Due, dueSegments } from '../archive/writer/due.js';
import { agreedTime } from '../archive/writer/time.js';
import { type Criteria, filterFor } from '../query/filter.js';
import { ConfigError } from '../support/config.js';
import { openArchive } from './open-archive.js';
import { EXIT, say, writeResult } from './output.js';
import { periodFrom, periodsText } from './retain.js';
import { type VerifyOptions, verifyLocation } from './verify.js';

const NAMED_SEGMENTS = 50;

async function contentOf(
  archive: Archive,
  criteria: Criteria,
  olderThan: string | undefined,
): Promise<Report['content']> {
  const due = { count: 0, first: [] as Due[] };
  for await (const one of dueSegments(archive, { now: await agreedTime(archive), olderThan }))
    if (due.count++ < NAMED_SEGMENTS) due.first.push(one);
  return { summary: await summarize(archive, criteria), periods: periodsText(archive, olderThan), due };
}

export async function report(
  location: string,
  options: Criteria & Partial<VerifyOptions> & { olderThan?: string; out?: string },
): Promise<number> {
  const { key } = options;
  filterFor(options);
  const olderThan = periodFrom(options.olderThan);
  if (options.checkpoints && !key) throw new ConfigError('--checkpoints needs --key');
  const [archive, verification] = key
    ? await verifyLocation(location, { ...options, key })
    : [await openArchive(location, { cached: true })];
  const [fault] = verification?.faults.first ?? [];
  const content = fault ? undefined : await contentOf(archive, options, olderThan);
  const filters = scopeText(options);
  // A report on one case is handed over, so it names the findings of its own sessions, and of no other.
  if (verification && content && filters) {
    const own = await compareRecords(archive, content.summary.timelines);
    verification.findings = await withExamples(archive, verification.findings, own);
  }
  await writeResult(options.out, renderReport({ archive, verification, filters, content }));
  if (fault) say(fault);
  if (content && sumOf(content.summary.total) === 0) say('no entry matches');
  return fault ? EXIT.failed : EXIT.done;
}
