// A later release, built here from this one's source, has one more field in its schemas. It must open all that this one stores.
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { kafkaExporter } from '../../exporters/kafka/index.js';
import { send } from '../exporters/contract.js';
import { site } from '../helpers/archive.js';
import { fixture, jsonLines, ROOT, scratch } from '../helpers/files.js';
import { collector, open } from '../helpers/pipeline.js';
import { start } from '../helpers/processes.js';
import { entries, range, record, sequences } from '../helpers/records.js';
import { useKafka } from './helpers.js';

const kafka = useKafka();

function buildLaterRelease() {
  const cwd = scratch();
  for (const name of [
    'src',
    'receivers',
    'processors',
    'exporters',
    'schemas',
    'scripts',
    'package.json',
    'tsconfig.json',
  ])
    cpSync(join(ROOT, name), join(cwd, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  const path = join(cwd, 'schemas/entry.avsc');
  const schema = JSON.parse(readFileSync(path, 'utf8'));
  // In the middle of the record, where it moves every byte after it.
  schema.fields[2].type.fields.splice(2, 0, { name: 'added', type: ['null', 'string'], default: null });
  writeFileSync(path, JSON.stringify(schema));
  execFileSync('npm', ['run', '--silent', 'build'], { cwd });
  return join(cwd, 'dist/src/cli/main.js');
}

test('with a field added to the schema, spools, archives, bundles and messages still open', async () => {
  const { cwd, at, store, run } = site({ segmentBytes: 1e9 });
  const topic = await kafka.createTopic({ numPartitions: 1 });
  const producer = kafkaExporter({ brokers: kafka.brokers, topic });
  await send(producer, entries(2)).finally(() => producer.close());
  await store([entries(2)]);
  await run('prove archive --session s-1 --out before.json');
  const { audit } = await open({
    directory: at('state'),
    exporters: ['archive', 'kafka'].map((id) => collector(id, { down: true })),
  });
  for (const sequence of [2, 3]) audit.sink(record({ sequence }));
  await audit.shutdown({ timeoutMs: 0 });

  const main = buildLaterRelease();
  const later = async (line, where = cwd) => {
    const { status, stdout, stderr } = await start(process.execPath, [main, ...line.split(' ')], { cwd: where }).ended;
    expect(status, stdout + stderr).toBe(0);
    return stdout;
  };
  const exporters = { archive: { directory: 'archive', key: 'key' }, kafka: { brokers: kafka.brokers, topic } };
  const service = { directory: 'state', pipelines: { a: { exporters: ['archive', 'kafka'] } } };
  writeFileSync(at('config.yaml'), JSON.stringify({ exporters, service }));
  await later('ship - --config config.yaml');
  for (const source of ['archive', `kafka://${kafka.brokers[0]}/${topic}`])
    expect(jsonLines(await later(`query ${source} --format jsonl`)).map((entry) => entry.record)).toEqual(
      range(4).map((sequence) => record({ sequence })),
    );
  expect(await later('verify archive --key key.pub --checkpoints published')).toContain('Entries: 4. Segments: 2.');
  await later('prove archive --session s-1 --out after.json');
  for (const bundle of ['before.json', 'after.json'])
    expect(await later(`verify ${bundle} --key key.pub`)).toContain(' s-1 ');
  expect(await later('verify archive --key key.pub', fixture('archive-1'))).toContain('Entries: 6.');

  // This release reads the later archive too, without the field. It does not take the later bundle's schema on trust.
  expect(sequences(jsonLines((await run('query archive --format jsonl')).stdout))).toEqual(range(4));
  expect((await run('verify after.json --key key.pub')).stderr).toContain('a schema that this release does not know');
});
