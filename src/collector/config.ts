import { z } from 'zod';
import { allowSchema } from '../../processors/projection/allow-schema.js';
import { sanitizerSchema } from '../pipeline/admit/sanitizer-schema.js';
import type { Exporter, Processor, Receiver } from '../pipeline/contracts.js';
import { storageSchema } from '../pipeline/options.js';
import { watchSchema } from '../pipeline/watch/watch.js';
import { ConfigError, milliseconds, parseConfig } from '../support/config.js';
import { endpointSchema } from '../support/listen.js';
import { checkNoLoop, checkOneWriter, checkPorts } from './clashes.js';
import { ConfigFile } from './config-file.js';
import { type Catalogue, type Declared, declare } from './declare.js';

export interface PipelineConfig {
  name: string;
  receivers: Declared<Receiver>[];
  processors: Declared<Processor>[];
  exporters: Declared<Exporter>[];
  watch: z.output<typeof watchSchema>;
}

export interface ServiceConfig {
  storage: z.output<typeof storageSchema>;
  sanitizer: z.output<typeof sanitizerSchema>;
  statusEndpoint: string | undefined;
  shutdownTimeoutMs: number;
  threads: number | undefined;
  receivers: Declared<Receiver>[];
  exporters: Declared<Exporter>[];
  pipelines: PipelineConfig[];
}

const section = z.record(z.string(), z.unknown()).nullish();
const outline = z.strictObject({
  receivers: section,
  processors: section,
  exporters: section,
  service: z.unknown().optional(),
});
const ids = z.array(z.string());

export const serviceSchema = storageSchema.extend({
  // Not the library's default: an application's leftovers must not go to this config's exporter of the same id.
  directory: storageSchema.shape.directory.unwrap().default('.verdictlog/service'),
  /** Serves health, readiness and metrics. */
  telemetry: z.strictObject({ endpoint: endpointSchema }).optional(),
  shutdownTimeoutMs: milliseconds.default(10_000),
  /** How many threads admit OTLP requests beside the main one. By default they follow the load and the cores. */
  threads: z.int().min(0).max(64).optional(),
  pipelines: z
    .record(
      z.string(),
      z.strictObject({
        receivers: ids.default([]),
        processors: ids.default([]),
        exporters: ids.min(1),
        watch: watchSchema.prefault({}),
      }),
    )
    .refine((pipelines) => Object.keys(pipelines).length > 0, 'name at least one pipeline'),
});

/** The sections of the two processors that every pipeline begins with. */
export const ALWAYS_FIRST = {
  projection: z.strictObject({ allow: allowSchema.prefault({}) }),
  truncation: sanitizerSchema.pick({ messages: true }),
};

function pick<Item extends { id: string }>(pipeline: string, kind: string, wanted: string[], declared: Item[]): Item[] {
  return wanted.map((id, index) => {
    const found = declared.find((item) => item.id === id);
    if (found && wanted.indexOf(id) === index) return found;
    const fault = found ? 'is listed twice' : `is not declared under ${kind}`;
    throw new ConfigError(`service.pipelines.${pipeline}.${kind}: "${id}" ${fault}`);
  });
}

/** Reads and checks a whole config, and starts nothing. Throws `ConfigError`. */
export async function loadConfig(
  path: string,
  catalogue: Catalogue,
  { needsService = true } = {},
): Promise<ServiceConfig> {
  const file = new ConfigFile(path);
  const parts = parseConfig(outline, file.content, path);
  const { projection, truncation, ...later } = parts.processors ?? {};
  const named = Object.keys(later).find((id) => Object.keys(ALWAYS_FIRST).some((type) => id.startsWith(`${type}/`)));
  if (named)
    throw new ConfigError(
      `processors.${named}: ${named.split('/')[0]} is the same for every pipeline, so it takes no name`,
    );
  const sanitizer = {
    ...file.parse(ALWAYS_FIRST.projection, projection ?? {}, 'processors.projection'),
    ...file.parse(ALWAYS_FIRST.truncation, truncation ?? {}, 'processors.truncation'),
  };
  const receivers = await declare(file, 'receivers', parts.receivers ?? {}, catalogue.receivers);
  const processors = await declare(file, 'processors', later, catalogue.processors);
  const exporters = await declare(file, 'exporters', parts.exporters ?? {}, catalogue.exporters);

  const schema = needsService ? serviceSchema : serviceSchema.partial({ pipelines: true });
  const {
    pipelines: listed = {},
    telemetry,
    shutdownTimeoutMs,
    threads,
    ...storage
  } = file.parse(schema, parts.service ?? {}, 'service');
  const pipelines = Object.entries(listed).map(([name, pipeline]) => ({
    name,
    receivers: pick(name, 'receivers', pipeline.receivers, receivers),
    processors: pick(
      name,
      'processors',
      pipeline.processors.filter((id) => !Object.hasOwn(ALWAYS_FIRST, id)),
      processors,
    ),
    exporters: pick(name, 'exporters', pipeline.exporters, exporters),
    watch: pipeline.watch,
  }));
  checkNoLoop(pipelines);
  checkPorts(pipelines, telemetry?.endpoint);
  return {
    storage,
    sanitizer,
    statusEndpoint: telemetry?.endpoint,
    shutdownTimeoutMs,
    threads,
    receivers,
    exporters,
    pipelines,
  };
}

/** A key that lasted only as long as the process would leave entries that nobody can find by their context. */
export function checkIdentities({ storage: { directory, identities } }: ServiceConfig): void {
  if (directory !== false || identities !== undefined) return;
  throw new ConfigError(
    'service.identities: with `directory: false` there is no place to keep a key for identities. Give `identities: { keyFile: PATH }` with a key from "openssl rand -hex 32", or `identities: keep` to ship them as they come',
  );
}

/** What `run` needs beyond what `ship` does. */
export function checkRunnable({ pipelines }: ServiceConfig): void {
  const idle = pipelines.find(({ receivers }) => receivers.length === 0);
  if (idle)
    throw new ConfigError(`service.pipelines.${idle.name}.receivers: a pipeline of the service needs a receiver`);
  checkOneWriter(pipelines);
}
