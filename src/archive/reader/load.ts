/** Finds an archive's latest state. It needs no lock: a note or a head is written after all that it names. */

import { parseJson } from '../../record/json.js';
import { lookAhead } from '../../support/look-ahead.js';
import { type Checkpoint, isSignedBy, notesWith, parseCheckpoint } from '../format/checkpoint.js';
import { Damage, Missing } from '../format/damage.js';
import {
  HEAD,
  LEDGER,
  noteFile,
  noteOfSummary,
  parseLedgerFile,
  parseSegmentFile,
  SEGMENTS,
  SUMMARIES,
  summaryFile,
} from '../format/layout.js';
import { firstState } from '../state/apply.js';
import { type Summary, stateAfterSummary } from '../state/summary.js';
import type { Cache } from '../storage/cache.js';
import { markOf } from '../storage/mark.js';
import { type Listed, type Storage, versionsOf } from '../storage/storage.js';
import { Archive } from './archive.js';
import { CheckedFiles } from './checked-files.js';

/** The storage no longer has what this process has seen in it. */
export class RolledBack extends Damage {
  constructor({ storage, size, state }: Archive) {
    super(
      `${storage.location} was rolled back or emptied: it had ${size} entries and ${state.notes} notes. Nothing is stored until it has them again. To go on without them, record the loss with "verdictlog settle", and start the writer anew`,
    );
  }
}

async function hasSegments(storage: Storage): Promise<boolean> {
  for await (const { name } of storage.list(SEGMENTS)) if (parseSegmentFile(name)) return true;
  return false;
}

export async function readSummary(files: CheckedFiles, note: number, hash: string): Promise<Summary> {
  return parseJson((await files.readHashed(summaryFile(note, hash), hash)).toString()) as Summary;
}

/** What the name has held, oldest first. */
async function contentsOf(files: CheckedFiles, name: string, versions?: Listed['versions']): Promise<string[]> {
  versions ??= files.storage.folder ? [{}] : await versionsOf(files.storage, name);
  const notes = await Promise.all(versions.map((version) => files.readNote(name, version)));
  return notes.filter((note) => note !== undefined);
}

function attempt<Result>(work: () => Result): Result | Damage {
  try {
    return work();
  } catch (error) {
    if (error instanceof Damage) return error;
    throw error;
  }
}

/** The archive as its latest summary has it, if it has one. A summary that no note names was never committed. */
async function fromLatestSummary(first: Archive): Promise<Archive | undefined> {
  const { files } = first;
  for await (const { name: listed } of files.storage.list(SUMMARIES)) {
    const number = noteOfSummary(listed);
    if (number === undefined) continue;
    const name = noteFile(number);
    for (const note of await contentsOf(files, name)) {
      const checkpoint = attempt(() => parseCheckpoint(note, name));
      if (checkpoint instanceof Damage || checkpoint.event.type !== 'summary') continue;
      if (summaryFile(checkpoint.ledger, checkpoint.event.hash) !== listed) continue;
      const summary = await readSummary(files, number, checkpoint.event.hash).catch(asDamage);
      const state =
        summary instanceof Damage ? summary : attempt(() => stateAfterSummary(first.state, summary, checkpoint, name));
      // If this is damage and no forgery, the reader meets it again on its way from an earlier summary.
      if (summary instanceof Damage || state instanceof Damage) continue;
      const tail = summary.tail.map((text) => parseCheckpoint(text, listed));
      return new Archive(files, state, checkpoint, summary.pages, [...tail, checkpoint]);
    }
  }
  return undefined;
}

function asDamage(error: unknown): Damage {
  if (error instanceof Damage) return error;
  throw error;
}

/** Takes the oldest of the contents that can follow. Under Object Lock nothing can change, so all others are foreign. */
async function withNextNote(archive: Archive, contents: string[]): Promise<Archive | undefined> {
  const name = noteFile(archive.state.notes);
  let firstFault: Damage | undefined;
  for (const note of contents) {
    const next = attempt(() => archive.with(note));
    if (next instanceof Damage) {
      // Our own key has signed a note of a newer format, which must not be passed over.
      if (next.message.endsWith('upgrade it') && archive.keys.some((key) => isSignedBy({ note }, key))) throw next;
      firstFault ??= next;
      continue;
    }
    const { event, ledger } = next.checkpoint;
    if (event.type === 'head') firstFault ??= new Damage(`${name} does not follow the note before it: it is a head`);
    else if (event.type !== 'summary') return next;
    else return next.withPages((await readSummary(archive.files, ledger, event.hash)).pages);
  }
  if (firstFault && !archive.storage.lock) throw firstFault;
  return undefined;
}

async function followFolder(from: Archive, headNote: string | undefined): Promise<Archive> {
  const { files, storage } = from;
  const head = headNote === undefined ? undefined : parseCheckpoint(headNote, HEAD);
  const isHead = head?.event.type === 'head';
  if (head && !isHead && !head.headless) throw new Damage(`${HEAD} is changed or forged: it is a note, and no head`);
  const notesBeforeHead = head ? notesWith(head) : 0;
  let archive = from;
  for (let next: Archive | undefined = from; next; ) {
    archive = isHead && head.ledger === next.state.notes ? next.with(head, HEAD) : next;
    next = await withNextNote(archive, await contentsOf(files, noteFile(archive.state.notes)));
  }
  const { notes } = archive.state;
  if (notesBeforeHead > notes) throw new Missing(noteFile(notes));
  const isNoteOfHead = async (note: Checkpoint): Promise<boolean> =>
    (await files.readNote(noteFile(note.ledger))) === note.note;
  if (head && !isHead && !(await isNoteOfHead(head)))
    throw new Damage(`${HEAD} is changed or forged: the ledger has no such note`);
  // One note may lie beyond the head, since a change writes its note first.
  if (head && notes <= notesBeforeHead + 1) return archive;
  if ((await files.readNote(HEAD)) !== headNote || (await markOf(storage)) === 'copying') return archive;
  if (!head) throw new Missing(HEAD);
  throw new Damage(
    `${HEAD} does not account for ${noteFile(notes - 1)}: the one was rolled back, or the other is foreign`,
  );
}

