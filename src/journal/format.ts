/**
 * Each line is a JSON object whose last member, `crc`, is the CRC-32 of the text before it, continued from the
 * line above. So a line that is changed, removed or moved is found. docs/formats.md lists the entries.
 */
import { crc32 } from 'node:zlib';
import { isObject, type Json, type JsonObject, parseJson } from '../record/json.js';
import { JournalError } from './errors.js';
import { needsKeys } from './keyring.js';

const FORMAT = 'verdictlog-journal';
/** Version 2 has more kinds of entry, and may be encrypted. */
const VERSION = 2;
const CHECKSUM_LENGTH = ',"crc":"00000000"}'.length;

/** How the first line of every journal starts. */
export const HEADER_START = `{"format":"${FORMAT}"`;

export const FORMAT_MEMBERS = { format: FORMAT, version: VERSION } as const;

/** The position of what a run asks before its first step. */
export const START = 'start';

export interface Header {
  session: string;
  protocol: string;
}

export interface RunEntry {
  type: 'run';
  at: string;
  trace_id?: string;
  span_id?: string;
}

export interface DecisionEntry {
  type: 'decision';
  position: string;
  from: string;
  to: string;
  message: string;
  payload: Json;
  labels?: string[];
}

/** A finished call within an agent's step: a model's request for tools, or what one of those tools gave. */
export interface ActionEntry {
  type: 'action';
  position: string;
  /** `2` is the third answer of the model, and `2.0` the first tool that it calls. */
  action: string;
  result: Json;
  labels?: string[];
}

/** An approver is asked. What the approver sees is among the journal's approvals, and leaves them when it is settled. */
export interface RequestEntry {
  type: 'request';
  position: string;
  action?: string;
  id: string;
  /** The hashes of the question, and of the action that it is about. */
  content: string;
  subject: string;
  /** Who asks, and why. They find the request again when the policies have been reordered. */
  policy?: string;
  reason?: string;
  expires: string;
}

export interface ApprovalEntry {
  type: 'approval';
  position: string;
  /** The hash of what was approved. */
  content: string;
  verdict: JsonObject;
  approver?: string;
  /** Of the request. Version 1 has none. */
  id?: string;
}

/** A request has ended without an approval, or its approval could not be applied. With a `verdict`, that answer stands for its content for good. */
export interface RefusalEntry {
  type: 'refusal';
  position: string;
  content: string;
  id: string;
  verdict?: JsonObject;
  approver?: string;
}

/** The step's action ran, and an interceptor denied its result. */
export interface DenialEntry {
  type: 'denial';
  position: string;
  reason?: string;
}

export type JournalEntry =
  RunEntry | DecisionEntry | ActionEntry | RequestEntry | ApprovalEntry | RefusalEntry | DenialEntry;

export interface Contents {
  header: Header | undefined;
  entries: (JournalEntry & { line: number })[];
  /** Of the last line. */
  checksum: number;
}

const TEXT_MEMBERS = new Map<unknown, string[]>([
  ['run', ['at']],
  ['decision', ['position', 'from', 'to', 'message']],
  ['action', ['position', 'action']],
  ['request', ['position', 'id', 'content', 'subject', 'expires']],
  ['refusal', ['position', 'id', 'content']],
  ['approval', ['position', 'content']],
  ['denial', ['position']],
]);

export const headerEntry = (header: Header): object => ({ ...FORMAT_MEMBERS, ...header });

export function encodeLine(entry: object, previous: number): { line: string; checksum: number } {
  const body = JSON.stringify(entry).slice(0, -1);
  const checksum = crc32(body, previous);
  return { line: `${body},"crc":"${checksum.toString(16).padStart(8, '0')}"}`, checksum };
}

export const damagedLine = (place: string, line: number): JournalError =>
  new JournalError(`${place}, line ${line}: it is damaged or has been changed, or a line before it is missing`);

/** Throws `JournalError` unless this is the first line of a journal that we can read. */
export function checkFormat(first: unknown, text: string, place: string): asserts first is Record<string, unknown> {
  if (!isObject(first) || first.format !== FORMAT) {
    let hint = ', or its first line is damaged';
    if (/^[{[]$/.test(text)) hint = ', or it has been pretty-printed: it needs one entry a line';
    if (text.includes('}\r{')) hint = ', or its lines end in CR alone: it needs LF or CRLF';
    throw new JournalError(`${place} is no verdictlog journal${hint}`);
  }
  if (Number(first.version) > VERSION) {
    throw new JournalError(
      `${place} has journal format version ${Number(first.version)}, and this release reads up to ${VERSION}`,
    );
  }
}

function readHeader(first: unknown, text: string, place: string): Header {
  checkFormat(first, text, place);
  return { session: String(first.session), protocol: String(first.protocol) };
}

/** Blank lines, and space around a line, mean nothing. Throws `JournalError`. */
export function decodeLines(lines: readonly string[], place: string): Contents {
  const contents: Contents = { header: undefined, entries: [], checksum: 0 };
  for (let index = 0; index < lines.length; index++) {
    const text = (lines[index] as string).trim();
    if (text === '') continue;
    const entry = parseJson(text);
    const isHeader = !contents.header;
    contents.header ??= readHeader(entry, text, place);
    contents.checksum = crc32(text.slice(0, -CHECKSUM_LENGTH), contents.checksum);
    const isSound = isObject(entry) && Number.parseInt(entry.crc as string, 16) === contents.checksum;
    if (isSound && isHeader) continue;
    if (!isSound || !TEXT_MEMBERS.get(entry.type)?.every((member) => typeof entry[member] === 'string')) {
      throw isObject(entry) && entry.sealed !== undefined ? needsKeys(place) : damagedLine(place, index + 1);
    }
    entry.line = index + 1;
    contents.entries.push(entry as unknown as Contents['entries'][number]);
  }
  return contents;
}
