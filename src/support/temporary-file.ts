import { randomUUID } from 'node:crypto';
import { openSync, unlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Opens a new file that has no name, so that it is gone with its descriptor, however the process ends. */
export function openTemporaryFile(): number {
  const path = join(tmpdir(), `verdictlog-${randomUUID()}`);
  const fd = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return fd;
}
