/** A summary saves a reader the notes before it. It has their state, their pages, and the notes that fill no page yet. */
import { type Checkpoint, isSignedBy, keysJoinedTo, parseCheckpoint } from '../format/checkpoint.js';
import { Damage } from '../format/damage.js';
import { NO_PROGRESS } from '../format/events.js';
import { publicKeyOf } from '../format/keys.js';
import type { PageReference } from '../format/pages.js';
import { apply } from './apply.js';
import type { LedgerState, State } from './state.js';

export interface Summary {
  state: LedgerState;
  pages: readonly PageReference[];
  tail: string[];
}

/** The state after a summary's note, if a key that goes back to note 0 has signed it. Throws `Damage`. */
export function stateAfterSummary(first: State, summary: Summary, checkpoint: Checkpoint, name: string): State {
  const handovers = (summary.state?.handovers ?? []).map((note) => parseCheckpoint(note, name));
  const keys = keysJoinedTo(first.keys.map(publicKeyOf), handovers);
  if (!keys.some((key) => isSignedBy(checkpoint, key)) || summary.state.id !== first.id)
    throw new Damage(`${name} is changed or forged: the archive's key has not signed it`);
  return apply({ ...summary.state, clock: checkpoint, open: null, openProgress: NO_PROGRESS }, checkpoint, name);
}
