import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { openIdentityKey } from '../pipeline/admit/identities.js';
import { Sanitizer } from '../pipeline/admit/sanitizer.js';
import { Pipeline } from '../pipeline/pipeline.js';
import { Log, type Logger, type LogWriter } from '../support/log.js';
import type { ServiceConfig } from './config.js';

export interface OpenPipelines {
  /** By name. They share the directory, and each has exporters of its own. */
  pipelines: Map<string, Pipeline>;
  /** One for all of them, so that a record has the same id in each. */
  sanitizer: Sanitizer;
  /** For what belongs to no one pipeline. */
  log: Log;
}

/** Opens every pipeline of a config. If one cannot open, none stays open. */
export async function openPipelines(
  config: ServiceConfig,
  logger: Logger | LogWriter,
  { isService }: { isService: boolean },
): Promise<OpenPipelines> {
  const { storage } = config;
  const siblingExporters = config.pipelines.flatMap(({ exporters }) => exporters.map(({ id }) => id));
  const hasPredecessor = storage.directory === false || existsSync(join(storage.directory, 'spool'));
  // All components are made first, so that one that refuses its settings leaves nothing on the disk.
  const made = config.pipelines.map(({ name, watch, processors, exporters }) => ({
    name,
    watch,
    processors: processors.map((processor) => processor.create()),
    exporters: exporters.map((exporter) => exporter.create()),
  }));
  const log = new Log(logger);
  const key = await openIdentityKey(storage, log);
  const sanitizer = new Sanitizer(config.sanitizer, key, log);
  const pipelines = new Map<string, Pipeline>();
  try {
    for (const { name, ...own } of made) {
      const siblings = (): Pipeline[] => [...pipelines.values()].filter((pipeline) => pipeline.name !== name);
      const ownLog = new Log(logger, { pipeline: name });
      const surroundings = {
        name,
        sanitizer,
        log: ownLog,
        firstFormatKey: key,
        isService,
        hasPredecessor,
        siblingExporters,
        siblings,
      };
      pipelines.set(name, await Pipeline.open({ ...storage, ...own }, surroundings));
    }
  } catch (error) {
    await Promise.all([...pipelines.values()].map((pipeline) => pipeline.shutdown({ timeoutMs: 0 })));
    throw error;
  }
  return { pipelines, sanitizer, log };
}
