/** A copy may lack holds that were placed after it. Its mark keeps anything from being deleted until it is settled. */
import { COPY_MARK } from '../format/layout.js';
import type { Storage } from './storage.js';

const TEXT = 'This is a copy. Nothing is deleted from it until "verdictlog settle" has made it the archive.\n';

export const isCopy = async (storage: Storage): Promise<boolean> => Boolean((await storage.get(COPY_MARK))?.size);

export async function markAsCopy(storage: Storage): Promise<void> {
  if (!(await isCopy(storage))) await storage.put(COPY_MARK, Buffer.from(TEXT));
}

/** A bucket may lock every object by default. An empty version then stands for no mark. */
export async function unmarkCopy(storage: Storage): Promise<void> {
  if (!(await storage.remove(COPY_MARK))) await storage.put(COPY_MARK, Buffer.alloc(0));
}
