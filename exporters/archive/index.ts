import type { z } from 'zod';
import { createExporter, type Exporter, type Factory } from '../../src/pipeline/contracts.js';
import { archiveSchema } from './config.js';
import { ArchiveExporter } from './exporter.js';

export type ArchiveExporterOptions = z.input<typeof archiveSchema> & { id?: string };

export const factory: Factory<Exporter, typeof archiveSchema> = {
  type: 'archive',
  schema: archiveSchema,
  create: (config, id) => new ArchiveExporter(id, config),
};

export function archiveExporter(options: ArchiveExporterOptions): Exporter {
  return createExporter(factory, options);
}
