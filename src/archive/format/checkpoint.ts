/** Everything that an archive signs is a C2SP checkpoint with one more line, which states an event as JSON. */
import { hash } from 'node:crypto';
import { z } from 'zod';
import { isObject, parseJson } from '../../record/json.js';
import { printable } from '../../support/printable.js';
import { Damage } from './damage.js';
import { count, earlierEventSchema, eventSchema, time } from './events.js';
import { type PublicKey, publicKeyOf, type SigningKey } from './keys.js';

export const VERSION = 3;

/** Comes before the schema, which a newer format would only fail. `subject` begins the message. */
export function refuseNewerFormat(given: unknown, subject: string): void {
  if (isObject(given) && Number.isInteger(given.version) && (given.version as number) > VERSION)
    throw new Damage(`${subject} ${given.version}, and this release reads up to ${VERSION}: upgrade it`);
}

const statementSchema = z.object({
  version: z.int().min(1),
  time,
  /** Is there while `time` has jumped too far ahead to be believed. */
  doubt: z.object({ believed: time, since: time }).optional(),
  /** The hash of note 0, which tells two archives of one origin apart. */
  archive: z.string().optional(),
  /** Rises with each restore that has lost something. */
  generation: count.optional(),
  /** The number of ledger notes before this one. */
  ledger: count,
  /** The hash of the last of them. */
  previous: z.string(),
  /** The holds that are in force with this note, so that a restored archive can tell which it lacks. */
  holds: z.array(count).optional(),
  /** The note was written to a store, where no head follows it. So a copy in a folder may have it as its head. */
  headless: z.literal(true).optional(),
  event: eventSchema,
});
const earlierStatementSchema = statementSchema
  .pick({ version: true, time: true, ledger: true, previous: true })
  .extend({ event: earlierEventSchema });

export type Claim = z.output<typeof statementSchema> & { origin: string; size: number; root: string };

export interface Checkpoint extends Claim {
  /** The whole note. */
  note: string;
  /** Of the part that is signed. */
  hash: string;
}

export const sha256 = (bytes: Buffer | string): string => hash('sha256', bytes, 'base64');

/** A witness expects a key that is named after the origin. A key of another name signs under both names. */
const namesOf = (key: PublicKey, origin: string): PublicKey[] =>
  key.name === origin ? [key] : [key.named(origin), key];

const signatureLine = (key: PublicKey, signature: Buffer): string =>
  `— ${key.name} ${Buffer.concat([key.id, signature]).toString('base64')}`;

export function signCheckpoint({ origin, size, root, ...statement }: Claim, keys: readonly SigningKey[]): string {
  const text = `${origin}\n${size}\n${root}\n${printable(JSON.stringify(statement))}\n`;
  const lines = keys.flatMap((key) => {
    const signature = key.sign(text);
    return namesOf(key.publicKey, origin).map((named) => signatureLine(named, signature));
  });
  return `${text}\n${lines.join('\n')}\n`;
}

const NOTE = /^((\S+)\n(0|[1-9]\d{0,14})\n(\S+)\n(.+)\n)\n((?:— \S+ \S+\n)+)$/;

/** Checks the form, and no signature. Throws `Damage`. */
export function parseCheckpoint(note: string, name: string): Checkpoint {
  const [, text = '', origin = '', size, root = '', json = ''] = NOTE.exec(note) ?? [];
  const given = parseJson(json);
  refuseNewerFormat(given, `${name} has archive format`);
  const schema = isObject(given) && given.version === VERSION ? statementSchema : earlierStatementSchema;
  const statement = schema.safeParse(given).data;
  if (!statement) throw new Damage(`${name} is cut, or is no signed checkpoint`);
  return { ...statement, origin, size: Number(size), root, note, hash: sha256(text) };
}

/** Whether the key has signed the note, whatever its format. Other signatures, such as a witness's, do not matter. */
export function isSignedBy({ note, version = 1 }: { note: string; version?: number }, key: PublicKey): boolean {
  const [, text = '', origin = '', , , , signatures = ''] = NOTE.exec(note) ?? [];
  const lines = signatures.split('\n');
  const names = version < 3 ? [key] : namesOf(key, origin);
  return lines.some((line) => {
    const signature = Buffer.from(line.slice(line.lastIndexOf(' ') + 1), 'base64').subarray(key.id.length);
    if (line !== signatureLine(key, signature)) return false;
    return names.every((named) => lines.includes(signatureLine(named, signature))) && key.verifies(text, signature);
  });
}

/** The two keys of a note that hands over from one to the other, if both have signed it. */
export function handoverIn(checkpoint: Checkpoint): { from: PublicKey; to: PublicKey } | undefined {
  const { event } = checkpoint;
  if (event.type !== 'key') return undefined;
  const from = publicKeyOf(event.from);
  const to = publicKeyOf(event.to);
  return isSignedBy(checkpoint, from) && isSignedBy(checkpoint, to) ? { from, to } : undefined;
}

/** The trusted keys, and every key that a chain of these handovers joins to one of them. */
export function keysJoinedTo(
  trusted: readonly PublicKey[],
  notes: readonly Checkpoint[],
  which: 'later' | 'earlier or later' = 'later',
): PublicKey[] {
  const handovers = notes.flatMap((note) => handoverIn(note) ?? []);
  const keys = new Map(trusted.map((key) => [key.text, key]));
  // The loop also visits the keys that it adds.
  for (const text of keys.keys()) {
    for (const { from, to } of handovers) {
      if (from.text === text) keys.set(to.text, to);
      if (to.text === text && which !== 'later') keys.set(from.text, from);
    }
  }
  return [...keys.values()];
}

/** How many notes the ledger had with this checkpoint. */
export const notesWith = ({ ledger, event }: Checkpoint): number => (event.type === 'head' ? ledger : ledger + 1);
