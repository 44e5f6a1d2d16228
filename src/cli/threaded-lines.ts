/** Lets threads parse and admit a large file of JSON lines, a piece at a time, while its order stays as it is. */
import type { AdmitPool, AdmittedLines } from '../collector/admit-pool.js';
import { BYTE } from '../formats/json-scan.js';
import type { Piece } from '../formats/json-stream.js';
import { lookAhead } from '../support/look-ahead.js';

/** A file that threads keep failing on is not made of lines, as when it is pretty-printed. */
const MOST_FAILURES_IN_A_ROW = 8;

/** The same bytes, cut after a line feed wherever a chunk has one. */
async function* cutAtLines(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  try {
    for await (const chunk of source) {
      const end = chunk.lastIndexOf(BYTE.newline) + 1 || chunk.length;
      const lines = Buffer.concat([rest, chunk.subarray(0, end)]);
      rest = chunk.subarray(end);
      yield lines;
    }
  } catch (error) {
    yield rest;
    throw error;
  }
  yield rest;
}

export function admittedAhead(source: AsyncIterable<Buffer>, pool: AdmitPool): AsyncIterable<Piece<AdmittedLines>> {
  let failures = 0;
  const admit = async (bytes: Buffer): Promise<Piece<AdmittedLines>> => {
    const work =
      failures < MOST_FAILURES_IN_A_ROW && bytes.at(-1) === BYTE.newline ? pool.tryAdmitLines(bytes) : undefined;
    const done = await work;
    if (work) failures = done ? 0 : failures + 1;
    return { bytes, done };
  };
  return lookAhead(cutAtLines(source), pool.mostJobs, admit);
}
