import { resolve } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { decodeEntries } from '../../src/formats/avro.js';
import { slicesOf } from '../../src/formats/items.js';
import { TEXT_ENCODING_NAMES, TEXT_ENCODINGS, type TextEncoding } from '../../src/formats/text-encodings.js';
import type { Batch, ExportContext, Exporter } from '../../src/pipeline/contracts.js';
import { appendLines } from './append.js';

const filePath = z.string().min(1);

export const fileSchema = z.strictObject({
  path: filePath,
  encoding: z.enum(TEXT_ENCODING_NAMES).default('json'),
  /** `true` puts them among the entries. */
  notices: z.union([z.boolean(), z.strictObject({ path: filePath })]).default(false),
});

/** The event loop gets a turn after this many entries. */
const SLICE = 200;

const toLines = (lines: string[]): Buffer => Buffer.from([...lines, ''].join('\n'));

export class FileExporter implements Exporter {
  readonly takesNotices: boolean;
  readonly #paths: { entries: string; notices: string };
  readonly #encoding: TextEncoding;

  constructor(
    readonly id: string,
    { path, encoding, notices }: z.output<typeof fileSchema>,
  ) {
    this.takesNotices = notices !== false;
    this.#paths = { entries: resolve(path), notices: resolve(typeof notices === 'object' ? notices.path : path) };
    this.#encoding = TEXT_ENCODINGS[encoding];
  }

  async export(batch: Batch, { signal }: ExportContext): Promise<void> {
    const lines = await this.#linesOf(batch);
    signal.throwIfAborted();
    await appendLines(this.#paths[batch.notices ? 'notices' : 'entries'], lines, signal);
  }

  async #linesOf(batch: Batch): Promise<Buffer> {
    const { entry, notice } = this.#encoding;
    if (!batch.avro) return toLines(batch.notices?.map(notice) ?? batch.entries.map(entry));
    const parts: Buffer[] = [];
    for (const slice of slicesOf(batch.avro, SLICE)) {
      if (parts.length > 0) await nextTurn();
      parts.push(toLines(decodeEntries(slice).map(entry)));
    }
    return Buffer.concat(parts);
  }
}
