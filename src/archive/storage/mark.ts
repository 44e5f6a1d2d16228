/**
 * An archive that may lack holds has a mark, and nothing is deleted from it until that is gone. Nothing signs the mark,
 * so it never makes a check pass that would fail without it.
 */
import { Damage } from '../format/damage.js';
import { MARK } from '../format/layout.js';
import type { Storage } from './storage.js';

const TEXTS = {
  copying: 'A copy to this place is under way, or was interrupted.\n',
  copied: 'This is a copy. Nothing is deleted from it until a writer or "verdictlog settle" has made it the archive.\n',
  unproven: 'No published checkpoint has shown that this archive has all its holds. Run "verdictlog settle".\n',
} as const;

export type Mark = keyof typeof TEXTS;

export async function markOf(storage: Storage): Promise<Mark | undefined> {
  const text = (await storage.get(MARK))?.bytes.toString();
  if (!text) return undefined;
  return (Object.keys(TEXTS) as Mark[]).find((mark) => TEXTS[mark] === text) ?? 'unproven';
}

export async function setMark(storage: Storage, mark: Mark | undefined): Promise<void> {
  if ((await markOf(storage)) === mark) return;
  // A bucket may lock every object by default. An empty version then stands for no mark.
  if (mark || !(await storage.remove(MARK))) await storage.put(MARK, Buffer.from(mark ? TEXTS[mark] : ''));
}

/** Only `copy` and `settle` may work on a copy that is not finished. */
export async function refuseUnfinishedCopy(storage: Storage): Promise<void> {
  if ((await markOf(storage)) !== 'copying') return;
  throw new Damage(
    `${storage.location} is a copy that is not finished. Run "verdictlog copy" again or, if its source is lost, "verdictlog settle"`,
  );
}
