import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { pino } from 'pino';
import { checkIdentities, checkRunnable, loadConfig } from '../collector/config.js';
import { Service } from '../collector/service.js';
import { MAX_TIMER_MS } from '../support/config.js';
import { ignore } from '../support/errors.js';
import type { LogCode } from '../support/log-codes.js';
import { BUILT_IN } from './components.js';
import { EXIT, outlastStandardOutput } from './output.js';

/**
 * Runs until SIGTERM or SIGINT. A second signal ends it at once, which loses nothing that was acknowledged.
 * SIGHUP reloads the receivers' credentials.
 */
export async function run(options: { config: string }): Promise<number> {
  outlastStandardOutput();
  // V8 lets the heap grow to four times what is in use. Ended gRPC calls fill all of that, which costs 30 MB (measured).
  setFlagsFromString('--heap-growing-percent=150');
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
  const tell = (code: LogCode, message: string, fields?: object): void => logger.info({ code, ...fields }, message);
  // Node's own listener would write text between the lines of JSON.
  process.removeAllListeners('warning').on('warning', ({ name, message }) => {
    logger.warn({ code: 'node_warning' satisfies LogCode }, `${name}: ${message}`);
  });
  const service = await Service.open(config, ({ level, message, ...fields }) => logger[level](fields, message));
  process.on('SIGHUP', () => {
    tell('service_reloading', 'reloading credentials');
    service.reload();
  });
  const listening = new AbortController();
  const signalled = Promise.any(
    ['SIGTERM', 'SIGINT'].map((name) => once(process, name, { signal: listening.signal })),
  ).catch(ignore);
  const alive = setInterval(() => {}, MAX_TIMER_MS);
  try {
    await service.start();
    tell('service_ready', 'ready', { pipelines: config.pipelines.map(({ name }) => name) });
    await signalled;
    tell('service_stopping', 'stopping');
  } finally {
    listening.abort();
    tell('service_stopped', 'stopped', { undelivered: await service.stop() });
    clearInterval(alive);
    // A component that has not let go of something must not outlast the deadline.
    setTimeout(() => process.exit(), 200).unref();
  }
  return EXIT.done;
}
