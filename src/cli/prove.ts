import { makeBundle } from '../archive/bundle/make.js';
import type { Criteria } from '../query/filter.js';
import { ConfigError } from '../support/config.js';
import { openArchive } from './open-archive.js';
import { counted, EXIT, say, writeResult } from './output.js';
import { missingText } from './verify.js';

export async function prove(location: string, { out, ...criteria }: Criteria & { out?: string }): Promise<number> {
  if ((criteria.id ?? criteria.session ?? criteria.trace) === undefined)
    throw new ConfigError('give --id, --session or --trace');
  const { bundle, completeness } = await makeBundle(await openArchive(location, { cached: true }), criteria);
  await writeResult(out, `${JSON.stringify(bundle, null, 1)}\n`);
  if (out) say(`${out} proves ${counted(bundle.entries.length, 'record')}`);
  if (completeness?.missing.length) say(`the session is not complete: the archive lacks ${missingText(completeness)}`);
  if (completeness?.hasHole)
    say('verify exits 1 on this bundle, since it cannot tell a lost entry from one that was taken out');
  return EXIT.done;
}
