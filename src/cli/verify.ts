import { readFileSync, statSync } from 'node:fs';
import { type CheckedBundle, checkBundle } from '../archive/bundle/check.js';
import type { Completeness } from '../archive/bundle/completeness.js';
import type { Checkpoint } from '../archive/format/checkpoint.js';
import { readPublicKey } from '../archive/format/keys.js';
import { parsePublished } from '../archive/published/compare.js';
import type { Archive } from '../archive/reader/archive.js';
import { isS3Url } from '../archive/storage/open.js';
import { PublishedNotes } from '../archive/verify/published.js';
import { type Verification, verifyArchive } from '../archive/verify/verify.js';
import { sessionText, statusLines } from '../archive/wording.js';
import { storedEntry } from '../pipeline/admit/stored-entry.js';
import { PRINTERS } from '../query/printers.js';
import { parseJson } from '../record/json.js';
import type { Entry } from '../record/types.js';
import { openArchive, type PlaceOptions, placeAt } from './open-archive.js';
import { EXIT, print, printLines } from './output.js';
import { showProgress } from './progress.js';

const NAMED_GAPS = 20;

export interface VerifyOptions extends PlaceOptions {
  key: string;
  acceptRestore?: string[];
}

export async function verifyLocation(location: string, options: VerifyOptions): Promise<[Archive, Verification]> {
  const key = readPublicKey(options.key);
  const { checkpoints, config, acceptRestore } = options;
  const published = checkpoints ? await PublishedNotes.read(await placeAt(checkpoints, config)) : undefined;
  let fraction = 0;
  const hideProgress = showProgress(() => ({ fraction, text: 'verifying' }));
  try {
    if (published?.count === 0)
      throw new Error(`${checkpoints} has no checkpoint: it is the wrong place, or they were removed`);
    const archive = await openArchive(location, { cached: false });
    const onProgress = (done: number): void => {
      fraction = done;
    };
    return [
      archive,
      await verifyArchive(archive, key, { published, acceptedRestores: acceptRestore?.map(Number), onProgress }),
    ];
  } finally {
    hideProgress();
    published?.close();
  }
}

async function handoversAt({ checkpoints, config }: PlaceOptions): Promise<Checkpoint[]> {
  const handovers = new Map<string, Checkpoint>();
  if (!checkpoints) return [];
  await (await placeAt(checkpoints, config)).readAll((published) => {
    const { checkpoint } = parsePublished(published) ?? {};
    if (checkpoint?.event.type === 'key') handovers.set(checkpoint.note, checkpoint);
  });
  return [...handovers.values()];
}

export function missingText({ missing }: Completeness): string {
  const more = missing.length > NAMED_GAPS ? [`${missing.length - NAMED_GAPS} more`] : [];
  return [...missing.slice(0, NAMED_GAPS), ...more].join('; ');
}

/** The first line is the verdict. */
function bundleLines({ checkpoint, entries, isOfSession, completeness }: CheckedBundle): string[] {
  const where = `${checkpoint.origin} at ${checkpoint.time}`;
  const session = sessionText(entries[0] as Entry);
  if (isOfSession && completeness?.hasHole) {
    return [
      `FAILED: the bundle of ${session} lacks ${missingText(completeness)}.`,
      `Either the archive lacks them too, or they were taken out of the bundle. The entries below were in ${where}.`,
    ];
  }
  const verified = `Verified: these entries were in ${where}.`;
  if (!completeness)
    return [verified, 'They are of several sessions. The bundle does not show that there were no others.'];
  if (completeness.missing.length === 0)
    return [verified, `Complete: ${session} runs from agent_startup to agent_shutdown with no number missing.`];
  return [verified, `INCOMPLETE: of ${session}, the bundle lacks ${missingText(completeness)}.`];
}

export async function verify(path: string, options: VerifyOptions): Promise<number> {
  if (isS3Url(path) || statSync(path).isDirectory()) {
    const [archive, verification] = await verifyLocation(path, options);
    await printLines(statusLines(archive, verification));
    return verification.faults.count > 0 ? EXIT.failed : EXIT.done;
  }
  const key = readPublicKey(options.key);
  const bundle = checkBundle(parseJson(new TextDecoder().decode(readFileSync(path))), key, await handoversAt(options));
  const { header, line } = PRINTERS.table;
  await printLines(bundleLines(bundle));
  await print(header + bundle.entries.map((entry) => line(storedEntry(entry))).join(''));
  return bundle.isOfSession && bundle.completeness?.hasHole ? EXIT.failed : EXIT.done;
}
