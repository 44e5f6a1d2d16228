// The package as a user gets it: installed by npm, in an empty folder outside the checkout.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { blocks, projectIn } from '../helpers/docs.js';
import { ROOT, scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { CANARY } from '../helpers/records.js';
import { installed } from '../servers/installed.mjs';

const folder = mkdtempSync(join(tmpdir(), 'verdictlog-install-'));
const sources = { 'a git URL': `git+file://${join(folder, 'repository')}` };

beforeAll(() => {
  const cwd = join(folder, 'repository');
  cpSync(ROOT, cwd, { recursive: true, filter: (path) => !/[\\/](node_modules|dist|\.git)$/.test(path) });
  const commit = 'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test';
  execFileSync('sh', ['-c', commit], { cwd });
  const packed = execFileSync('npm', ['pack', '--silent', '--pack-destination', folder], { cwd: ROOT });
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
  ['a git URL', 2, SDK_2],
  ['the tarball', 2, SDK_2],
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
  project.write('loaded.cjs', LOADED);
  const loaded = await shell('node loaded.cjs');
  expect(loaded).toMatch(/verdictlog\/dist\/src\/intercept\/emitter/);
  expect(loaded).not.toMatch(
    /node_modules\/(kafkajs|better-sqlite3|commander|yaml|pino|ai|langchain)\/|src\/(cli|adapters|kafka)\//,
  );

  // The override is the one of docs/limits.md.
  const packages = sdk.packages.replace(/\S+/g, '@opentelemetry/$&');
  await shell('rm -r node_modules package-lock.json');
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
