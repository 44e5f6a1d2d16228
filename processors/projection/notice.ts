import { z } from 'zod';
import { COUNT_NAMES, type Counts, NOTICE_KINDS, type Notice } from '../../src/record/notice.js';
import { cutId } from '../../src/record/text.js';
import { MalformedRecord } from './record.js';

const hex = z.string().regex(/^[0-9a-f]{32}$/);
const name = z.string().transform(cutId);
const count = z.int().nonnegative();
const counts = z.object(Object.fromEntries(COUNT_NAMES.map((it) => [it, count]))) as unknown as z.ZodType<Counts>;

const noticeSchema: z.ZodType<Notice> = z.object({
  id: hex,
  observed_at: z.iso.datetime({ precision: 3 }),
  notice: z.enum(NOTICE_KINDS),
  pipeline: name,
  instance: hex,
  count: count.optional(),
  exporter: name.optional(),
  session_id: name.optional(),
  sequence: count.optional(),
  entry_id: hex.optional(),
  trace_id: hex.optional(),
  counts: counts.optional(),
  next_id: hex.optional(),
});

/** Rebuilds a notice that another pipeline has sent. Throws `MalformedRecord`. */
export function projectNotice(value: object): Notice {
  const present = Object.entries(value).filter(([, member]) => member !== null);
  const { data, error } = noticeSchema.safeParse(Object.fromEntries(present));
  if (data) return data;
  throw new MalformedRecord(`a notice's ${String(error?.issues[0]?.path[0])}`, 'as a pipeline writes it');
}
