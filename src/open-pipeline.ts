import { join } from 'node:path';
import { openIdentityKey } from './pipeline/admit/identities.js';
import { Sanitizer } from './pipeline/admit/sanitizer.js';
import { type PipelineOptions, pipelineSchema } from './pipeline/options.js';
import { Pipeline } from './pipeline/pipeline.js';
import type { Deadline, FlushResult, PipelineStats } from './pipeline/stats.js';
import { cutId } from './record/text.js';
import { ConfigError, parseConfig } from './support/config.js';
import { Log } from './support/log.js';
import { auditSink } from './tracing/audit-sink.js';
import { decisionMeter } from './tracing/decision-meter.js';
import type { AuditSink, AuditSpanProcessor } from './tracing/hooks.js';
import { auditSpanProcessor } from './tracing/span-processor.js';

export interface Audit {
  /** For an emitter. It also puts a copy of each record on the active span. */
  readonly sink: AuditSink;
  /** For a tracer provider: takes the application's spans into the pipeline. */
  readonly spanProcessor: AuditSpanProcessor;
  /** Waits for the exporters, 10 s unless told, and says what remains. Never rejects, and stays open. */
  flush(deadline?: Deadline): Promise<FlushResult>;
  /** Flushes, 5 s unless told, and closes. What remains stays in the spool. Never rejects, and is safe twice. */
  shutdown(deadline?: Deadline): Promise<FlushResult>;
  stats(): PipelineStats;
}

/** Rejects with `ConfigError` on a wrong option or an unwritable directory. No destination needs to be up. */
export function openPipeline(options: PipelineOptions = {}): Promise<Audit> {
  // Otherwise a forgotten `await` would give an emitter no sink, and an agent would run with no trail.
  return Object.defineProperty(open(options), 'sink', {
    get(): never {
      throw new ConfigError('openPipeline gives a promise: await it before you take its sink');
    },
  });
}

async function open(options: PipelineOptions): Promise<Audit> {
  const settings = parseConfig(pipelineSchema, options, 'openPipeline');
  if (settings.exporters.length === 0) {
    if (settings.directory === false) throw new ConfigError('openPipeline: with `directory: false`, give `exporters`');
    const { fileExporter } = await import('../exporters/file/index.js');
    settings.exporters = [fileExporter({ path: join(settings.directory, 'entries.jsonl') })];
  }
  const log = new Log(settings.logger);
  const key = await openIdentityKey(settings, log);
  const sanitizer = new Sanitizer(settings, key, log);
  const name = cutId(settings.facts.service ?? process.env.OTEL_SERVICE_NAME ?? 'library');
  const pipeline = await Pipeline.open(settings, {
    name,
    sanitizer,
    log,
    firstFormatKey: key,
    onDecision: decisionMeter(),
  });
  return {
    sink: auditSink(pipeline, settings.facts),
    spanProcessor: auditSpanProcessor(pipeline),
    flush: (deadline) => pipeline.flush(deadline),
    shutdown: (deadline) => pipeline.shutdown(deadline),
    stats: () => pipeline.stats(),
  };
}
