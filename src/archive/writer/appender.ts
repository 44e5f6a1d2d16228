import type { EncodedBatch } from '../../formats/encoded-batch.js';
import type { ExportContext } from '../../pipeline/contracts.js';
import type { Progress } from '../format/events.js';
import { progressOf } from '../state/state.js';
import type { Digester } from './digest.js';
import { FolderAppend, type GroupLimits } from './folder-append.js';
import type { LedgerWriter } from './ledger-writer.js';
import { NewEntries } from './new-entries.js';
import { splitBatch } from './split.js';
import { Upload } from './upload.js';

/** A query inflates a whole block to find one entry. */
const UPLOADED_BLOCK_BYTES = 2 ** 20;

/** Adds batches to an archive. */
export class Appender {
  readonly #destination: FolderAppend | Upload;

  constructor(
    private readonly writer: LedgerWriter,
    limits: GroupLimits,
    private readonly digester: Digester,
  ) {
    const { folder } = writer.storage;
    this.#destination = folder ? new FolderAppend(writer, folder, limits) : new Upload(writer);
  }

  /** Resolves once the batch is committed. It leaves out the entries that it has stored before, by their place in the spool. */
  async append(batch: EncodedBatch, position: ExportContext['position'], offsets: Progress['offsets']): Promise<void> {
    const { writer } = this;
    // A wrapper that has removed, added or split entries has also changed their numbers.
    const isNumbered = (position.count ?? batch.count) === batch.count;
    const positions: Progress['positions'] = isNumbered ? [[position.spool, position.index + batch.count]] : [];
    let prepared: { skipped: number; policyNote: string; entries: NewEntries | undefined } | undefined;
    const prepare = (): NewEntries | undefined => {
      const { state, size, storage } = writer.archive;
      const storedUpTo = (isNumbered && new Map(progressOf(state).positions).get(position.spool)) || 0;
      const skipped = Math.max(0, storedUpTo - position.index);
      if (prepared?.skipped !== skipped || prepared.policyNote !== state.policyNote) {
        // In a folder an append is one block, which is how an interrupted one is told from a rollback.
        const blocks = splitBatch(batch, skipped, state.policy, storage.folder ? Infinity : UPLOADED_BLOCK_BYTES);
        const entries = blocks.length > 0 ? new NewEntries(blocks, size, this.digester) : undefined;
        prepared = { skipped, policyNote: state.policyNote, entries };
      }
      return prepared.entries;
    };
    // The slow part comes before a folder's lock, so that other writers do not wait for it.
    const early = prepare();
    if (writer.storage.folder) await early?.ready();
    await writer.change(async () => {
      const entries = prepare();
      if (entries) await this.#destination.commit(entries, { positions, offsets });
    });
  }
}
