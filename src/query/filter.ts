import { z } from 'zod';
import { IdentityKey } from '../record/identity-key.js';
import { type Outcome, outcomeOf } from '../record/outcome.js';
import { type ShadowDecision, shadowVerdictsOf } from '../record/shadow.js';
import { cutId } from '../record/text.js';
import { readTime, timeOf } from '../record/time.js';
import { type Decision, type Entry, FACT_NAMES } from '../record/types.js';
import { ConfigError } from '../support/config.js';
import { readKeyFile } from '../support/key-config.js';

export interface Criteria {
  id?: string;
  trace?: string;
  session?: string;
  identity?: string;
  /** The file of a pipeline's identity key. With it, `identity` also matches in its keyed form. */
  identityKey?: string;
  decision?: Decision;
  outcome?: Outcome;
  /** What a shadow policy would have done. */
  shadow?: ShadowDecision;
  /** Each as NAME=VALUE. */
  fact?: string[];
  since?: string;
  until?: string;
}

type Test = (entry: Entry) => boolean;

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const instant = z.union([
  z.iso.date(),
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
]);

/** A time with no zone would mean something else on each machine, so it is refused. A bare date is midnight UTC. */
function timeFrom(text: string, option: string): number {
  const [, amount, unit = ''] = /^(\d+)([smhd])$/.exec(text) ?? [];
  if (amount) return Date.now() - Number(amount) * (UNIT_MS[unit] as number);
  if (instant.safeParse(text).success) return Date.parse(text);
  const time = readTime(text);
  if (time !== undefined) return time;
  throw new ConfigError(
    `${option}: give a date (2027-01-31), a time with its zone (2027-01-31T09:00:00Z) or an age (15m, 2h, 7d)`,
  );
}

/** In milliseconds: from, and before. Throws `ConfigError`. */
export function boundsOf({ since, until }: Criteria): { from: number; to: number } {
  return {
    from: since === undefined ? -Infinity : timeFrom(since, '--since'),
    to: until === undefined ? Infinity : timeFrom(until, '--until'),
  };
}

function factTest(pair: string): Test {
  const name = FACT_NAMES.find((known) => pair.startsWith(`${known}=`));
  if (!name) throw new ConfigError(`--fact: give NAME=VALUE, where NAME is one of ${FACT_NAMES.join(', ')}`);
  const value = cutId(pair.slice(name.length + 1));
  return ({ facts }) => facts[name] === value;
}

function identityTest(identity: string, keyFile: string | undefined): Test {
  const forms: unknown[] = [identity];
  if (keyFile !== undefined) forms.push(new IdentityKey(readKeyFile(keyFile)).keyed(identity));
  return ({ record }) => forms.includes(record.input_identity) || forms.includes(record.enforced_identity);
}

/** Ids are cut as a pipeline cuts them, so an overlong one is found by its whole. Throws `ConfigError`. */
export function filterFor(criteria: Criteria, entryTime: (entry: Entry) => number = timeOf): Test {
  const { id, trace, session, identity, identityKey, decision, outcome, shadow, fact = [], since, until } = criteria;
  const tests = fact.map(factTest);
  const equals = (wanted: string | undefined, read: (entry: Entry) => unknown[]): void => {
    const cut = wanted && cutId(wanted);
    if (cut !== undefined) tests.push((entry) => read(entry).includes(cut));
  };
  equals(id?.toLowerCase(), (entry) => [entry.id]);
  equals(trace?.toLowerCase(), ({ record }) => [record.trace?.trace_id?.toLowerCase()]);
  equals(session, ({ record }) => [record.session_id]);
  if (identity !== undefined) tests.push(identityTest(cutId(identity), identityKey));
  equals(decision, ({ record }) => [record.verdict.decision]);
  equals(outcome, ({ record }) => [outcomeOf(record)]);
  equals(shadow, ({ record }) => shadowVerdictsOf(record).map((verdict) => verdict.decision));
  if (since !== undefined || until !== undefined) {
    const { from, to } = boundsOf({ since, until });
    tests.push((entry) => {
      const time = entryTime(entry);
      return time >= from && time < to;
    });
  }
  return (entry) => tests.every((test) => test(entry));
}
