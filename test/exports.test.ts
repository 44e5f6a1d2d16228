import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filesIn, ROOT } from './helpers/files.js';

const FOLDERS = ['src/adapters', 'src/policies', 'src/journal', 'exporters', 'processors'];

test('every value that the package exports is in its docs', async () => {
  const pages = ['docs', 'exporters', 'processors'].flatMap((folder) => filesIn(join(ROOT, folder), '.md'));
  const docs = [join(ROOT, 'README.md'), ...pages].map((page) => readFileSync(page, 'utf8')).join('\n');
  const entryPoints = FOLDERS.flatMap((folder) => filesIn(join(ROOT, folder), 'index.ts'));
  const modules = await Promise.all([join(ROOT, 'src/index.ts'), ...entryPoints].map((path) => import(path)));
  const names = modules.flatMap(Object.keys);
  expect(names).toEqual(expect.arrayContaining(['openPipeline', 'kafkaExporter', 'pseudonymise']));
  expect(names.filter((name) => !new RegExp(`\\b${name}\\b`).test(docs))).toEqual([]);
});
