import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { openPipeline } from '../../src/index.js';
import { filesIn, scratch } from './files.js';

/** An exporter that keeps what it gets. Set `down` to make it fail, or `hangs` to make it never answer. */
export function collector(id = 'memory', options = {}) {
  const exporter = {
    id,
    entries: [],
    spans: [],
    notices: [],
    positions: [],
    calls: 0,
    down: false,
    hangs: false,
    async export(batch, { position }) {
      exporter.calls++;
      if (exporter.hangs) await new Promise(() => {});
      if (exporter.down) throw new Error(`${id} is down`);
      exporter.entries.push(...batch.entries);
      exporter.spans.push(...batch.spans);
      exporter.notices.push(...(batch.notices ?? []));
      exporter.positions.push({ ...position, count: batch.entries.length });
    },
    ...options,
  };
  return exporter;
}

/** The files of the spools in a pipeline's directory. */
export const spoolFiles = (directory) => filesIn(join(directory, 'spool'));

export function recordingLogger() {
  const lines = [];
  const write = (level) => (message) => lines.push(`${level}: ${message}`);
  return { lines, info: write('info'), warn: write('warn'), error: write('error') };
}

/** A pipeline that ends with the test, in a new directory unless one is given. */
export async function open(options = {}) {
  const logger = recordingLogger();
  const directory = options.directory ?? scratch();
  const audit = await openPipeline({ logger, ...options, directory });
  onTestFinished(() => audit.shutdown({ timeoutMs: 0 }));
  return { audit, directory, log: () => logger.lines.join('\n') };
}
