/** Everything that an archive signs is a C2SP checkpoint with one more line, which states an event as JSON. */
import { hash } from 'node:crypto';
import { z } from 'zod';
import { isObject, parseJson } from '../record/json.js';
import { printable } from '../support/printable.js';
import { PublicKey, parseKey, type SigningKey } from './keys.js';
import { periodSchema } from './period.js';

export const VERSION = 2;

/** What is stored is not what was signed. The message names the file, and quotes none of it. */
export class Damage extends Error {
  override readonly name = 'Damage';
}

/** Comes before the schema, which a newer format would only fail. `subject` begins the message. */
export function refuseNewerFormat(given: unknown, subject: string): void {
  if (isObject(given) && Number.isInteger(given.version) && (given.version as number) > VERSION)
    throw new Damage(`${subject} ${given.version}, and this release reads up to ${VERSION}: upgrade it`);
}

const count = z.int().nonnegative();
const time = z.iso.datetime({ precision: 3 });
const keyText = z.string().refine((text) => parseKey(text) instanceof PublicKey);

const segmentSchema = z.object({
  first: count,
  count,
  bytes: count,
  indexBytes: count,
  indexHash: z.string(),
  /** The hashes of the fewest subtrees that cover it. They outlive it, so that other entries can still be proved. */
  subtrees: z.array(z.string()),
  openedAt: time,
  storedAt: time,
  /** The format under which it was begun, which gives the rule for the times in its index. */
  format: z.int().default(1),
  /** The fingerprint of its Avro schema. Format 1 does not state it. */
  schema: z.string().optional(),
});
const policySchema = z.object({ minimum: periodSchema, retention: periodSchema.nullable() });
const scopeSchema = z.object({
  session: z.string().optional(),
  fact: z.array(z.string()).optional(),
  since: time.optional(),
  until: time.optional(),
});

const eventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('create'), key: keyText, policy: policySchema }),
  z.object({ type: z.literal('policy'), policy: policySchema }),
  z.object({ type: z.literal('key'), from: keyText, to: keyText }),
  z.object({ type: z.literal('seal'), segment: segmentSchema }),
  z.object({ type: z.literal('hold'), scope: scopeSchema, reason: z.string() }),
  z.object({ type: z.literal('release'), hold: count, reason: z.string() }),
  z.object({ type: z.literal('delete'), first: count, count, period: periodSchema }),
  z.object({
    type: z.literal('head'),
    open: segmentSchema.nullable(),
    /** For the latest spools, the index of the first item that is not stored. */
    positions: z.array(z.tuple([z.string(), count])),
  }),
]);
const statementSchema = z.object({ time, ledger: count, previous: z.string(), event: eventSchema });

export type Segment = z.output<typeof segmentSchema>;
export type Policy = z.output<typeof policySchema>;
export type Scope = z.output<typeof scopeSchema>;
export type Event = z.output<typeof eventSchema>;
export type HeadEvent = Extract<Event, { type: 'head' }>;

/** `ledger` counts the notes of the ledger before this one, and `previous` is the hash of the last of them. */
export type Claim = z.output<typeof statementSchema> & { origin: string; size: number; root: string };

export interface Checkpoint extends Claim {
  /** The whole note. */
  note: string;
  /** Of the part that is signed. */
  hash: string;
  isSignedBy(key: PublicKey): boolean;
}

export const sha256 = (bytes: Buffer | string): string => hash('sha256', bytes, 'base64');

export function signCheckpoint({ origin, size, root, ...statement }: Claim, keys: SigningKey[]): string {
  const text = `${origin}\n${size}\n${root}\n${printable(JSON.stringify({ version: VERSION, ...statement }))}\n`;
  const line = (key: SigningKey): string =>
    `— ${key.publicKey.name} ${Buffer.concat([key.publicKey.id, key.sign(text)]).toString('base64')}\n`;
  return `${text}\n${keys.map(line).join('')}`;
}

const NOTE = /^((\S+)\n(0|[1-9]\d{0,14})\n(\S+)\n(.+)\n)\n((?:— \S+ \S+\n)+)$/;

/** Checks the form, and no signature. Throws `Damage`. */
export function parseCheckpoint(note: string, name: string): Checkpoint {
  const [, text = '', origin = '', size, root = '', json = '', lines = ''] = NOTE.exec(note) ?? [];
  const given = parseJson(json);
  refuseNewerFormat(given, `${name} has archive format`);
  const statement = statementSchema.safeParse(given).data;
  if (!statement) throw new Damage(`${name} is cut, or is no signed checkpoint`);
  const isSignedBy = (key: PublicKey): boolean =>
    [...lines.matchAll(/— (\S+) (\S+)/g)].some(([, signer, encoded = '']) => {
      const bytes = Buffer.from(encoded, 'base64');
      const isOwn = signer === key.name && bytes.toString('base64') === encoded && key.id.equals(bytes.subarray(0, 4));
      return isOwn && key.verifies(text, bytes.subarray(4));
    });
  return { ...statement, origin, size: Number(size), root, note, hash: sha256(text), isSignedBy };
}

/** The key that a note hands over to, if both it and `current` have signed that. */
export function successorOf(current: PublicKey, checkpoint: Checkpoint): PublicKey | undefined {
  const { event } = checkpoint;
  if (event.type !== 'key' || event.from !== current.text) return undefined;
  const next = parseKey(event.to) as PublicKey;
  return checkpoint.isSignedBy(current) && checkpoint.isSignedBy(next) ? next : undefined;
}
