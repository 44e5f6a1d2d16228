import { Archive } from '../archive/archive.js';
import { renderReport } from '../archive/report/page.js';
import { summarize, sumOf } from '../archive/report/summary.js';
import { dueSegments } from '../archive/retention.js';
import { withExamplesFrom } from '../archive/verify.js';
import { scopeText } from '../archive/wording.js';
import { type Criteria, filterFor } from '../query/filter.js';
import { ConfigError } from '../support/config.js';
import { EXIT, say, writeResult } from './output.js';
import { periodFor } from './retain.js';
import { type VerifyOptions, verifyFolder } from './verify.js';

export async function report(
  directory: string,
  options: Criteria & Partial<VerifyOptions> & { olderThan?: string; out?: string },
): Promise<number> {
  const { key } = options;
  filterFor(options);
  if (options.checkpoints && !key) throw new ConfigError('--checkpoints needs --key');
  const [archive, verification] = key ? await verifyFolder(directory, { ...options, key }) : [Archive.load(directory)];
  const [period, [fault] = []] = [periodFor(archive, options.olderThan), verification?.faults];
  const content = fault
    ? undefined
    : { summary: await summarize(archive, options), period, due: period ? await dueSegments(archive, period) : [] };
  const filters = scopeText(options);
  // A report on one case is handed over, so it names the findings of its own sessions, and of no other.
  const shown =
    verification && content && filters
      ? await withExamplesFrom(archive, verification, content.summary.timelines)
      : verification;
  await writeResult(options.out, renderReport({ archive, verification: shown, filters, content }));
  if (fault) say(fault);
  if (content && sumOf(content.summary.total) === 0) say('no entry matches');
  return fault ? EXIT.failed : EXIT.done;
}
