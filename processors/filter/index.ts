import { z } from 'zod';
import { type Factory, type Processor, trust } from '../../src/pipeline/contracts.js';
import { withoutPlace } from '../../src/record/notice.js';
import { cutId } from '../../src/record/text.js';
import {
  DECISIONS,
  type Entry,
  FACT_NAMES,
  type FactName,
  INTERCEPTION_POINTS,
  MODES,
} from '../../src/record/types.js';
import { parseConfig } from '../../src/support/config.js';

const anyOf = <Item extends z.ZodType>(item: Item): z.ZodOptional<z.ZodArray<Item>> => z.array(item).min(1).optional();

const schema = z.strictObject({
  decisions: anyOf(z.enum(DECISIONS)),
  points: anyOf(z.enum(INTERCEPTION_POINTS)),
  modes: anyOf(z.enum(MODES)),
  /** One that ends in `*` matches by its start. */
  reasons: anyOf(z.string()),
  facts: z.partialRecord(z.enum(FACT_NAMES), z.array(z.string().transform(cutId)).min(1)).default({}),
  /** Spans carry copies of all their records, so by default none passes. */
  spans: z.enum(['drop', 'keep']).default('drop'),
});

export type FilterOptions = z.input<typeof schema>;

function create({ decisions, points, modes, reasons, facts, spans }: z.output<typeof schema>): Processor {
  const wantedFacts = Object.entries(facts) as [FactName, string[]][];
  const isReason = (reason = ''): boolean =>
    reasons?.some((wanted) => (wanted.endsWith('*') ? reason.startsWith(wanted.slice(0, -1)) : reason === wanted)) ??
    true;
  const passes = ({ record, facts: given }: Entry): boolean =>
    (decisions?.includes(record.verdict.decision) ?? true) &&
    (points?.includes(record.interception_point) ?? true) &&
    (modes?.includes(record.mode) ?? true) &&
    isReason(record.verdict.reason) &&
    wantedFacts.every(([name, values]) => values.includes(given[name] as string));
  return trust((batch) => ({
    entries: batch.entries.filter(passes),
    spans: spans === 'keep' ? batch.spans : [],

    // A notice has no facts, so it may be about another tenant's session.
    notices: wantedFacts.length > 0 ? batch.notices?.map(withoutPlace) : batch.notices,
  }));
}

export const factory: Factory<Processor, typeof schema> = { type: 'filter', schema, create };

/** Keeps the entries that match every option given. */
export function filter(options: FilterOptions): Processor {
  return create(parseConfig(schema, options, 'filter'));
}
