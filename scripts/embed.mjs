// Puts all that the package would otherwise look up at run time where bundlers and file tracers find it: the schemas,
// the exporters' threads and the addon for file locks. `npm run build` runs this before the compiler.
// What it writes is named *.generated.*, and git ignores that.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const read = (path) => readFileSync(path, 'utf8');
const compact = (path) => JSON.stringify(JSON.parse(read(path)));

function writeModule(path, constants) {
  const lines = Object.entries(constants).map(([name, value]) => {
    const type = Array.isArray(value) ? 'readonly string[]' : 'string';
    return `export const ${name}: ${type} = ${JSON.stringify(value)};\n`;
  });
  writeFileSync(path, `// Written by scripts/embed.mjs.\n${lines.join('')}`);
}

/** Every version of a schema that a release has written, oldest first. */
function historyOf(name) {
  const files = readdirSync('schemas/history').filter((file) => file.startsWith(`${name}-`));
  files.sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  return files.map((file) => compact(join('schemas/history', file)));
}

/** The name, version and licence of each package that has code among these files. */
function licencesOf(files) {
  const folders = new Set(files.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
  return [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(read(join(folder, 'package.json')));
    const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`${name} ${version} (${license})`, ...texts.map((file) => read(join(folder, file)))].join('\n\n');
  });
}

/** Embeds an exporter's thread, with all that it imports, as the text of one script. Gives the files that it has. */
async function embedThread(exporter) {
  const { outputFiles, metafile } = await build({
    entryPoints: [`exporters/${exporter}/thread.ts`],
    bundle: true,
    platform: 'node',
    target: 'node20',
    // Packages that also come as ES modules then lose what the thread does not use.
    mainFields: ['module', 'main'],
    minifyWhitespace: true,
    legalComments: 'none',
    metafile: true,
    write: false,
  });
  writeModule(`exporters/${exporter}/thread.generated.ts`, { THREAD_SCRIPT: outputFiles[0].text });
  return Object.keys(Object.values(metafile.outputs)[0].inputs);
}

/** Copies the addon's builds beside src/support/locks.ts, and beside its compiled form. Gives the originals. */
function copyLockAddon() {
  const platforms = ['darwin', 'linux', 'win32'].flatMap((system) => [`${system}-arm64`, `${system}-x64`]);
  mkdirSync('dist/src/support', { recursive: true });
  return platforms.map((platform) => {
    const original = `node_modules/fs-native-extensions/prebuilds/${platform}/fs-native-extensions.node`;
    for (const folder of ['src/support', 'dist/src/support']) {
      const copy = `${folder}/locks.generated.${platform}.node`;
      // A process that has the old copy loaded would crash if its bytes changed under it.
      rmSync(copy, { force: true });
      copyFileSync(original, copy);
    }
    return original;
  });
}

writeModule('src/formats/schemas.generated.ts', {
  ENTRY_SCHEMA: compact('schemas/entry.avsc'),
  ENTRY_HISTORY: historyOf('entry'),
  NOTICE_SCHEMA: compact('schemas/notice.avsc'),
  NOTICE_HISTORY: historyOf('notice'),
});
writeModule('src/cli/version.generated.ts', { VERSION: JSON.parse(read('package.json')).version });
const embedded = copyLockAddon();
for (const exporter of ['archive', 'kafka', 'otlp']) embedded.push(...(await embedThread(exporter)));
writeFileSync('dist/THIRD-PARTY-LICENCES.txt', licencesOf(embedded).join('\n\n'));
