import { isPseudonym } from '../../processors/pseudonymise/pseudonyms.js';
import type { Scope } from '../archive/format/events.js';
import type { Hold } from '../archive/state/state.js';
import { holdText, scopeText } from '../archive/wording.js';
import { matchesAny } from '../archive/writer/holds.js';
import type { LedgerWriter } from '../archive/writer/ledger-writer.js';
import { liftHolds, protectForNewHold, renewLocks } from '../archive/writer/object-locks.js';
import { withReservedSpace } from '../archive/writer/retention.js';
import { boundsOf, filterFor } from '../query/filter.js';
import { ConfigError } from '../support/config.js';
import { openArchive, type PlaceOptions, publishChange, writerFor } from './open-archive.js';
import { EXIT, printLines, say } from './output.js';

/** Each checkpoint lists them, and a witness takes only small ones. */
const MOST_HOLDS = 1000;

/** An age such as `7d` is fixed now, so that nothing slips out of the hold as time passes. */
function fixed({ session, fact, since, until }: Scope): Scope {
  filterFor({ fact });
  if (new Set(fact?.map((pair) => pair.split('=')[0])).size < (fact?.length ?? 0))
    throw new ConfigError('no entry has two values of one fact: place a hold for each');
  const { from, to } = boundsOf({ since, until });
  if (from >= to) throw new ConfigError('--since must be before --until');
  const time = (ms: number): string | undefined => (Number.isFinite(ms) ? new Date(ms).toISOString() : undefined);
  return { session, fact, since: time(from), until: time(to) };
}

/** A hold may wait for entries to come. One that is a slip would let retention delete the case. */
function checkMeant({ session, fact = [] }: Scope): void {
  for (const value of [session ?? [], fact.map((pair) => pair.slice(pair.indexOf('=') + 1))].flat()) {
    if (/^$|^\s|\s$|\p{Cc}/u.test(value))
      throw new ConfigError('no entry matches, and a value is empty, or has a space at an end or a control character');
    if (isPseudonym(value))
      throw new ConfigError(
        "no entry has this pseudonym: give the real value, which query --id shows for the event's id",
      );
  }
}

/** Gives the hold's number. */
function place(writer: LedgerWriter, scope: Scope, reason: string): Promise<number> {
  return writer.change(async () => {
    if (writer.archive.state.holds.length >= MOST_HOLDS)
      throw new Error(`an archive takes ${MOST_HOLDS} holds at a time: release one`);
    await writer.seal();
    const id = writer.archive.state.notes;
    await writer.record({ type: 'hold', scope, reason });
    return id;
  });
}

function release(writer: LedgerWriter, number: string, reason: string): Promise<Hold> {
  return writer.change(async () => {
    const released = writer.archive.state.holds.find(({ id }) => id === Number(number));
    if (!released) throw new ConfigError(`no hold ${number} is in force`);
    await writer.record({ type: 'release', hold: released.id, reason });
    return released;
  });
}

export async function hold(
  location: string,
  options: Scope & PlaceOptions & { release?: string; reason?: string; key?: string },
): Promise<number> {
  const { release: number, reason = '', key } = options;
  const scope = fixed(options);
  const archive = await openArchive(location, { cached: false });
  const covers = scopeText(scope);
  if (covers && number) throw new ConfigError('--release takes the number of a hold, and no filter');
  if (!covers && !number) {
    if (reason) throw new ConfigError('say what to hold, with --session, --fact, --since or --until');
    const lines = archive.state.holds.map((it) => `${it.id}  ${it.placedAt}  ${holdText(it.scope)}  ${it.reason}`);
    await printLines(lines.length > 0 ? lines : ['No hold is in force.']);
    return EXIT.done;
  }
  const writer = await writerFor(archive, key);
  if (number) {
    const released = await withReservedSpace(writer, () => release(writer, number, reason));
    await printLines([`Released hold ${number}.`]);
    await publishChange(writer.archive, options);
    await liftHolds(writer.archive, [released]);
    return EXIT.done;
  }
  const isIdle = !(await matchesAny(archive, scope));
  if (isIdle) checkMeant(scope);
  const id = await withReservedSpace(writer, () => place(writer, scope, reason));
  await printLines([`Placed hold ${id} on ${covers}.`]);
  if (isIdle) say('no stored entry matches this hold yet');
  await publishChange(writer.archive, options);
  await protectForNewHold(writer.archive);
  await renewLocks(writer.archive);
  return EXIT.done;
}
