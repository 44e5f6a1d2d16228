/** Reads every byte of an archive, in the order of its ledger. Its memory does not grow with the archive. */
import { lookAhead } from '../../support/look-ahead.js';
import type { Checkpoint } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import type { Segment } from '../format/events.js';
import type { PublicKey } from '../format/keys.js';
import { dataFile, HEAD, noteFile } from '../format/layout.js';
import { LeafRange, rootOf, rootOfCovers, toBase64 } from '../format/merkle.js';
import type { Archive } from '../reader/archive.js';
import { keptSegments, notesOf } from '../reader/catalog.js';
import { inventory } from '../reader/inventory.js';
import { checkLeftovers, refuseUnaccounted } from '../reader/leftovers.js';
import { bytesOfReading } from '../reader/search.js';
import { apply, firstState } from '../state/apply.js';
import { ledgerStateOf, type State } from '../state/state.js';
import { compareRecords, deletionsIn, type NamedFindings, withExamples } from './findings.js';
import { beginReading, checkGroup, type GroupReading } from './groups.js';
import { checkNoteFile, checkPages, checkReceipt, checkSummary, hasLedgerState } from './ledger.js';
import { PublishedCheck, type PublishedNotes, type Statement } from './published.js';
import { SequenceCheck } from './sequences.js';

const NAMED = 20;

/** How many there are of something, and the first few. */
export class Tally {
  count = 0;
  readonly first: string[] = [];
  #recent: string[] = [];

  /** A file is read in parts, so one text may come several times in a row. That counts once. */
  readonly add = (text: string): void => {
    if (this.#recent.includes(text)) return;
    this.#recent = [text, ...this.#recent.slice(0, 10 * NAMED)];
    if (this.count++ < NAMED) this.first.push(text);
  };
}

export interface Verification {
  /** Signs of tampering or damage. With none, the archive is whole. */
  faults: Tally;
  /** Files, or their ends, that an interrupted change can explain. They are no part of the archive. */
  unsigned: Tally;
  /** Signed files that lie under a delete marker or a newer version. They were read all the same. */
  hidden: Tally;
  /** Notes whose own files have gone since their locks ended. A page has each. */
  lapsedNotes: number;
  /** The notes by which someone with the key has set the archive's clock back. */
  clockSetBack: Tally;
  /** How many entries are there, duplicates included, and in how many segments. */
  entries: number;
  segments: number;
  /** The latest published checkpoint that the archive has been shown to extend. */
  witnessed: Statement | undefined;
  findings: NamedFindings;
}

export interface VerifyOptions {
  published?: PublishedNotes | undefined;
  /** The restores, by their numbers, whose loss is known and no fault. */
  acceptedRestores?: readonly number[] | undefined;
  onProgress?(fraction: number): void;
}

class Verifier {
  readonly result: Omit<Verification, 'findings'> = {
    faults: new Tally(),
    unsigned: new Tally(),
    hidden: new Tally(),
    lapsedNotes: 0,
    clockSetBack: new Tally(),
    entries: 0,
    segments: 0,
    witnessed: undefined,
  };
  readonly #published: PublishedCheck;

  constructor(
    private readonly archive: Archive,
    private readonly sequences: SequenceCheck,
    private readonly options: VerifyOptions,
  ) {
    const { state, keys } = archive;
    const statements = options.published?.statements(state, keys, this.result.faults.add) ?? [].values();
    this.#published = new PublishedCheck(statements, state, this.result.faults.add);
  }

  readonly report = (error: unknown): void => {
    if (!(error instanceof Damage)) throw error;
    this.result.faults.add(error.message);
  };

  async checkAll(): Promise<void> {
    const { archive, result } = this;
    await this.#checkFiles().catch(this.report);
    await this.#checkLedger().catch(this.report);
    await checkPages(archive, this.report).catch(this.report);
    result.witnessed = this.#published.witnessed;
    for (const { id, time, kept, published } of archive.state.restores) {
      if (!this.#published.lost.has(id) || this.options.acceptedRestores?.includes(id)) continue;
      result.faults.add(
        `the archive was rolled back by restore ${id}, of ${time}: it kept ${kept.size} entries where ${published.size} were published. If you know of that loss, give --accept-restore ${id}`,
      );
    }
  }

  /** An upload to a store is often interrupted. In a folder, a file that nothing signs is foreign. */
  async #checkFiles(): Promise<void> {
    const { archive, result } = this;
    for (const what of await checkLeftovers(archive)) result.unsigned.add(what);
    for await (const { name, place, status } of inventory(archive)) {
      const isLeftover = archive.storage.folder && place >= archive.state.sealed.count;
      if (status === 'kept' || isLeftover) continue;
      // A pack comes before the summary that names it.
      if (status === 'unsigned' && archive.storage.folder && !name.endsWith('.pack'))
        await refuseUnaccounted(archive, name);
      else result.unsigned.add(name);
    }
  }

