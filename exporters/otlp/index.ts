import type { z } from 'zod';
import { createExporter, type Exporter, type Factory } from '../../src/pipeline/contracts.js';
import { ThreadExporter } from '../thread-exporter.js';
import { otlpSchema } from './config.js';
import { THREAD_SCRIPT } from './thread.generated.js';

export type OtlpExporterOptions = z.input<typeof otlpSchema> & { id?: string };

export const factory: Factory<Exporter, typeof otlpSchema> = {
  type: 'otlp',
  schema: otlpSchema,
  places: ({ endpoint, url }) => [`otlp ${new URL(url ?? (endpoint as string)).host}`],
  create: (config, id) => new ThreadExporter(id, { script: THREAD_SCRIPT, config, takesSpans: true }),
};

export function otlpExporter(options: OtlpExporterOptions): Exporter {
  return createExporter(factory, options);
}
