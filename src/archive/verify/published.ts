/** Holds an archive against every checkpoint that was published of it. A busy year has half a million of them. */

import { LineSorter } from '../../support/line-sorter.js';
import { type Checkpoint, isSignedBy, parseCheckpoint } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import type { Group } from '../format/events.js';
import type { PublicKey } from '../format/keys.js';
import { padded } from '../format/layout.js';
import { rootOfCovers } from '../format/merkle.js';
import { isOfArchive } from '../published/compare.js';
import type { Place, Published } from '../published/place.js';
import type { Restore, State } from '../state/state.js';

/** What a published checkpoint states, and all that is kept of it. */
export interface Statement extends Pick<Checkpoint, 'ledger' | 'previous' | 'size' | 'root' | 'time' | 'hash'> {
  name: string;
  generation: number;
  isHead: boolean;
  /** It is a note of the ledger itself, and so no sign that anyone else has seen it. */
  isOwn?: boolean;
  /** The open group of a head, with the time of each of its segments. */
  open: { first: number; count: number; storedAt: [name: string, time: string][] } | null;
}

function statementOf(name: string, checkpoint: Checkpoint): Statement {
  const { ledger, previous, size, root, time, hash, generation = 0, event } = checkpoint;
  const group = event.type === 'head' ? event.open : null;
  const storedAt = group?.segments.map((segment): [string, string] => [segment.name, segment.storedAt]) ?? [];
  const open = group && { first: group.first, count: group.count, storedAt };
  return { name, ledger, previous, size, root, time, hash, generation, isHead: event.type === 'head', open };
}

/** The checkpoints of a place, in the order of the ledger. They wait in a temporary file. */
export class PublishedNotes {
  count = 0;
  readonly #sorter = new LineSorter();

  /** Read them before the archive is loaded, so that none is newer than it. */
  static async read(place: Place): Promise<PublishedNotes> {
    const notes = new PublishedNotes();
    await place.readAll((published) => notes.add(published));
    return notes;
  }

  add({ name, note }: Published): void {
    this.count++;
    const [, ledger = '0'] = /"ledger":(\d+)/.exec(note) ?? [];
    this.#sorter.add(padded(Number(ledger)) + JSON.stringify([name, note]));
  }

  /** Those that a key of the archive has signed. `report` hears of each other one. */
  *statements(state: State, keys: PublicKey[], report: (fault: string) => void): Generator<Statement> {
    for (const line of this.#sorter.sorted()) {
      const [name, note] = JSON.parse(line.slice(line.indexOf('['))) as [string, string];
      try {
        const checkpoint = parseCheckpoint(note, name);
        if (!isOfArchive(state, checkpoint)) report(`${name} is of another archive: this one may have replaced it`);
        else if (!keys.some((key) => isSignedBy(checkpoint, key)))
          report(`${name} is not signed by a key of this archive`);
        else yield statementOf(name, checkpoint);
      } catch (error) {
        if (!(error instanceof Damage)) throw error;
        report(error.message);
      }
    }
  }

  close(): void {
    this.#sorter.close();
  }
}

/** Follows the ledger from its start, and checks each published statement when the ledger has come to it. */
export class PublishedCheck {
  /** The latest statement that the archive has been shown to extend. */
  witnessed: Statement | undefined;
  /** For each restore, by its number, how many statements cover something that it has lost. */
  readonly lost = new Map<number, number>();
  #next: Statement | undefined;
  /** Those that cover entries of the group that comes next. */
  #waiting: Statement[] = [];

  constructor(
    private readonly statements: Iterator<Statement>,
    private readonly last: State,
    private readonly report: (fault: string) => void,
  ) {
    this.#next = statements.next().value;
  }

  /** Call it with the state before each note and with that note, and at the end with no note. */
  reach(state: State, note: Checkpoint | undefined): void {
    for (; this.#next && (!note || this.#next.ledger <= state.notes); this.#next = this.statements.next().value) {
      const statement = this.#next;
      const { name, ledger, size, time, isHead } = statement;
      const notes = isHead ? ledger : ledger + 1;
      const lastSize = this.last.sealed.count + (this.last.open?.count ?? 0);
      if (size > lastSize || notes > this.last.notes) {
        const [then, now] = [`${size} entries and ${notes} notes`, `${lastSize} and ${this.last.notes}`];
        this.#contradict(
          statement,
          `the archive was rolled back: ${name}, of ${time}, has ${then}, and the archive ${now}`,
        );
      } else if (
        isHead ? statement.previous !== state.previous : statement.hash !== (ledger === 0 ? state.id : note?.hash)
      ) {
        this.#rewritten(statement);
      } else if (statement.open) this.#waiting.push(statement);
      else if (isHead && (size !== state.sealed.count || statement.root !== rootOfCovers([state.sealed])))
        this.#rewritten(statement);
      else this.#confirm(statement);
    }
  }

  /** A note of the earlier formats states a root inside the group that was open then, which is checked as a head's is. */
  expectOwn({ sealed }: State, note: Checkpoint, name: string): void {
    const count = note.size - sealed.count;
    const statement = { ...statementOf(name, note), isOwn: true, open: { first: sealed.count, count, storedAt: [] } };
    if (count > 0) this.#waiting.push(statement);
    else if (count < 0 || note.root !== rootOfCovers([sealed])) this.#rewritten(statement);
  }

  /** Gives the statements whose roots lie inside the group. Call `settle` for each once its root is known. */
  takeFor(group: Group | null): Statement[] {
    // Otherwise entries could be sealed as older than they are, or split off, and so be deleted before anyone checks them.
    const hasGrown = ({ open }: Statement): boolean =>
      open?.first === group?.first &&
      (open?.count ?? 0) <= (group?.count ?? 0) &&
      (open?.storedAt ?? []).every(([name, time]) =>
        group?.segments.some((it) => it.name === name && it.storedAt >= time),
      );
    const waiting = this.#waiting;
    this.#waiting = [];
    for (const statement of waiting) if (!hasGrown(statement)) this.#rewritten(statement);
    return waiting.filter(hasGrown);
  }

  /** Inside a deleted group, the root cannot be rebuilt, and is `undefined`. */
  settle(statement: Statement, root: string | undefined, where: string): void {
    if (root === undefined || root === statement.root) this.#confirm(statement);
    else this.#contradict(statement, `history was rewritten: up to ${where} it is not what ${statement.name} signed`);
  }

  /** A generation that the archive has passed over was that of another restore, which was given up. */
  #hasHad(generation: number): boolean {
    return generation === 0 || this.last.restores.some((restore) => restore.generation === generation);
  }

  #confirm(statement: Statement): void {
    const { witnessed } = this;
    if (statement.isOwn) return;
    if (!witnessed || (statement.size - witnessed.size || statement.ledger - witnessed.ledger) >= 0)
      this.witnessed = statement;
  }

  #rewritten(statement: Statement): void {
    this.#contradict(statement, `the ledger was rewritten: it is not the one that ${statement.name} names`);
  }

  /** A restore explains only a statement from before it, and only one that goes beyond what it has kept. */
  #contradict({ generation, size, ledger, isHead }: Statement, fault: string): void {
    const explains = ({ kept, generation: own }: Restore): boolean =>
      generation < own &&
      (size > kept.size || (isHead ? ledger : ledger + 1) > kept.notes || !this.#hasHad(generation));
    const restore = this.last.restores.find(explains);
    if (restore) this.lost.set(restore.id, (this.lost.get(restore.id) ?? 0) + 1);
    else this.report(fault);
  }
}
