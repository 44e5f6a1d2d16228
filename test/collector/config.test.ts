import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { BUILT_IN } from '../../src/cli/components.js';
import { blocks } from '../helpers/docs.js';
import { ROOT, scratch } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { CANARY } from '../helpers/records.js';
import { configSchema } from './config-schema.js';

function validate({ receivers = { otlp: null }, processors, exporters = { file: { path: 'out.jsonl' } }, pipeline }) {
  const cwd = scratch();
  const audit = { receivers: Object.keys(receivers), exporters: Object.keys(exporters), ...pipeline };
  writeFileSync(
    join(cwd, 'c.yaml'),
    JSON.stringify({ receivers, processors, exporters, service: { pipelines: { audit } } }),
  );
  return cli(['validate', '--config', 'c.yaml'], { cwd });
}

test.each([
  ['auth: none', { receivers: { otlp: { endpoint: '0.0.0.0:4318' } } }],
  ['receivers.otlp', { receivers: { otlp: { auth: { tokens: CANARY } } } }],
  ['auth: none', { receivers: { otlp: { protocols: { grpc: { endpoint: '0.0.0.0:4317' } } } } }],
  ['not both', { receivers: { otlp: { endpoint: '127.0.0.1:1', protocols: { grpc: null } } } }],
  ['needs tls.clientCaFile', { receivers: { otlp: { auth: { senders: { a: { certificate: 'a' } } } } } }],
  ['receivers.otlp listens on 127.0.0.1:4317', { receivers: { otlp: null, 'otlp/b': { endpoint: 'localhost:4317' } } }],
  ['a port of its own', { receivers: { otlp: { protocols: { grpc: { endpoint: '127.0.0.1:4318' }, http: null } } } }],
  ['unknown type "grpc"', { receivers: { grpc: null } }],
  ['cannot load', { exporters: { mine: { module: './missing.mjs' } } }],
  ['"filter" is not declared', { pipeline: { processors: ['filter'] } }],
  ['writes what the receiver', { receivers: { file: { path: './out.jsonl' } } }],
  ['writes what the receiver', { exporters: { otlp: { endpoint: 'http://localhost:4318' } } }],
  ['processors.pseudonymise: the key must be', { processors: { pseudonymise: { key: `${CANARY} ${CANARY}` } } }],
  ['write a reference as', { receivers: { otlp: { auth: { tokens: [`\${${CANARY}}`] } } } }],
  ['a colon and a space', { receivers: { otlp: { tls: { [`passphrase:${CANARY}`]: null } } } }],
])('validate says %s', async (cause, config) => {
  const { status, stderr } = await validate(config);
  expect([status, stderr, stderr.includes(CANARY)]).toEqual([2, expect.stringContaining(cause), false]);
});

test.each([
  ['# nothing yet\n', 'is empty'],
  ['# old line ends\rreceivers:\r  grpc:\r', 'unknown type "grpc"'],
])('validate reads %j and says %s', async (text, cause) => {
  const path = join(scratch(), 'c.yaml');
  writeFileSync(path, text);
  expect((await cli(['validate', '--config', path])).stderr).toContain(cause);
});

test('validate names each file that cannot be read, which may yet be mounted, and passes', async () => {
  const kafka = {
    brokers: ['127.0.0.1:1'],
    topic: 't',
    tls: { caFile: 'ca.pme' },
    sasl: { mechanism: 'oauthbearer', tokenFile: 'c.yaml' },
  };
  expect(await validate({ exporters: { kafka } })).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/^verdictlog: exporters.kafka.tls.caFile cannot be read here \(ENOENT\)\n$/),
  });
});

test.each(['none', { tokens: ['t'] }])('another address is valid with auth %j', async (auth) => {
  expect((await validate({ receivers: { otlp: { endpoint: '0.0.0.0:4318', auth } } })).status).toBe(0);
});

test('the published JSON Schema is current (`npx vitest -u` writes it), and judges as validate does', async () => {
  const schema = await configSchema(BUILT_IN);
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot(join(ROOT, 'schemas/config.schema.json'));
  const isValid = new Ajv({ strict: false, validateFormats: false }).compile(schema);
  const configs = [
    readFileSync(join(ROOT, 'examples/collector/verdictlog.yaml'), 'utf8'),
    blocks('docs/commands.md', 'The config', 'yaml')[0],
    blocks('docs/collector.md', 'Your own components', 'yaml')[0],
    'receivers: { otlp: { maxBodyBytes: lots } }',
    'exporters: { kafka: { topik: a } }',
  ];
  expect(configs.map((text) => isValid(parse(text)))).toEqual([true, true, true, false, false]);
});

test.each([
  ['service.telemetry listens on 0.0.0.0:4318', { telemetry: { endpoint: '0.0.0.0:4318' } }],
  ['as "own" in the pipeline "a" does', {}],
])('validate says %s', async (cause, settings) => {
  const cwd = scratch();
  const pipeline = { receivers: ['otlp'], exporters: ['own'] };
  const service = { pipelines: { a: pipeline, b: pipeline }, ...settings };
  const config = { receivers: { otlp: null }, exporters: { own: { module: './own.mjs' } }, service };
  const schema = '{ safeParse: (data) => ({ success: true, data }) }';
  const factory = `{ type: 'own', schema: ${schema}, writesAlone: () => ['the table'], create: (_, id) => ({ id, export() {} }) }`;
  writeFileSync(join(cwd, 'own.mjs'), `export default ${factory};`);
  writeFileSync(join(cwd, 'c.yaml'), JSON.stringify(config));
  const { status, stderr } = await cli(['validate', '--config', 'c.yaml'], { cwd });
  expect([status, stderr]).toEqual([2, expect.stringContaining(cause)]);
});
