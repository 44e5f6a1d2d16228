import { Archive } from '../archive/archive.js';
import { readSigningKey } from '../archive/keys.js';
import { dataFile } from '../archive/layout.js';
import { periodSchema } from '../archive/period.js';
import { checkPeriod, type Due, deleteDue, dueSegments, matchesAny } from '../archive/retention.js';
import { Store } from '../archive/store.js';
import { ConfigError, parseConfig } from '../support/config.js';
import { counted, EXIT, printLines, say } from './output.js';

export function periodFor(archive: Archive, olderThan: string | undefined): string | null {
  return olderThan === undefined ? archive.policy.retention : parseConfig(periodSchema, olderThan, '--older-than');
}

export function storeFor(directory: string, key: string | undefined): Store {
  if (!key) throw new ConfigError("give the archive's private key with --key, since the change is signed");
  return new Store(directory, [readSigningKey(key)]);
}

export async function retain(
  directory: string,
  { olderThan, yes, key }: { olderThan?: string; yes?: boolean; key?: string },
): Promise<number> {
  const archive = Archive.load(directory);
  const period = periodFor(archive, olderThan);
  if (!period) throw new ConfigError('the archive has no retention period: give --older-than, such as 7y');
  checkPeriod(period, archive.policy.minimum);
  for (const { id, scope } of archive.holds.values())
    if (!(await matchesAny(archive, scope))) say(`hold ${id} matches no stored entry, so it keeps nothing`);
  const due = await (yes ? deleteDue(storeFor(directory, key), period) : dueSegments(archive, period));
  const line = ({ segment, heldBy }: Due): string => {
    const fate = heldBy !== undefined ? `Kept by hold ${heldBy}:` : yes ? 'Deleted' : 'Would delete';
    return `${fate} ${dataFile(segment)}, ${counted(segment.count, 'record')} stored by ${segment.storedAt}`;
  };
  const isPreview = !yes && due.some(({ heldBy }) => heldBy === undefined);
  await printLines([
    ...(due.length > 0 ? due.map(line) : [`No segment is older than ${period}.`]),
    ...(isPreview ? ['Nothing was deleted. To go ahead, add --yes and --key.'] : []),
  ]);
  return EXIT.done;
}
