import { within } from '../../support/deadline.js';
import type { Log } from '../../support/log.js';
import type { Exporter } from '../contracts.js';

const CLOSE_MS = 1000;

/** Never rejects, and waits only so long for each. */
export async function closeExporters(exporters: readonly Exporter[]): Promise<void> {
  await Promise.allSettled(exporters.map(async (exporter) => within(exporter.close?.(), CLOSE_MS)));
}

/** Opens them in order. If one fails, it closes those before it, and rejects with that error. */
export async function openExporters(
  exporters: readonly Exporter[],
  directory: string | undefined,
  log: Log,
): Promise<void> {
  for (const [index, exporter] of exporters.entries()) {
    const name = `exporter "${exporter.id}"`;
    try {
      await exporter.open?.({
        directory,
        log: (level, message) =>
          log.write(level, 'exporter_message', `${name} ${message}`, { exporter: exporter.id, cause: message }),
      });
    } catch (error) {
      await closeExporters(exporters.slice(0, index));
      throw error;
    }
  }
}
