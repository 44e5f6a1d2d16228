import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'verdictlog-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A copy of a folder of test/fixtures. */
export function fixture(name) {
  const copy = scratch();
  cpSync(join(ROOT, 'test/fixtures', name), copy, { recursive: true });
  return copy;
}

export const filesIn = (folder, ending = '') =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((item) => item.isFile() && item.name.endsWith(ending))
    .map((item) => join(item.parentPath, item.name))
    .sort();

/** A running service removes its lock files and spent segments at any time, also between the listing and the reading. */
function textUnlessRemoved(path) {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (error.code === 'ENOENT') return '';
    throw error;
  }
}

export const allText = (folder) => filesIn(folder).map(textUnlessRemoved).join('\n');
export const jsonLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
export const readLines = (path) => jsonLines(readFileSync(path, 'utf8'));
export const toLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');
