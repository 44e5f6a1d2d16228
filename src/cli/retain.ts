import { dataFile } from '../archive/format/layout.js';
import { periodSchema } from '../archive/format/period.js';
import type { Archive } from '../archive/reader/archive.js';
import { DAY_MS, HOUR_MS, isoTime } from '../archive/state/clock.js';
import { type Due, dueSegments } from '../archive/writer/due.js';
import { matchesAny } from '../archive/writer/holds.js';
import { renewLocks } from '../archive/writer/object-locks.js';
import { checkPeriods, withRetention } from '../archive/writer/periods.js';
import { deleteDue, sweep, withReservedSpace } from '../archive/writer/retention.js';
import { agreedTime } from '../archive/writer/time.js';
import { ConfigError, parseConfig } from '../support/config.js';
import { checkSettled, openArchive, type PlaceOptions, writerFor } from './open-archive.js';
import { counted, EXIT, printLines, say } from './output.js';

interface RetainOptions extends PlaceOptions {
  olderThan?: string;
  yes?: boolean;
  key?: string;
  today?: string;
}

export const periodFrom = (olderThan: string | undefined): string | undefined =>
  olderThan === undefined ? undefined : parseConfig(periodSchema, olderThan, '--older-than');

/** Empty if nothing is ever due. */
export function periodsText({ state: { policy } }: Archive, olderThan: string | undefined): string {
  return [olderThan ?? policy.retention ?? [], policy.tenants.length > 0 ? "its tenant's period" : []]
    .flat()
    .join(' or ');
}

/** Prints each segment that is due, and adds up what the holds keep. */
class Listing {
  count = 0;
  deletable = 0;
  readonly #kept = new Map<number, { covered: number; others: number }>();

  constructor(private readonly verb: string) {}

  readonly add = (all: Due[]): Promise<void> => printLines(all.map((due) => this.#lineOf(due)));

  holdLines(): string[] {
    return [...this.#kept].map(
      ([id, { covered, others }]) =>
        `Hold ${id} covers ${counted(covered, 'record')} in these segments, and keeps ${counted(others, 'other record')} with them.`,
    );
  }

  #lineOf({ segment, holds }: Due): string {
    this.count++;
    if (holds.size === 0) this.deletable++;
    for (const [id, covered] of holds) {
      const known = this.#kept.get(id) ?? { covered: 0, others: 0 };
      this.#kept.set(id, { covered: known.covered + covered, others: known.others + segment.count - covered });
    }
    const fate = holds.size > 0 ? `Kept by hold ${[...holds.keys()].join(' and ')}:` : this.verb;
    return `${fate} ${dataFile(segment)}, ${counted(segment.count, 'record')} stored by ${segment.storedAt}`;
  }
}

/** A person's word for the date is the second opinion that a folder lacks. Zones are up to 14 hours from UTC. */
function checkToday(today: string): void {
  const noon = /^\d{4}-\d\d-\d\d$/.test(today) ? Date.parse(`${today}T12:00:00Z`) : Number.NaN;
  if (Number.isNaN(noon)) throw new ConfigError("--today: give today's date, such as 2027-01-31");
  if (Math.abs(Date.now() - noon) > 26 * HOUR_MS)
    throw new ConfigError(`--today: this machine's clock says ${isoTime(Date.now())}: set it right first`);
}

async function deleteNow(archive: Archive, options: RetainOptions, listing: Listing): Promise<Archive> {
  const writer = await writerFor(archive, options.key);
  await checkSettled(writer, options);
  const locked = await withReservedSpace(writer, async () => {
    if (options.today) await writer.change(() => writer.record({ type: 'clock' }, { time: isoTime(Date.now()) }));
    await deleteDue(writer, options.olderThan, listing.add);
    return sweep(writer.archive, 0, options.olderThan);
  });
  await renewLocks(writer.archive);
  if (locked > 0) say(`Object Lock still keeps ${counted(locked, 'object')} with a receipt. A later run removes them`);
  return writer.archive;
}

export async function retain(location: string, options: RetainOptions): Promise<number> {
  const { yes, today } = options;
  const olderThan = periodFrom(options.olderThan);
  if (today !== undefined) checkToday(today);
  let archive = await openArchive(location, { cached: false });
  const { policy, holds } = archive.state;
  const periods = periodsText(archive, olderThan);
  if (!periods) throw new ConfigError('the archive has no retention period: give --older-than, such as 7y');
  checkPeriods(withRetention(policy, olderThan));
  for (const { id, scope } of holds)
    if (!(await matchesAny(archive, scope))) say(`hold ${id} matches no stored entry, so it keeps nothing`);

  const listing = new Listing(yes ? 'Deleted' : 'Would delete');
  if (yes) archive = await deleteNow(archive, options, listing);
  const now = today ? Date.now() : await agreedTime(archive);
  if (!yes) for await (const due of dueSegments(archive, { now, olderThan })) await listing.add([due]);
  await printLines([
    ...(listing.count === 0 ? [`No segment is older than ${periods}.`] : listing.holdLines()),
    ...(!yes && listing.deletable > 0 ? ['Nothing was deleted. To go ahead, add --yes and --key.'] : []),
  ]);
  if (Date.now() - now > DAY_MS)
    say(
      `ages are counted up to ${isoTime(now)}, since nothing else confirms this machine's clock. If it is right, add --today with the date`,
    );
  return EXIT.done;
}
