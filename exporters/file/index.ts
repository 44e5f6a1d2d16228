import { resolve } from 'node:path';
import type { z } from 'zod';
import { createExporter, type Exporter, type Factory } from '../../src/pipeline/contracts.js';
import { FileExporter, fileSchema } from './exporter.js';

export type FileExporterOptions = z.input<typeof fileSchema> & { id?: string };

export const factory: Factory<Exporter, typeof fileSchema> = {
  type: 'file',
  schema: fileSchema,
  places: ({ path, notices }) =>
    [path, ...(typeof notices === 'object' ? [notices.path] : [])].map((it) => `file ${resolve(it)}`),
  create: (config, id) => new FileExporter(id, config),
};

export function fileExporter(options: FileExporterOptions): Exporter {
  return createExporter(factory, options);
}
