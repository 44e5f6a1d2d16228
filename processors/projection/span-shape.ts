import { z } from 'zod';
import type { SpanData } from '../../src/record/span.js';
import { MalformedRecord } from './record.js';

const time = z.tuple([z.number(), z.number()]);
const attributes = z.record(z.string(), z.union([z.string(), z.number(), z.boolean(), z.array(z.string())]).optional());
const ids = { traceId: z.string(), spanId: z.string() };

const spanSchema = z.object({
  ...ids,
  parentSpanId: z.string().optional(),
  parentIsRemote: z.boolean().optional(),
  name: z.string(),
  kind: z.int(),
  startTime: time,
  endTime: time,
  statusCode: z.int(),
  attributes,
  events: z.array(z.object({ name: z.string(), time, attributes })),
  links: z.array(z.object(ids)),
  resource: attributes,
  scope: z.object({ name: z.string(), version: z.string().optional() }),
  droppedAttributes: z.number(),
  droppedEvents: z.number(),
  droppedLinks: z.number(),
});

/** A copy of a projected span that a processor may have changed, if exporters can still read it. Throws `MalformedRecord`. */
export function checkSpanShape(span: unknown): SpanData {
  const { data, error } = spanSchema.safeParse(span);
  if (data) return data as SpanData;
  throw new MalformedRecord(`a span's ${String(error?.issues[0]?.path[0] ?? 'shape')}`, 'as the pipeline gave it');
}
