// The package as a user gets it: installed by npm, in an empty folder outside the checkout.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { blocks, projectIn } from '../helpers/docs.js';
import { ROOT, scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { CANARY, range, record } from '../helpers/records.js';
import { requestWith, service } from '../helpers/service.js';
import { installed } from '../servers/installed.mjs';

const folder = mkdtempSync(join(tmpdir(), 'verdictlog-install-'));
const sources = { 'a git URL': `git+file://${join(folder, 'repository')}` };

beforeAll(() => {
  const cwd = join(folder, 'repository');
  cpSync(ROOT, cwd, { recursive: true, filter: (path) => !/[\\/](node_modules|dist|\.git)$/.test(path) });
  const commit = 'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test';
  execFileSync('sh', ['-c', commit], { cwd });
  // Packing builds, and other tests may be running the checkout's own build.
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  const packed = execFileSync('npm', ['pack', '--silent', '--pack-destination', folder], { cwd });
  sources['the tarball'] = join(folder, String(packed).trim());
});
afterAll(() => rmSync(folder, { recursive: true }));

const LOADED = `
  const { register } = require('node:module');
  const hook = 'export const load = (url, context, next) => (process._rawDebug(url), next(url, context))';
  register('data:text/javascript,' + hook);
  import('verdictlog').then(() => process._rawDebug(Object.keys(require.cache).join('\\n')));`;

const SDK_2 = { node: () => process.execPath, packages: 'api@1.9 sdk-node@0.223 exporter-trace-otlp-http@0.223' };
const SDK_3 = { node: () => installed('node-24'), packages: 'api@1.10 sdk-node@0.302 exporter-trace-otlp-http@0.302' };

test.each([
  // An install from git builds the package, which takes minutes.
  [process.env.SOAK ? 'a git URL' : 'the tarball', 2, SDK_2],
  ['the tarball', 3, SDK_3],
])('from %s, and then beside SDK %d, the demo and the README work', { timeout: 400_000 }, async (source, _, sdk) => {
  const backend = await otlpServer();
  const project = projectIn(scratch(), { 4318: new URL(backend.url).host });
  const env = { PATH: dirname(sdk.node()) + delimiter + process.env.PATH, OTEL_METRICS_EXPORTER: 'none' };
  const shell = (line) => project.shell(`exec 2>&1\n${line}`, env);
  const [[example], [query]] = ['js', 'sh'].map((language) => blocks('README.md', 'Add it to any agent', language));
  const [tracing] = blocks('README.md', 'Keep prompts out of your traces', 'js');

  await shell(`npm init --yes && npm install --engine-strict ${sources[source]}`);
  expect(await shell('node_modules/.bin/verdictlog demo')).toMatch(/^Trace .* they hold 0\.\n$/s);
  project.write('example.mjs', example);
  expect(await shell('node example.mjs')).toBe("{ ssn: '[redacted]' }\n");
  expect(await shell(query)).toContain('pii_redacted');

  project.write(
    'app.cjs',
    "const { openPipeline } = require('verdictlog'); require('verdictlog/exporters/kafka'); console.log(typeof openPipeline);",
  );
  expect(await shell('node app.cjs')).toBe('function\n');
  expect(await shell('node_modules/.bin/verdictlog query s3://audit/trail || true')).toContain(
    'npm install @aws-sdk/client-s3',
  );
  project.write('loaded.cjs', LOADED);
  const loaded = await shell('node loaded.cjs');
  expect(loaded).toMatch(/verdictlog\/dist\/src\/intercept\/emitter/);
  expect(loaded).not.toMatch(
    /node_modules\/(kafkajs|better-sqlite3|pg|commander|yaml|pino|ai|langchain|re2js|@aws-sdk)\/|src\/(cli|adapters|kafka)\//,
  );

  // The override is the one of docs/limits.md.
  const packages = sdk.packages.replace(/\S+/g, '@opentelemetry/$&');
  await shell('rm -r node_modules package-lock.json');
  // A second install from git would add nothing to the first.
  await shell(`npm pkg set 'dependencies.verdictlog=file:${sources['the tarball']}'`);
  await shell(`npm pkg set 'dependencies.@opentelemetry/api=${/api@(\S+)/.exec(packages)[1]}'`);
  if (sdk === SDK_3) await shell("npm pkg set 'overrides.@opentelemetry/api=$@opentelemetry/api'");
  expect(await shell(`npm install ${packages.replace(/^\S+/, '')} typescript@6 @types/node@20`)).not.toContain(
    'ERESOLVE',
  );
  const work = `
    const { trace } = await import('@opentelemetry/api');
    const { AgentContextBuilder, allow, InterceptionEmitter, openPipeline } = await import('verdictlog');
    const audit = await openPipeline();
    const contexts = new AgentContextBuilder({ agentId: 'a', framework: 'f', sessionId: 's' });
    await trace.getTracer('app').startActiveSpan('${CANARY}', async (span) => {
      await new InterceptionEmitter({ sink: audit.sink }).register({ intercept: allow }).emit(contexts.input('${CANARY}'));
      span.end();
    });
    await sdk.shutdown();`;
  project.write('tracing.mjs', tracing + work);
  expect(await shell('node tracing.mjs')).toBe('');
  expect(backend.spans).toMatchObject([{ name: 'internal', events: [{ name: 'agent_hooks.interception' }] }]);

  project.write('example.mts', example);
  project.write('tracing.mts', tracing + work);
  project.write(
    'app.cts',
    "import { kafkaExporter } from 'verdictlog/exporters/kafka'; kafkaExporter({ brokers: [], topic: 't' });",
  );
  await shell('node_modules/.bin/tsc --strict --noEmit --module nodenext --target es2023 --types node *.mts app.cts');
});

const { stdout: newest } = spawnSync(process.execPath, [join(ROOT, 'test/servers/frameworks.mjs'), 'newest'], {
  encoding: 'utf8',
});

test('it installs with no flag beside the newest release of each framework, and their examples run', {
  timeout: 400_000,
}, async () => {
  const project = projectIn(scratch(), {});
  const env = { PATH: dirname(installed('node-24')) + delimiter + process.env.PATH };
  const shell = (line) => project.shell(`exec 2>&1\n${line}`, env);
  await shell(`npm init --yes && npm install zod ${newest}`);
  expect(await shell(`npm install ${sources['the tarball']}`)).not.toContain('ERESOLVE');
  for (const name of ['ai', 'langchain', 'mcp', 'openai-agents']) {
    expect(await shell(`cp node_modules/verdictlog/examples/adapters/${name}.mjs . && node ${name}.mjs`)).toBe(
      'pre_tool_call was denied: large_refund\n',
    );
  }
});

test('beside versions that it cannot guard it installs and works, and only their adapters refuse', {
  timeout: 400_000,
}, async () => {
  const project = projectIn(scratch(), {});
  const shell = (line) => project.shell(`exec 2>&1\n${line}`);
  await shell(
    'npm init --yes && npm install --ignore-scripts zod ai@5 langchain@1.6.0 @openai/agents@0.14.0 better-sqlite3@11',
  );
  expect(await shell(`npm install --ignore-scripts ${sources['the tarball']}`)).not.toContain('ERESOLVE');
  const importing = (path) =>
    shell(`node --eval "import('verdictlog${path}').then(() => 'loaded', String).then(console.log)"`);
  expect([await importing(''), await importing('/policies')]).toEqual(['loaded\n', 'loaded\n']);
  expect(await importing('/adapters/ai')).toMatch(
    /^ConfigError: .*cannot guard ai 5.* can guard ai from 6.0.0 up to 7.x/,
  );
  expect(await importing('/adapters/langchain')).toMatch(/^ConfigError: .*langchain 1.6.0.* from 1.6.5 up to 1.x/);
  expect(await importing('/adapters/openai-agents')).toMatch(/^ConfigError: .* can guard @openai\/agents from 0\.\d+/);
});

test("the Dockerfile's install, which runs no scripts, gives an entry point that runs the collector", async () => {
  const cwd = scratch();
  const dockerfile = readFileSync(join(ROOT, 'examples/deploy/Dockerfile'), 'utf8').replaceAll('/opt/verdictlog', cwd);
  const install = /^RUN (.*) \\$/m.exec(dockerfile)[1].replace(/\/tmp(?=\/verdictlog-\*)/, folder);
  const env = { PATH: dirname(installed('node-24')) + delimiter + process.env.PATH };
  await projectIn(cwd, {}).shell(install, env);
  const command = JSON.parse(/^ENTRYPOINT (.*)$/m.exec(dockerfile)[1]);
  const { post, written, stop } = await service({ command, env });
  expect((await post(requestWith(range(600).map((sequence) => record({ sequence }))))).status).toBe(200);
  expect([(await stop()).status, written().length]).toEqual([0, 600]);
});