async function followStore(from: Archive, heads: string[]): Promise<Archive> {
  const { files, storage } = from;
  let archive = from;
  const headFiles: Listed[] = [];
  const listed = storage.list(LEDGER, noteFile(from.state.notes - 1));
  const read = async ({ name, versions }: Listed): Promise<{ file: Listed; contents: string[] }> => {
    const isNote = parseLedgerFile(name)?.isHead === false;
    return { file: { name, versions }, contents: isNote ? await contentsOf(files, name, versions) : [] };
  };
  for await (const { file, contents } of lookAhead(listed, storage.concurrency, read)) {
    const { number, isHead } = parseLedgerFile(file.name) ?? {};
    if (number === archive.state.notes && isHead) headFiles.push(file);
    else if (number === archive.state.notes) archive = (await withNextNote(archive, contents)) ?? archive;
    else if (await provesGap(archive, number, contents)) throw new Missing(noteFile(archive.state.notes));
  }
  const isOfEnd = ({ name }: Listed): boolean => parseLedgerFile(name)?.number === archive.state.notes;
  const latestHead = headFiles.findLast(isOfEnd);
  if (latestHead) heads.push(...(await contentsOf(files, latestHead.name, latestHead.versions)));
  return withLargestHead(archive, heads);
}

/** Whether the archive has signed this later note, so that the one before it was removed. */
async function provesGap(archive: Archive, number: number | undefined, contents: string[]): Promise<boolean> {
  const isOwn = (note: string): boolean => {
    const checkpoint = attempt(() => parseCheckpoint(note, ''));
    if (checkpoint instanceof Damage || checkpoint.ledger !== number || checkpoint.origin !== archive.state.origin)
      return false;
    return archive.keys.some((key) => isSignedBy(checkpoint, key));
  };
  // A copy that is under way writes several notes at once.
  return contents.some(isOwn) && (await markOf(archive.storage)) !== 'copying';
}

/** A store has a head only where it is the copy of a folder. */
function withLargestHead(archive: Archive, heads: string[]): Archive {
  let largest = archive;
  for (const note of heads) {
    const next = attempt(() => {
      const head: Checkpoint = parseCheckpoint(note, HEAD);
      return head.event.type === 'head' && head.ledger === archive.state.notes ? archive.with(head, HEAD) : archive;
    });
    if (next instanceof Damage && !archive.storage.lock) throw next;
    if (!(next instanceof Damage) && next !== archive && next.size >= largest.size) largest = next;
  }
  return largest;
}

/** Gives `undefined` if the location has nothing of an archive. Throws `Damage`. */
export async function findArchive(storage: Storage, cache?: Cache): Promise<Archive | undefined> {
  const files = new CheckedFiles(storage, cache);
  // The head comes first, so that it is not newer than the notes.
  const head = await files.readNote(HEAD);
  const name = noteFile(0);
  const [note] = await contentsOf(files, name);
  // In a folder, an archive has begun only with its first head.
  if (note === undefined || (storage.folder && head === undefined)) {
    const hasMore =
      head !== undefined || (await files.readNote(noteFile(1))) !== undefined || (await hasSegments(storage));
    if (!hasMore) return undefined;
    // Another writer may have begun it just now.
    if (note === undefined && (await contentsOf(files, name)).length > 0) return findArchive(storage, cache);
  }
  if (note === undefined) throw new Missing(name);
  const checkpoint = parseCheckpoint(note, name);
  const first = new Archive(files, firstState(checkpoint, name), checkpoint, [], [checkpoint]);
  const start = (await fromLatestSummary(first)) ?? first;
  return storage.folder ? followFolder(start, head) : followStore(start, head === undefined ? [] : [head]);
}

/** Throws `Damage`. */
export async function loadArchive(storage: Storage, cache?: Cache): Promise<Archive> {
  const archive = await findArchive(storage, cache);
  if (!archive) throw new Error(`${storage.location} is no archive: it has no ${storage.folder ? HEAD : noteFile(0)}`);
  return archive;
}

/** The archive as it is now. It reads only what is new. Throws `RolledBack` if that does not extend `known`. */
export async function catchUp(known: Archive): Promise<Archive> {
  const { files, storage, state, checkpoint } = known;
  const head = storage.folder && (await files.readNote(HEAD));
  if (head === checkpoint.note && (await files.readNote(noteFile(state.notes))) === undefined) return known;

  const last = known.tail.at(-1)?.note;
  const name = noteFile(state.notes - 1);
  const isThere = (await files.readNote(name)) === last || (await contentsOf(files, name)).includes(last as string);
  if (!isThere) throw new RolledBack(known);
  // The open group must be found again, and not taken from memory.
  const sealed = new Archive(files, { ...state, open: null }, known.tail.at(-1) as Checkpoint, known.pages, known.tail);
  const archive = storage.folder ? await followFolder(sealed, head) : await followStore(known, []);
  if (archive.size < known.size) throw new RolledBack(known);
  return archive;
}
