import { z } from 'zod';

const id = z.string().min(1);

/** Who a run is for. Each becomes a fact of its entries. */
export const callerSchema = z.strictObject({
  conversationId: id.optional(),
  tenantId: id.optional(),
  actor: z.strictObject({ id, kind: z.enum(['human', 'service', 'agent']).optional() }).optional(),
});

export type Caller = z.input<typeof callerSchema>;
