import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Pipeline } from '../pipeline/pipeline.js';
import type { Logger } from '../support/log.js';
import type { ServiceConfig } from './config.js';

/** Opens every pipeline of a config, by name. They share the directory, and each has exporters of its own. */
export function openPipelines(
  { storage, sanitizer, pipelines }: ServiceConfig,
  logger: Logger,
  { isService }: { isService: boolean },
): Map<string, Pipeline> {
  const siblingExporters = pipelines.flatMap(({ exporters }) => exporters.map(({ id }) => id));
  const hasPredecessor = storage.directory === false || existsSync(join(storage.directory, 'spool'));
  // All components are made first, so that one that refuses its settings leaves nothing open.
  const made = pipelines.map(({ name, watch, processors, exporters }) => ({
    name,
    watch,
    processors: processors.map((processor) => processor.create()),
    exporters: exporters.map((exporter) => exporter.create()),
  }));
  return new Map(
    made.map(({ name, ...own }) => {
      const settings = { ...storage, ...sanitizer, ...own, facts: {}, logger };
      return [name, new Pipeline(settings, { name, isService, hasPredecessor, siblingExporters })];
    }),
  );
}