  async #checkLedger(): Promise<void> {
    const { archive } = this;
    const keptOf = ({ event }: Checkpoint): Segment[] =>
      event.type === 'seal' ? keptSegments(archive, event.group) : [];
    const begin = (
      note: Checkpoint,
    ): { note: Checkpoint; file: Promise<unknown>; reading: GroupReading | undefined } => ({
      note,
      file: checkNoteFile(archive, note).catch((error) => error),
      reading: note.event.type === 'seal' ? beginReading(archive, note.event.group) : undefined,
    });
    const notes = lookAhead(notesOf(archive), archive.storage.concurrency, begin, (note) =>
      bytesOfReading(keptOf(note)),
    );
    let state: State | undefined;
    for await (const { note, file, reading } of notes) {
      const found = await file;
      if (found === false) this.result.lapsedNotes++;
      else if (found !== true) this.report(found);
      state = state ? await this.#checkNote(state, note, reading) : firstState(note, noteFile(0));
    }
    const last = state as State;
    if (!hasLedgerState(last, ledgerStateOf(archive.state)))
      throw new Damage(`${HEAD} does not follow the ledger: a summary misleads about it`);
    this.#published.reach(last, undefined);
    const { open } = archive.state;
    if (open) await this.#checkGroup(last, beginReading(archive, open));
    else this.#published.takeFor(null);
  }

  async #checkNote(before: State, note: Checkpoint, reading: GroupReading | undefined): Promise<State> {
    const { archive } = this;
    const { event, time } = note;
    const name = noteFile(before.notes);
    if (event.type === 'head') throw new Damage(`${name} does not follow the note before it: it is a head`);
    const after = apply(before, note, name);
    this.#published.reach(before, note);
    if (note.version < 3 && !reading) this.#published.expectOwn(before, note, name);
    if (reading) await this.#checkGroup(before, reading);
    if (event.type === 'delete') await checkReceipt(archive, before, event, time).catch(this.report);
    if (event.type === 'summary') await checkSummary(archive, before, event).catch(this.report);
    if (event.type === 'clock' && time < before.notBefore)
      this.result.clockSetBack.add(`${name}, from ${before.notBefore} to ${time}`);
    return after;
  }

  async #checkGroup({ sealed }: State, reading: GroupReading): Promise<void> {
    const { group, kept } = reading;
    const waiting = this.#published.takeFor(group).sort((a, b) => b.size - a.size);
    const where = dataFile(group.segments[0] as Segment);
    const onLeaf = (leaves: LeafRange): void => {
      while (waiting.at(-1)?.size === leaves.end) {
        const root = toBase64(rootOf(new LeafRange().addCover(sealed).addRange(leaves).hashes));
        this.#published.settle(waiting.pop() as Statement, root, where);
      }
    };
    try {
      this.result.entries += await checkGroup(this.archive, reading, this.sequences, onLeaf);
      this.result.segments += kept.length;
    } catch (error) {
      this.report(error);
    }
    for (const statement of waiting) {
      const isAtEnd = statement.size === group.first + group.count;
      this.#published.settle(statement, isAtEnd ? rootOfCovers([sealed, group]) : undefined, where);
    }
    this.options.onProgress?.((group.first + group.count) / this.archive.size);
  }
}

/** Load the archive with no cache, and after `options.published` was read. */
export async function verifyArchive(
  archive: Archive,
  key: PublicKey,
  options: VerifyOptions = {},
): Promise<Verification> {
  const sequences = new SequenceCheck(archive.size);
  try {
    const verifier = new Verifier(archive, sequences, options);
    const { result } = verifier;
    archive.files.onHidden = result.hidden.add;
    if (!archive.state.keys.includes(key.text))
      result.faults.add(`another key has signed the archive: ${archive.keys.at(-1)?.label}, not ${key.label}`);
    await verifier.checkAll();
    archive.files.onHidden = undefined;
    const isWhole = result.faults.count === 0;
    let found = sequences.findings(deletionsIn(archive));
    if (found.conflicts.count > 0 && isWhole) found = await compareRecords(archive);
    return { ...result, findings: await withExamples(archive, found, isWhole ? found : undefined) };
  } finally {
    sequences.close();
  }
}
