import { type Checkpoint, parseCheckpoint } from '../format/checkpoint.js';
import { type PublicKey, publicKeyOf } from '../format/keys.js';
import { noteFile } from '../format/layout.js';
import { noteCountOf, type PageReference } from '../format/pages.js';
import { apply } from '../state/apply.js';
import { type State, sizeOf } from '../state/state.js';
import type { Summary } from '../state/summary.js';
import type { Storage } from '../storage/storage.js';
import type { CheckedFiles } from './checked-files.js';

/** An archive at one checkpoint. It never changes, so a long read is not upset by what a writer does meanwhile. */
export class Archive {
  constructor(
    readonly files: CheckedFiles,
    readonly state: State,
    /** The last note, or the head that follows it. */
    readonly checkpoint: Checkpoint,
    /** They hold the ledger from note 0 on. */
    readonly pages: readonly PageReference[],
    /** The notes after those. */
    readonly tail: readonly Checkpoint[],
  ) {}

  get storage(): Storage {
    return this.files.storage;
  }

  /** How many entries were ever stored. */
  get size(): number {
    return sizeOf(this.state);
  }

  /** Oldest first. */
  get keys(): PublicKey[] {
    return this.state.keys.map(publicKeyOf);
  }

  /** The archive after the next note or a head. Throws `Damage`. */
  with(note: string | Checkpoint, name = noteFile(this.state.notes)): Archive {
    const checkpoint = typeof note === 'string' ? parseCheckpoint(note, name) : note;
    const state = apply(this.state, checkpoint, name);
    const tail = checkpoint.event.type === 'head' ? this.tail : [...this.tail, checkpoint];
    return new Archive(this.files, state, checkpoint, this.pages, tail);
  }

  /** The same archive, which from now on reads the notes that these pages have from there. */
  withPages(pages: Summary['pages']): Archive {
    const paged = pages.reduce((sum, page) => sum + noteCountOf(page), 0);
    const tail = this.tail.filter(({ ledger }) => ledger >= paged);
    return new Archive(this.files, this.state, this.checkpoint, pages, tail);
  }
}
