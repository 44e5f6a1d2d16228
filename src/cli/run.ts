import { once } from 'node:events';
import { pino } from 'pino';
import { checkIdentities, checkRunnable, loadConfig } from '../collector/config.js';
import { Service } from '../collector/service.js';
import { MAX_TIMER_MS } from '../support/config.js';
import { ignore } from '../support/errors.js';
import { BUILT_IN } from './components.js';
import { EXIT, outlastStandardOutput } from './output.js';

/**
 * Runs until SIGTERM or SIGINT. A second signal ends it at once, which loses nothing that was acknowledged.
 * SIGHUP reloads the receivers' credentials.
 */
export async function run(options: { config: string }): Promise<number> {
  outlastStandardOutput();
  // Without a listener, a SIGHUP during the start would end the process.
  process.on('SIGHUP', ignore);
  const config = await loadConfig(options.config, BUILT_IN);
  checkRunnable(config);
  checkIdentities(config);
  const format = {
    base: { pid: process.pid },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  const logger = pino(format, process.stderr);
  const service = await Service.open(config, logger);
  process.on('SIGHUP', () => {
    logger.info('reloading credentials');
    service.reload();
  });
  const listening = new AbortController();
  const signalled = Promise.any(
    ['SIGTERM', 'SIGINT'].map((name) => once(process, name, { signal: listening.signal })),
  ).catch(ignore);
  const alive = setInterval(() => {}, MAX_TIMER_MS);
  try {
    await service.start();
    logger.info({ pipelines: config.pipelines.map(({ name }) => name) }, 'ready');
    await signalled;
    logger.info('stopping');
  } finally {
    listening.abort();
    logger.info({ undelivered: await service.stop() }, 'stopped');
    clearInterval(alive);
    // A component that has not let go of something must not outlast the deadline.
    setTimeout(() => process.exit(), 200).unref();
  }
  return EXIT.done;
}
