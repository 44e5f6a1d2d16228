import { writeSync } from 'node:fs';
import { z } from 'zod';
import { callable, withMethods } from './config.js';
import { swallowRejection } from './errors.js';
import type { LogCode } from './log-codes.js';
import { printable } from './printable.js';

/** `console` and pino both fit. It gets the text of each line. */
export interface Logger {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

export type Level = keyof Logger;

export interface LogFields {
  pipeline?: string;
  receiver?: string;
  exporter?: string;
  /** `records`, `spans` or `notices`. */
  kind?: string;
  /** The part of the message that says why. */
  cause?: string;
  /** A file or a folder. */
  path?: string;
  /** Where in its input something was, such as `partition 0, offset 7`. */
  place?: string;
  entry_id?: string;
  /** How many items the line is about, together with those of its repeats. */
  count?: number;
  backlog?: number;
}

export interface LogLine extends LogFields {
  level: Level;
  code: LogCode;
  message: string;
  /** How many further lines this one stands for. */
  repeats?: number;
}

/** Gets each line with its code and fields. */
export type LogWriter = (line: LogLine) => void;

/** A write that fails throws here. Through `console` or `process.stderr`, it would later end the process. */
const toStandardError = (message: string): void => void writeSync(2, `verdictlog: ${message}\n`);
const defaultLogger: Logger = { info: toStandardError, warn: toStandardError, error: toStandardError };

export const loggerSchema = z
  .union(
    [withMethods<Logger>('info', 'warn', 'error'), callable<LogWriter>()],
    'must be a function, or have the methods info, warn and error',
  )
  .default(() => defaultLogger);

const QUIET_MS = 10_000;
/** A sender can make up causes without end, so only so many of one code and component are told apart at a time. */
const MOST_CAUSES = 20;
const OTHER_CAUSES = 'one of too many causes to tell apart';

/** The lines of one cause that are being held back. */
interface Held {
  latest: LogLine | undefined;
  lines: number;
  count: number;
}

/** Writes the first line of a cause at once, and then one line every ten seconds that counts the rest. Never throws. */
export class Log {
  /** By code and component, and then by cause. */
  readonly #held = new Map<string, Map<string, Held>>();

  constructor(
    private readonly logger: Logger | LogWriter = defaultLogger,
    /** For every line. */
    private readonly common: LogFields = {},
  ) {}

  write(level: Level, code: LogCode, message: string, fields: LogFields = {}): void {
    const line: LogLine = { level, code, message, ...this.common, ...fields };
    const subject = [level, code, line.receiver, line.exporter, line.kind].join('\n');
    const causes = this.#held.get(subject) ?? new Map<string, Held>();
    this.#held.set(subject, causes);
    let cause = `${line.cause}\n${line.path}`;
    if (!causes.has(cause) && causes.size >= MOST_CAUSES) {
      cause = OTHER_CAUSES;
      line.cause = OTHER_CAUSES;
    }
    const held = causes.get(cause);
    if (held) {
      held.latest = line;
      held.lines++;
      held.count += line.count ?? 0;
    } else {
      this.#emit(line);
      this.#holdBack(causes, cause);
    }
  }

  /** Writes the lines that are being held back. */
  flush(): void {
    for (const causes of this.#held.values()) for (const held of causes.values()) this.#release(held);
  }

  #holdBack(causes: Map<string, Held>, cause: string): void {
    const held: Held = { latest: undefined, lines: 0, count: 0 };
    causes.set(cause, held);
    setTimeout(() => (this.#release(held) ? this.#holdBack(causes, cause) : causes.delete(cause)), QUIET_MS).unref();
  }

  #release(held: Held): boolean {
    const { latest, lines, count } = held;
    if (!latest) return false;
    Object.assign(held, { latest: undefined, lines: 0, count: 0 });
    const line = latest.count === undefined ? latest : { ...latest, count };
    const repeats = lines - 1;
    const likeness = line.cause === OTHER_CAUSES ? 'with other causes' : 'like it';
    this.#emit(repeats > 0 ? { ...line, repeats, message: `${line.message} (and ${repeats} more ${likeness})` } : line);
    return true;
  }

  #emit(line: LogLine): void {
    const { logger } = this;
    const message = printable(line.message);
    try {
      swallowRejection('warn' in logger ? logger[line.level](message) : logger({ ...line, message }));
    } catch {
      // A broken logger must not reach the action that is being audited.
    }
  }
}
