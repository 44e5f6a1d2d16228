import { z } from 'zod';
import { ALWAYS_FIRST, serviceSchema } from '../../src/collector/config.js';
import type { Catalogue } from '../../src/collector/declare.js';

const REFERENCE = { type: 'string', pattern: '\\$\\{env:' };

/** Whatever is no list or mapping may also be written as a reference to the environment. */
function describe(schema: z.ZodType): object {
  const { $schema: _, ...described } = z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override({ jsonSchema, path }) {
      const isPlain = ['string', 'number', 'integer', 'boolean'].includes(String(jsonSchema.type));
      if (!isPlain || path.at(-1) === 'propertyNames') return;
      const { default: fallback, ...own } = jsonSchema;
      if (own.type === 'string' && !(own.pattern ?? own.enum ?? own.format)) return;
      for (const key of Object.keys(own)) delete jsonSchema[key];
      jsonSchema.anyOf = [own, REFERENCE] as never;
    },
  });
  return { anyOf: [described, { type: 'null' }] };
}

/** The JSON Schema of the config file, for editors, from the components' own schemas. */
export async function configSchema(catalogue: Catalogue): Promise<object> {
  const properties: Record<string, object> = {};
  for (const kind of ['receivers', 'processors', 'exporters'] as const) {
    const types = Object.entries(catalogue[kind]).map(async ([type, load]) => [
      `^${type}(/.+)?$`,
      describe((await load()).schema),
    ]);
    const first =
      kind === 'processors'
        ? Object.entries(ALWAYS_FIRST).map(([type, schema]) => [`^${type}$`, describe(schema)])
        : [];
    properties[kind] = {
      type: ['object', 'null'],
      patternProperties: Object.fromEntries([...first, ...(await Promise.all(types))]),
      additionalProperties: { type: 'object', required: ['module'], properties: { module: { type: 'string' } } },
    };
  }
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'verdictlog config',
    type: 'object',
    properties: { ...properties, service: describe(serviceSchema) },
    additionalProperties: false,
  };
}
