import { projectRecord } from '../../processors/projection/record.js';
import { entryReader } from '../formats/avro.js';
import { hashNumber, type InSession, type Likeness, likenessOf, sessionOwnerOf } from '../record/sequence.js';
import type { Entry } from '../record/types.js';
import type { Archive } from './archive.js';
import { type Heading, RowBuilder, sessionReaderFor } from './block-index.js';
import { blocksOf, forEachEntry, search } from './blocks.js';
import { type Checkpoint, Damage, parseCheckpoint, type Segment } from './checkpoint.js';
import type { PublicKey } from './keys.js';
import { dataFile, indexFile, noteFile } from './layout.js';
import { checkLeftovers } from './leftovers.js';
import { LeafRange, leafHash, rootOf, toBase64 } from './merkle.js';
import { type FindingKind, type Findings, SequenceCheck } from './sequences.js';

export interface Published {
  name: string;
  note: string;
}

export interface Verification {
  /** Signs of tampering or damage, the earliest first. With none, the archive is whole. */
  faults: string[];
  /** Bytes that an interrupted change can explain. They are no part of the archive. */
  unsigned: string[];
  /** The latest published checkpoint that the archive has been shown to extend. */
  witnessed: Checkpoint | undefined;
  /** What the sessions' sequences show. That is about what reached the archive, not about the archive. */
  findings: Record<FindingKind, { count: number; examples: (Heading & InSession)[] }>;
}

const KINDS: readonly FindingKind[] = ['gaps', 'conflicts', 'duplicates'];
const CLOCK_SLACK_MS = 86_400_000;

/** A signed statement of the root at some size. */
type Claims = Map<number, { name: string; root: string }[]>;

function checkPublished(archive: Archive, { name, note }: Published): Checkpoint {
  const published = parseCheckpoint(note, name);
  const { origin, size, ledger, previous, event, time } = published;
  if (origin !== archive.origin) throw new Damage(`${name} is of another archive: this one may have replaced it`);
  if (!archive.keys.some(published.isSignedBy)) throw new Damage(`${name} is not signed by a key of this archive`);
  if (size > archive.size || ledger > archive.notes.length) {
    const [then, now] = [`${size} entries and ${ledger} notes`, `${archive.size} and ${archive.notes.length}`];
    throw new Damage(`the archive was rolled back: ${name}, of ${time}, has ${then}, and the archive ${now}`);
  }
  // Otherwise entries could be sealed as older than they are, or split off, and so be deleted before anyone checks them.
  const open = event.type === 'head' ? event.open : null;
  const since = open && (archive.open?.first === open.first ? archive.open : archive.sealed.get(open.first));
  const hasGrown = !open || (since && since.count >= open.count && since.storedAt >= open.storedAt);
  if (previous !== (archive.notes[ledger - 1]?.hash ?? '') || !hasGrown)
    throw new Damage(`the ledger was rewritten: it is not the one that ${name} names`);
  return published;
}

/** Rebuilds the segment's leaves and index from its entries. `tree` has all leaves before it, and is not changed. */
async function checkSegment(
  archive: Archive,
  segment: Segment,
  tree: LeafRange,
  claims: Claims,
  sequences: SequenceCheck,
): Promise<void> {
  const leaves = new LeafRange(segment.first);
  const checkClaims = (): void => {
    const due = claims.get(leaves.end);
    if (!due) return;
    const root = toBase64(rootOf(new LeafRange().addRange(tree).addRange(leaves).hashes));
    const broken = due.find((claim) => claim.root !== root);
    if (broken)
      throw new Damage(`history was rewritten: up to ${dataFile(segment)} it is not what ${broken.name} signed`);
  };
  let isRead = false;
  for await (const block of blocksOf(archive, segment)) {
    const row = new RowBuilder(segment.format);
    forEachEntry(block, sessionReaderFor(block.entries), (heading, place, start, end) => {
      leaves.add(leafHash(block.entries, start, end));
      row.add(heading);
      sequences.add(heading, place);
      checkClaims();
    });
    if (!row.encode(block.stored).equals(block.row.encoded))
      throw new Damage(`${indexFile(segment)} misleads about the block of entry ${block.first}`);
    isRead = true;
  }
  if (!isRead) archive.deleted.add(segment.first);
  else if (leaves.hashes.map(toBase64).join() !== segment.subtrees.join())
    throw new Damage(`${dataFile(segment)} has other entries than the tree that was signed`);
}

/** Gives a test of whether a segment was deleted between two places. */
function deletionsIn(archive: Archive): (from: number, to: number) => boolean {
  const deleted = [...archive.deleted];
  return (from, to) => deleted.some((first) => from < first && first < to);
}

