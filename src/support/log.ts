import { writeSync } from 'node:fs';
import { withMethods } from './config.js';
import { swallowRejection } from './errors.js';
import { printable } from './printable.js';

/** `console` and pino both fit. */
export interface Logger {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

type Level = keyof Logger;

/** A write that fails throws here. Through `console` or `process.stderr`, it would later end the process. */
const toStandardError = (message: string): void => void writeSync(2, `verdictlog: ${message}\n`);
const defaultLogger: Logger = { info: toStandardError, warn: toStandardError, error: toStandardError };
export const loggerSchema = withMethods<Logger>('info', 'warn', 'error').default(() => defaultLogger);

const QUIET_MS = 10_000;

interface Quiet {
  level: Level;
  latest: string;
  repeats: number;
}

/** Writes the first line of a topic at once, and then one line every ten seconds that counts the rest. Never throws. */
export class Log {
  readonly #quiet = new Map<string, Quiet>();

  constructor(private readonly logger: Logger = defaultLogger) {}

  write(level: Level, topic: string, message: string): void {
    const quiet = this.#quiet.get(topic);
    if (quiet) {
      quiet.latest = message;
      quiet.repeats++;
      return;
    }
    this.#emit(level, message);
    this.#hush(topic, { level, latest: message, repeats: 0 });
  }

  /** Writes the lines that are being held back. */
  flush(): void {
    for (const quiet of this.#quiet.values()) this.#release(quiet);
  }

  #hush(topic: string, quiet: Quiet): void {
    this.#quiet.set(topic, quiet);
    setTimeout(() => (this.#release(quiet) ? this.#hush(topic, quiet) : this.#quiet.delete(topic)), QUIET_MS).unref();
  }

  #release(quiet: Quiet): boolean {
    const { level, latest, repeats } = quiet;
    quiet.repeats = 0;
    if (repeats > 0) this.#emit(level, repeats > 1 ? `${latest} (and ${repeats - 1} more like it)` : latest);
    return repeats > 0;
  }

  #emit(level: Level, message: string): void {
    try {
      swallowRejection(this.logger[level](printable(message)));
    } catch {
      // A broken logger must not reach the action that is being audited.
    }
  }
}
