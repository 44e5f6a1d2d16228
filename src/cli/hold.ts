import { isPseudonym } from '../../processors/pseudonymise/pseudonyms.js';
import { Archive } from '../archive/archive.js';
import type { Scope } from '../archive/checkpoint.js';
import { matchesAny } from '../archive/retention.js';
import { scopeText } from '../archive/wording.js';
import { boundsOf, filterFor } from '../query/filter.js';
import { ConfigError } from '../support/config.js';
import { EXIT, printLines, say } from './output.js';
import { storeFor } from './retain.js';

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

export async function hold(
  directory: string,
  { release, reason, key, ...given }: Scope & { release?: string; reason?: string; key?: string },
): Promise<number> {
  const [stored, scope] = [Archive.load(directory), fixed(given)];
  const covers = scopeText(scope);
  if (covers && release) throw new ConfigError('--release takes the number of a hold, and no filter');
  if (!covers && !release) {
    if (reason) throw new ConfigError('say what to hold, with --session, --fact, --since or --until');
    const lines = [...stored.holds.values()].map(
      (it) => `${it.id}  ${it.placedAt}  ${scopeText(it.scope)}  ${it.reason}`,
    );
    await printLines(lines.length > 0 ? lines : ['No hold is in force.']);
    return EXIT.done;
  }
  const store = storeFor(directory, key);
  const isIdle = !release && !(await matchesAny(stored, scope));
  if (isIdle) checkMeant(scope);
  const result = await store.change(async (archive) => {
    if (!release) {
      await store.record(archive, { type: 'hold', scope, reason: reason ?? '' });
      return `Placed hold ${archive.notes.length - 1} on ${covers}.`;
    }
    if (!archive.holds.has(Number(release))) throw new ConfigError(`no hold ${release} is in force`);
    await store.record(archive, { type: 'release', hold: Number(release), reason: reason ?? '' });
    return `Released hold ${release}.`;
  });
  await printLines([result]);
  if (isIdle) say('no stored entry matches this hold yet');
  return EXIT.done;
}