/** Reads the archive again, and tells true conflicts from records that pipelines have keyed with different keys. */
async function compareRecords(archive: Archive): Promise<Findings> {
  const sequences = new SequenceCheck(archive.size, 'records');
  try {
    for (const segment of archive.kept) {
      for await (const block of blocksOf(archive, segment))
        forEachEntry(block, entryReader, (entry, place) => sequences.add(entry, place, storedLikeness(entry)));
    }
    return sequences.findings(deletionsIn(archive));
  } finally {
    sequences.close();
  }
}

/** A record that projection refuses is like no other but itself. */
function storedLikeness({ id, record }: Entry): Likeness {
  try {
    return likenessOf({ id, record: projectRecord(record) });
  } catch {
    return { id: hashNumber(id), content: hashNumber(id), key: 0 };
  }
}

async function headingsAt(archive: Archive, places: number[]): Promise<Heading[]> {
  const headings: Heading[] = [];
  const covers = ({ count }: { count: number }, first: number): boolean =>
    places.some((place) => first <= place && place < first + count);
  for (const segment of archive.kept.filter((it) => covers(it, it.first))) {
    for await (const block of blocksOf(archive, segment, covers))
      forEachEntry(
        block,
        sessionReaderFor(block.entries),
        (heading, place) => places.includes(place) && headings.push(heading),
      );
  }
  return headings;
}

/** Reads every byte. Load the archive after `published` was read, so that none of them is newer than it. */
export async function verifyArchive(
  archive: Archive,
  key: PublicKey,
  published: Published[] | undefined,
  onProgress?: (fraction: number) => void,
): Promise<Verification> {
  const faults: string[] = [];
  const noteFault = (error: unknown): void => {
    if (!(error instanceof Damage)) throw error;
    faults.push(error.message);
  };
  if (!archive.keys.some(({ text }) => text === key.text))
    faults.push(`another key has signed the archive: ${archive.keys.at(-1)?.label}, not ${key.label}`);
  let unsigned: string[] = [];
  try {
    unsigned = checkLeftovers(archive);
  } catch (error) {
    noteFault(error);
  }

  const claims: Claims = new Map();
  const expect = (name: string, { size, root }: Checkpoint): void => {
    if (!claims.get(size)?.push({ name, root })) claims.set(size, [{ name, root }]);
  };
  for (const [number, note] of archive.notes.entries()) {
    expect(noteFile(number), note);
    if (note.event.type === 'delete' && Date.parse(note.time) > Date.now() + CLOCK_SLACK_MS)
      faults.push(`${noteFile(number)} is a receipt dated ${note.time}, which is in the future`);
  }
  let witnessed: Checkpoint | undefined;
  for (const one of published ?? []) {
    try {
      const checkpoint = checkPublished(archive, one);
      expect(one.name, checkpoint);
      if (!witnessed || checkpoint.time > witnessed.time) witnessed = checkpoint;
    } catch (error) {
      noteFault(error);
    }
  }

  const [tree, sequences] = [new LeafRange(), new SequenceCheck(archive.size)];
  try {
    for (const segment of archive.segments) {
      if (!archive.deleted.has(segment.first))
        await checkSegment(archive, segment, tree, claims, sequences).catch(noteFault);
      tree.addCover(segment);
      onProgress?.(tree.end / archive.size);
    }
    let found = sequences.findings(deletionsIn(archive));
    if (found.conflicts.count > 0 && faults.length === 0) found = await compareRecords(archive);
    const findings = {} as Verification['findings'];
    for (const kind of KINDS) {
      const { count, places } = found[kind];
      findings[kind] = { count, examples: faults.length > 0 ? [] : await headingsAt(archive, places) };
    }
    return { faults, unsigned, witnessed, findings };
  } finally {
    sequences.close();
  }
}

/**
 * The verification of a whole archive, with the same counts, and with examples from these sessions alone. They are looked
 * for again, since the few that it has may all be of other sessions.
 */
export async function withExamplesFrom(
  archive: Archive,
  verification: Verification,
  sessions: readonly { session: string; owner: string | undefined }[],
): Promise<Verification> {
  const sequences = new SequenceCheck(archive.size, 'records');
  try {
    for (const { session, owner } of sessions) {
      for await (const found of search(archive, { session })) {
        const own = found.filter(({ entry }) => sessionOwnerOf(entry) === owner);
        for (const { entry, index } of own) sequences.add(entry, index, storedLikeness(entry));
      }
    }
    const found = sequences.findings(deletionsIn(archive));
    const findings = { ...verification.findings };
    for (const kind of KINDS)
      findings[kind] = { count: findings[kind].count, examples: await headingsAt(archive, found[kind].places) };
    return { ...verification, findings };
  } finally {
    sequences.close();
  }
}
