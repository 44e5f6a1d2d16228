import { cpSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { collector, open, spoolFiles } from '../helpers/pipeline.js';
import { start } from '../helpers/processes.js';
import { range, record } from '../helpers/records.js';

/** A directory with so many spools, each of one record for these exporters. */
async function withOrphans(count, ids) {
  const { audit, directory } = await open({ exporters: ids.map((id) => collector(id, { down: true })) });
  audit.sink(record());
  await audit.shutdown({ timeoutMs: 0 });
  const parent = join(directory, 'spool/records');
  const [name] = readdirSync(parent);
  for (const number of range(count))
    cpSync(join(parent, name), join(parent, name.replace(/^\d+/, String(1e12 + number))), { recursive: true });
  rmSync(join(parent, name), { recursive: true });
  return directory;
}

test('1,100 orphans are delivered in order with 256 descriptors, while the event loop keeps turning', async () => {
  const directory = await withOrphans(1100, ['up', 'late']);
  const source = `
    import { openSync, closeSync } from 'node:fs';
    import { openPipeline } from 'verdictlog';
    const spools = { up: [], late: [] };
    const exporterFor = (id) => ({ id, async export(_, { position }) {
      if (id === 'late' && spools.up.length < 1100) throw new Error('down');
      spools[id].push(position.spool);
    } });
    // Counts, without a clock, the most orphans that were found or delivered between two turns of the event loop.
    let [audit, seen, mostInATurn, isDone] = [undefined, 0, 0, false];
    const turn = () => {
      closeSync(openSync(process.execPath));
      const { backlog = 0, delivered = 0 } = audit?.stats().exporters.up ?? {};
      if (audit && seen > 0) mostInATurn = Math.max(mostInATurn, backlog + 2 * delivered - seen);
      seen = backlog + 2 * delivered;
      if (!isDone) setImmediate(turn);
    };
    turn();
    audit = await openPipeline({ directory: ${JSON.stringify(directory)}, exporters: ['up', 'late'].map(exporterFor) });
    await audit.shutdown({ timeoutMs: 50_000 });
    isDone = true;
    console.log(JSON.stringify({ spools, mostInATurn }));`;
  const limited = ['-c', 'ulimit -n 256 && exec "$@"', 'sh', process.execPath, '--input-type=module', '--eval', source];
  const { status, stdout, stderr } = await start('sh', limited).ended;
  expect(status, stderr).toBe(0);
  const { spools, mostInATurn } = JSON.parse(stdout);
  const inOrder = range(1100, 1e12);
  expect([spools.up, spools.late].map((names) => names.map((name) => Number.parseInt(name, 10)))).toEqual([
    inOrder,
    inOrder,
  ]);
  expect([mostInATurn < 100, spoolFiles(directory)]).toEqual([true, []]);
});

test('two live pipelines share the orphans, and deliver each once', async () => {
  const directory = await withOrphans(60, ['out']);
  const outs = [collector('out'), collector('out')];
  const opened = await Promise.all(outs.map((out) => open({ directory, exporters: [out] })));
  await Promise.all(opened.map(({ audit }) => audit.shutdown()));
  const delivered = outs.flatMap(({ positions }) => positions.map(({ spool }) => spool));
  expect([delivered.length, new Set(delivered).size]).toEqual([60, 60]);
});
