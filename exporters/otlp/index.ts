import type { z } from 'zod';
import { createExporter, type Exporter, type Factory } from '../../src/pipeline/contracts.js';
import { ExporterThread } from '../../src/pipeline/exporter-thread.js';
import { otlpSchema } from './config.js';

export type OtlpExporterOptions = z.input<typeof otlpSchema> & { id?: string };

export const factory: Factory<Exporter, typeof otlpSchema> = {
  type: 'otlp',
  schema: otlpSchema,
  places: ({ endpoint }) => [`otlp ${new URL(endpoint).host}`],
  create(config, id) {
    const thread = new ExporterThread('exporters/otlp/worker.js', config);
    return {
      id,
      takesSpans: true,
      export: (batch, { signal }) => thread.export(batch, signal),
      close: () => thread.close(),
    };
  },
};

export function otlpExporter(options: OtlpExporterOptions): Exporter {
  return createExporter(factory, options);
}
