/** The names of an archive's files, which are the same in a folder and under a prefix of S3. */
export const HEAD = 'checkpoint';
export const MARK = 'unsettled';
export const LEDGER = 'ledger/';
export const SEGMENTS = 'segments/';
export const SUMMARIES = 'summaries/';

const NOTE_DIGITS = 8;
const LAST_NOTE = 10 ** NOTE_DIGITS - 1;

export const padded = (number: number, digits = 14): string => String(number).padStart(digits, '0');
export const paddedNote = (number: number): string => padded(number, NOTE_DIGITS);
/** Enough of a hash in base64 to give what it hashes a name of its own. */
export const shortHash = (hash: string): string => Buffer.from(hash, 'base64').toString('hex', 0, 8);

export const noteFile = (number: number): string => `${LEDGER}${paddedNote(number)}.note`;
/** Where objects cannot be replaced, each head that a copy brings has a name of its own. */
export const headFile = ({ ledger, size }: { ledger: number; size: number }): string =>
  `${LEDGER}${paddedNote(ledger)}.${padded(size)}.head`;

export function parseLedgerFile(name: string): { number: number; isHead: boolean } | undefined {
  const [, number, head] = /^ledger\/(\d{8})\.(?:note|(\d{14}\.head))$/.exec(name) ?? [];
  return number === undefined ? undefined : { number: Number(number), isHead: head !== undefined };
}

export const dataFile = ({ name }: { name: string }): string => `${SEGMENTS}${name}.avro`;
export const indexFile = ({ name }: { name: string }): string => `${SEGMENTS}${name}.index`;
export const leavesFile = (name: string): string => `${SEGMENTS}${name}.leaves`;
export const packFile = (first: number, period: string): string => `${SEGMENTS}${segmentName(first, period)}.pack`;

/** `place` is that of the group's first entry, or an earlier one. `suffix` tells the uploads of several writers apart. */
export const segmentName = (place: number, period: string, suffix = ''): string =>
  [padded(place), period, suffix].filter(Boolean).join('-');

/** What the name of a file among the segments says. A file that an operating system has left there gives `undefined`. */
export function parseSegmentFile(name: string): { place: number; period: string } | undefined {
  if (!/^segments\/[^.].*\.(avro|index|leaves|pack)$/.test(name)) return undefined;
  const [, place = Infinity, period = ''] = /^segments\/(\d{14})(?:-(\d+(?:s|h|d|mo|y)))?[-.]/.exec(name) ?? [];
  return { place: Number(place), period };
}

export const pageFile = ({ fromNote, hash }: { fromNote: number; hash: string }): string =>
  `pages/${paddedNote(fromNote)}-${shortHash(hash)}.json`;

/** The number counts down, so that a listing begins with the latest summary. */
export const summaryFile = (note: number, hash: string): string =>
  `${SUMMARIES}${paddedNote(LAST_NOTE - note)}-${shortHash(hash)}.json`;

export function noteOfSummary(name: string): number | undefined {
  const [, number] = /^summaries\/(\d{8})-[0-9a-f]{16}\.json$/.exec(name) ?? [];
  return number === undefined ? undefined : LAST_NOTE - Number(number);
}
