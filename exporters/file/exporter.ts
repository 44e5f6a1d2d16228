import { resolve } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { decodeEntries } from '../../src/formats/avro.js';
import { slicesOf } from '../../src/formats/encoded-batch.js';
import { TEXT_ENCODING_NAMES, TEXT_ENCODINGS, type TextEncoding } from '../../src/formats/text-encodings.js';
import type { Batch, ExportContext, Exporter, ExporterHost } from '../../src/pipeline/contracts.js';
import { untouchedBytes } from '../../src/pipeline/delivery/exported-batch.js';
import { LineFile } from './line-file.js';

const filePath = z.string().min(1);

const rotationSchema = z.strictObject({
  maxBytes: z
    .int()
    .positive()
    .default(100 * 2 ** 20),
  compress: z.boolean().default(true),
});

export const fileSchema = z.strictObject({
  path: filePath,
  encoding: z.enum(TEXT_ENCODING_NAMES).default('json'),
  /** `true` puts them among the entries. */
  notices: z.union([z.boolean(), z.strictObject({ path: filePath })]).default(false),
  /** `false` leaves it to another tool. */
  rotation: z.union([rotationSchema, z.literal(false)]).prefault({}),
});

/** The event loop gets a turn after this many entries. */
const SLICE = 200;
const NEWLINE = 0x0a;

/** Line by line, since one character outside Latin-1 would make a joined text far slower to encode (measured). */
function toLines(lines: string[]): Buffer {
  const bytes = Buffer.allocUnsafe(lines.reduce((sum, line) => sum + Buffer.byteLength(line) + 1, 0));
  let end = 0;
  for (const line of lines) {
    end += bytes.write(line, end);
    end = bytes.writeUInt8(NEWLINE, end);
  }
  return bytes;
}

export class FileExporter implements Exporter {
  readonly takesNotices: boolean;
  readonly #entries: LineFile;
  readonly #notices: LineFile;
  readonly #encoding: TextEncoding;
  #host: ExporterHost | undefined;

  constructor(
    readonly id: string,
    { path, encoding, notices, rotation }: z.output<typeof fileSchema>,
  ) {
    const warn = (message: string): void => this.#host?.log('warn', message);
    this.takesNotices = notices !== false;
    this.#entries = new LineFile(resolve(path), rotation, warn);
    this.#notices = typeof notices === 'object' ? new LineFile(resolve(notices.path), rotation, warn) : this.#entries;
    this.#encoding = TEXT_ENCODINGS[encoding];
  }

  open(host: ExporterHost): void {
    this.#host = host;
  }

  async export(batch: Batch, { signal }: ExportContext): Promise<void> {
    const lines = await this.#linesOf(batch);
    signal.throwIfAborted();
    await (batch.notices?.length ? this.#notices : this.#entries).append(lines, signal);
  }

  async close(): Promise<void> {
    await Promise.all([this.#entries.idle(), this.#notices.idle()]);
  }

  async #linesOf(batch: Batch): Promise<Buffer> {
    const { entry, notice } = this.#encoding;
    if (batch.notices?.length) return toLines(batch.notices.map(notice));
    const encoded = untouchedBytes(batch);
    if (!encoded) return toLines(batch.entries.map(entry));
    const parts: Buffer[] = [];
    for (const slice of slicesOf(encoded, SLICE)) {
      if (parts.length > 0) await nextTurn();
      parts.push(toLines(decodeEntries(slice).map(entry)));
    }
    return Buffer.concat(parts);
  }
}
