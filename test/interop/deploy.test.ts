// An application as it is deployed: as one bundle, or as the files that a tracer has found. Neither has the installation beside it.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { nodeFileTrace } from '@vercel/nft';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { filesIn, ROOT, readLines, scratch } from '../helpers/files.js';
import { entriesOn, otlpServer } from '../helpers/otlp.js';
import { start } from '../helpers/processes.js';
import { entriesIn, useKafka } from './helpers.js';

const kafka = useKafka();
const project = mkdtempSync(join(tmpdir(), 'verdictlog-deploy-'));

const APP = `
  import { AgentContextBuilder, deny, InterceptionEmitter, openPipeline, payloadFree } from 'verdictlog';
  import { guard } from 'verdictlog/adapters/ai';
  import { fileExporter } from 'verdictlog/exporters/file';
  import { kafkaExporter } from 'verdictlog/exporters/kafka';
  import { otlpExporter } from 'verdictlog/exporters/otlp';

  async function main({ directory, brokers, topic, endpoint }) {
    const exporters = [kafkaExporter({ brokers, topic }), otlpExporter({ endpoint }), fileExporter({ path: 'out.jsonl' })];
    const audit = await openPipeline({ directory, exporters, identities: directory ? undefined : 'keep' });
    const emitter = new InterceptionEmitter({ sink: audit.sink }).register({ intercept: () => deny('no') });
    const context = new AgentContextBuilder({ agentId: 'a', framework: 'f', sessionId: 's' }).input('hello');
    // This spelling of a time, and payloadFree, each load a library at their first use.
    await emitter.emitUnchecked({ ...context, timestamp: context.timestamp.replace('T', ' ').replace('Z', ' UTC') });
    payloadFree({});
    console.log(typeof guard, (await audit.shutdown({ timeoutMs: 30_000 })).remaining);
  }
  main(JSON.parse(process.argv[2]));`;

beforeAll(() => {
  const packed = execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', project], {
    cwd: ROOT,
  });
  writeFileSync(join(project, 'package.json'), '{}');
  execFileSync('npm', ['install', '--silent', '--ignore-scripts', `./${String(packed).trim()}`, 'ai@6'], {
    cwd: project,
  });
  writeFileSync(join(project, 'app.mjs'), APP);
});
afterAll(() => rmSync(project, { recursive: true }));

async function expectDelivery(cwd, args, directory) {
  const [backend, topic] = [await otlpServer(), await kafka.createTopic()];
  const settings = JSON.stringify({ directory, brokers: kafka.brokers, topic, endpoint: backend.url });
  expect(await start(process.execPath, [...args, settings], { cwd }).ended).toMatchObject({
    status: 0,
    stdout: 'function 0\n',
    stderr: '',
  });
  const written = readLines(join(cwd, 'out.jsonl'));
  expect(written).toMatchObject([{ record: { verdict: { decision: 'deny' } } }]);
  expect([await entriesIn(kafka, topic), entriesOn(backend.spans).map(({ id }) => id)]).toEqual([
    written,
    [written[0].id],
  ]);
}

async function bundled(name, options) {
  const cwd = scratch();
  const entryPoints = [join(project, 'app.mjs')];
  const { warnings } = await build({
    entryPoints,
    outfile: join(cwd, name),
    bundle: true,
    platform: 'node',
    ...options,
  });
  expect([warnings, filesIn(cwd)]).toEqual([[], [join(cwd, name)]]);
  return cwd;
}

const BANNER = { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" };

test.each([
  ['CommonJS', 'app.cjs', {}],
  ['an ES module', 'app.mjs', { format: 'esm' }],
  ['a minified ES module with the usual banner', 'app.mjs', { format: 'esm', banner: BANNER, minify: true }],
])('bundled by esbuild as %s, it delivers with no addon', async (_, name, options) => {
  await expectDelivery(await bundled(name, options), ['--no-addons', name], false);
});

test('a bundle that asks for a directory is told what to do', async () => {
  const settings = JSON.stringify({
    directory: 'state',
    brokers: kafka.brokers,
    topic: 't',
    endpoint: 'http://127.0.0.1:9',
  });
  const { stderr } = await start(process.execPath, ['app.cjs', settings], { cwd: await bundled('app.cjs') }).ended;
  expect(stderr).toMatch(/file locks need .* mark verdictlog as external, or .*directory: false/);
});

test.each([false, 'state'])(
  "deployed as the files of @vercel/nft's trace, it delivers (directory: %s)",
  async (directory) => {
    const cwd = scratch();
    const { fileList } = await nodeFileTrace([join(project, 'app.mjs')], { base: project, processCwd: project });
    for (const file of fileList) cpSync(join(project, file), join(cwd, file));
    await expectDelivery(cwd, ['app.mjs'], directory);
  },
);

test.each([
  ['pnpm', 'pnpm@10', []],
  ['yarn', '@yarnpkg/cli-dist@4', ['--require', './.pnp.cjs', '--no-warnings', '--loader', './.pnp.loader.mjs']],
])('installed by %s, it delivers from a spool on disk', async (command, manager, nodeOptions) => {
  const cwd = scratch();
  for (const [name, text] of Object.entries({ 'package.json': '{}', 'yarn.lock': '', 'app.mjs': APP }))
    writeFileSync(join(cwd, name), text);
  const registry = String(execFileSync('npm', ['config', 'get', 'registry'])).trim();
  const env = { ...process.env, YARN_NPM_REGISTRY_SERVER: registry, YARN_GLOBAL_FOLDER: join(cwd, 'cache') };
  const packages = [filesIn(project, '.tgz')[0], '@opentelemetry/api@1.9', 'ai@6', 'zod'];
  execFileSync('npx', ['--yes', '--package', manager, command, 'add', ...packages], { cwd, env });
  await expectDelivery(cwd, [...nodeOptions, 'app.mjs'], 'state');
});

test("a module that the application preloads does not start again in an exporter's thread", async () => {
  const cwd = join(project, 'preloading');
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'preload.cjs'), "require('node:fs').appendFileSync('starts', '{}\\n');");
  await expectDelivery(cwd, ['--require', './preload.cjs', '../app.mjs'], false);
  expect(readLines(join(cwd, 'starts'))).toHaveLength(1);
});
