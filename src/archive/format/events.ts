/** The events that an archive signs. docs/archive-format.md says what each member means. */
import { z } from 'zod';
import { PublicKey, parseKey } from './keys.js';
import { padded } from './layout.js';
import { periodSchema } from './period.js';

/** The `period` of a segment whose entries have no tenant, or a tenant with no period of its own. */
export const DEFAULT_PERIOD = '';

export const count = z.int().nonnegative();
export const time = z.iso.datetime({ precision: 3 });
export const segmentPeriod = z.union([z.literal(DEFAULT_PERIOD), periodSchema]);
const keyText = z.string().refine((text) => parseKey(text) instanceof PublicKey);
/** It becomes part of a path, so it has no dot and no slash. */
const fileName = z.string().regex(/^\d{14}[\w-]{0,40}$/);

/** One Avro file, with its index. */
const segmentSchema = z.object({
  name: fileName,
  period: segmentPeriod,
  count,
  bytes: count,
  indexBytes: count,
  indexHash: z.string(),
  storedAt: time,
});

/** Consecutive leaves of the tree, in one segment for each retention period that they have. */
const groupSchema = z.object({
  first: count,
  count,
  /** The hashes of the fewest subtrees that cover it. They outlive it, so that other entries can still be proved. */
  subtrees: z.array(z.string()),
  openedAt: time,
  /** The format under which it was begun, which gives the rules for its index. */
  format: z.int(),
  /** The fingerprint of its Avro schema. Format 1 does not state it. */
  schema: z.string().optional(),
  /** The times of its entries lie between these. Null stands for no bound. */
  earliest: z.number().nullable(),
  latest: z.number().nullable(),
  /** Names the file of its leaf hashes, which stand in for one segment that is deleted before the others. */
  leaves: fileName.optional(),
  segments: z.array(segmentSchema).min(1),
});

/** How far the archive has got in what feeds it. */
const progressSchema = z.object({
  /** For each spool, the index of the first item that is not stored. */
  positions: z.array(z.tuple([z.string(), count])),
  /** For each partition of a source such as Kafka, the first offset that is not stored. */
  offsets: z.array(z.tuple([z.string(), count])),
});

const policySchema = z.object({
  minimum: periodSchema,
  retention: periodSchema.nullable(),
  /** Each tenant that has a period of its own, with that period. */
  tenants: z.array(z.tuple([z.string(), periodSchema])).default([]),
  /** Where checkpoints are published, in the form of `--checkpoints`. */
  published: z.array(z.string()).default([]),
});

const scopeSchema = z.object({
  session: z.string().optional(),
  fact: z.array(z.string()).optional(),
  since: time.optional(),
  until: time.optional(),
});

const extentSchema = z.object({ notes: count, size: count });

const EVENTS_OF_EVERY_FORMAT = [
  z.object({ type: z.literal('create'), key: keyText, policy: policySchema, nonce: z.string().optional() }),
  z.object({ type: z.literal('policy'), policy: policySchema }),
  z.object({ type: z.literal('key'), from: keyText, to: keyText }),
  z.object({ type: z.literal('hold'), scope: scopeSchema, reason: z.string() }),
  z.object({ type: z.literal('release'), hold: count, reason: z.string() }),
] as const;

export const eventSchema = z.discriminatedUnion('type', [
  ...EVENTS_OF_EVERY_FORMAT,
  z.object({ type: z.literal('seal'), group: groupSchema, progress: progressSchema }),
  z.object({ type: z.literal('head'), open: groupSchema.nullable(), progress: progressSchema }),
  z.object({
    type: z.literal('delete'),
    period: segmentPeriod,
    ranges: z.array(z.tuple([count, count])),
    count,
    olderThan: periodSchema,
  }),
  z.object({ type: z.literal('summary'), hash: z.string() }),
  z.object({ type: z.literal('tick') }),
  z.object({ type: z.literal('clock') }),
  z.object({ type: z.literal('restore'), kept: extentSchema, published: extentSchema, generation: count }),
]);

export type Segment = z.output<typeof segmentSchema>;
export type Group = z.output<typeof groupSchema>;
export type Progress = z.output<typeof progressSchema>;
export type Policy = z.output<typeof policySchema>;
export type Scope = z.output<typeof scopeSchema>;
export type Event = z.output<typeof eventSchema>;
export type EventOf<Type extends Event['type']> = Extract<Event, { type: Type }>;

export const NO_PROGRESS: Progress = { positions: [], offsets: [] };

/** Formats 1 and 2 had one period, and so one segment where there is now a group. */
const earlierSegment = z
  .object({
    ...groupSchema.pick({ first: true, count: true, subtrees: true, openedAt: true, schema: true }).shape,
    ...segmentSchema.pick({ bytes: true, indexBytes: true, indexHash: true, storedAt: true }).shape,
    format: z.int().min(1).max(2).default(1),
  })
  .transform(({ bytes, indexBytes, indexHash, storedAt, ...group }): Group => {
    const name = padded(group.first);
    const segment = { name, period: DEFAULT_PERIOD, count: group.count, bytes, indexBytes, indexHash, storedAt };
    return { ...group, earliest: null, latest: null, segments: [segment] };
  });

/** Reads an event of format 1 or 2 as the event of today that means the same. */
export const earlierEventSchema: z.ZodType<Event> = z.discriminatedUnion('type', [
  ...EVENTS_OF_EVERY_FORMAT,
  z
    .object({ type: z.literal('seal'), segment: earlierSegment })
    .transform(({ segment }): Event => ({ type: 'seal', group: segment, progress: NO_PROGRESS })),
  z
    .object({ type: z.literal('head'), open: earlierSegment.nullable(), positions: progressSchema.shape.positions })
    .transform(({ open, positions }): Event => ({ type: 'head', open, progress: { positions, offsets: [] } })),
  z.object({ type: z.literal('delete'), first: count, count, period: periodSchema }).transform(
    ({ first, count: entries, period }): Event => ({
      type: 'delete',
      period: DEFAULT_PERIOD,
      ranges: [[first, first + entries]],
      count: entries,
      olderThan: period,
    }),
  ),
]);
