import { z } from 'zod';

/** Further headers for the requests to a destination. */
export const headersSchema = z
  .record(
    z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/),
    z.string().regex(/^[\t\x20-\x7e]*$/, 'must be one line of printable ASCII'),
  )
  .default({});
