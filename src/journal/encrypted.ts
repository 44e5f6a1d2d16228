import { hash } from 'node:crypto';
import { z } from 'zod';
import { isObject, parseJson } from '../record/json.js';
import { parseConfig, withMethods } from '../support/config.js';
import type { Approvals } from './approvals/approvals.js';
import { JournalError } from './errors.js';
import { checkFormat, damagedLine, FORMAT_MEMBERS } from './format.js';
import type { Journal, JournalWriter } from './journal.js';
import { type JournalKey, Keyring, type SealedText, type Series, type SeriesStart } from './keyring.js';

export interface EncryptionOptions {
  /** The first encrypts. Keep an older one in the list as long as a journal that it encrypted must open. */
  keys: readonly JournalKey[];
  /** Also opens a journal that was begun in clear. Whoever can write to the store can then forge such a beginning. */
  acceptsClear?: boolean;
}

const optionsSchema = z.strictObject({ keys: z.custom<JournalKey[]>(), acceptsClear: z.boolean().default(false) });

interface Opened {
  lines: string[];
  /** What the next series is bound to: the last line's tag, or the hash of a beginning in clear. */
  end: string;
}

/** Encrypts the lines of any journal, and its approvals. Each run writes one series, bound to the line before it. */
export class EncryptedJournal implements Journal {
  readonly place: string;
  readonly sessionId: string | undefined;
  readonly approvals: Approvals | undefined;
  readonly #journal: Journal;
  readonly #keyring: Keyring;
  readonly #acceptsClear: boolean;

  /** Throws `ConfigError`. */
  constructor(journal: Journal, options: EncryptionOptions) {
    const { keys, acceptsClear } = parseConfig(optionsSchema, options, 'EncryptedJournal');
    this.#journal = parseConfig(withMethods<Journal>('open'), journal, 'EncryptedJournal');
    this.#keyring = new Keyring(keys, 'EncryptedJournal.keys');
    this.#acceptsClear = acceptsClear;
    this.place = journal.place;
    this.sessionId = journal.sessionId;
    this.approvals = journal.approvals?.encryptedWith(this.#keyring, acceptsClear);
  }

  async read(): Promise<string[]> {
    return this.#decrypt(await this.#journal.read()).lines;
  }

  async open(): Promise<JournalWriter> {
    const writer = await this.#journal.open();
    try {
      const { lines, end } = this.#decrypt(writer.lines);
      const series = this.#keyring.begin(`journal ${end}`);
      let start: object | undefined = end === '' ? { ...FORMAT_MEMBERS, ...series.start } : series.start;
      const append = (line: string): Promise<void> | void => {
        const { sealed, tag } = series.seal(line);
        const text = start ? JSON.stringify({ ...start, sealed, tag }) : `{"sealed":"${sealed}","tag":"${tag}"}`;
        start = undefined;
        return writer.append(text);
      };
      const { lost } = writer;
      return { lines, lost, append, confirm: writer.confirm?.bind(writer), close: (ending) => writer.close(ending) };
    } catch (error) {
      await writer.close();
      throw error;
    }
  }

  /** Blank lines stay, so that a line keeps its number. */
  #decrypt(stored: readonly string[]): Opened {
    const { place } = this;
    let series: Series | undefined;
    let end = '';
    const lines = stored.map((line, index) => {
      const text = line.trim();
      if (text === '') return text;
      const members = parseJson(text);
      if (!isObject(members) || members.sealed === undefined) {
        if (series) throw damagedLine(place, index + 1);
        if (end === '') checkFormat(members, text, place);
        if (!this.#acceptsClear)
          throw new JournalError(
            `${place} is not encrypted. To read it with keys, give acceptsClear: true, or --accept-clear`,
          );
        end = hash('sha256', end + text);
        return text;
      }
      if (members.key !== undefined)
        series = this.#keyring.resume(members as unknown as SeriesStart, `journal ${end}`, place);
      const clear = series?.open(members as unknown as SealedText);
      if (clear === undefined) throw damagedLine(place, index + 1);
      end = members.tag as string;
      return clear;
    });
    return { lines, end };
  }
}
