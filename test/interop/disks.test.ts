// Real volumes that are full, and real fsyncs that are slow. Mounting needs root.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { session, site, told } from '../helpers/archive.js';
import { readLines, scratch, toLines } from '../helpers/files.js';
import { entriesOn, otlpServer } from '../helpers/otlp.js';
import { load } from '../helpers/otlp-load.js';
import { collector, open } from '../helpers/pipeline.js';
import { cli, start } from '../helpers/processes.js';
import { plainRecord, range, record, sequences } from '../helpers/records.js';
import { address, eventually, requestWith, service } from '../helpers/service.js';
import { installed } from '../servers/installed.mjs';

function smallVolume() {
  const folder = mkdtempSync(join(tmpdir(), 'verdictlog-volume-'));
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'tmpfs', folder]);
  onTestFinished(() => {
    execFileSync('umount', ['--lazy', folder]);
    rmdirSync(folder);
  });
  return folder;
}

/** Emits during an outage until the volume is full to its last block. Gives how many records the spool took. */
async function fill(audit, directory) {
  let count = 0;
  while (audit.stats().waiting === 0) audit.sink(record({ sequence: count++ }));
  expect(() => writeFileSync(join(directory, 'rest'), Buffer.alloc(2 ** 20))).toThrow('ENOSPC');
  return count - 1;
}

async function leftFull(id) {
  const directory = smallVolume();
  const { audit } = await open({ directory, exporters: [collector(id, { down: true })] });
  const count = await fill(audit, directory);
  await audit.shutdown({ timeoutMs: 0 });
  expect(count).toBeGreaterThan(10_000);
  return { directory, count };
}

test('retain frees a volume that an archive has filled, and a hold can be placed there first', async () => {
  const directory = smallVolume();
  const { store, run } = site({ directory, segmentBytes: 50_000 });
  await store([session('held', 400), ...range(12).map((turn) => session(`s-${turn}`, 2000)), session('open', 1)]);
  const fillUp = (name) => expect(() => writeFileSync(join(directory, name), Buffer.alloc(2 ** 23))).toThrow('ENOSPC');
  fillUp('rest');
  expect(told(await run(`hold ${directory} --session held --key key`))).toMatch(/^0 Placed/);
  fillUp('more');
  expect(told(await run(`retain ${directory} --older-than 0s --yes --key key`))).toMatch(/^0 Kept.*Deleted/s);
  await store([session('later', 100)]);
  expect(told(await run(`verify ${directory} --key key.pub --checkpoints published`))).toMatch(/^0 .*Entries: 2500\./s);
});

describe('after an outage has filled the volume', () => {
  test('the same process drains it and goes on', async () => {
    const [directory, out] = [smallVolume(), collector('out', { down: true })];
    const { audit } = await open({ directory, exporters: [out] });
    const count = await fill(audit, directory);
    out.down = false;
    await audit.flush();
    await audit.sink(record({ sequence: count + 1 }));
    await audit.flush();
    expect(sequences(out.entries)).toEqual(range(count + 2));
  });

  test('a spool that was delivered whole makes room, when something else has filled the rest', async () => {
    const [directory, out] = [smallVolume(), collector('out')];
    const { audit } = await open({ directory, exporters: [out] });
    for (const sequence of range(500)) audit.sink(record({ sequence }));
    await audit.flush();
    expect(() => writeFileSync(join(directory, 'rest'), Buffer.alloc(2 ** 24))).toThrow('ENOSPC');
    for (const sequence of range(100, 500)) audit.sink(record({ sequence }));
    await eventually(() => expect(sequences(out.entries)).toEqual(range(600)));
  });

  test('openPipeline starts, also with no identity key yet, and saves the key that it has used', async () => {
    const { directory, count } = await leftFull('out');
    const keyFile = join(directory, 'keys/identity.key');
    rmSync(keyFile);
    expect(() => writeFileSync(join(directory, 'more'), Buffer.alloc(2 ** 20))).toThrow('ENOSPC');
    const out = collector('out', { takesSpans: true, takesNotices: true });
    const { audit } = await open({ directory, exporters: [out] });
    audit.sink(plainRecord({ sequence: count }));
    await eventually(() => expect([sequences(out.entries), existsSync(keyFile)]).toEqual([range(count + 1), true]));
    const next = collector('next');
    const restarted = await open({ directory, exporters: [next] });
    restarted.audit.sink(plainRecord({ sequence: count }));
    await restarted.audit.flush();
    expect(next.entries[0].id).toBe(out.entries.at(-1).id);
  });

  test('run starts, delivers, and takes records again', async () => {
    const [{ directory, count }, backend, path] = [
      await leftFull('otlp'),
      await otlpServer(),
      join(scratch(), 'in.jsonl'),
    ];
    const endpoint = { otlp: { endpoint: backend.url } };
    writeFileSync(path, toLines([record({ sequence: count })]));
    const following = await service({ receivers: { file: { path } }, exporters: endpoint, settings: { directory } });
    await eventually(() => expect(sequences(entriesOn(backend.spans))).toEqual(range(count + 1)), 60_000);
    await following.stop();
    const { post } = await service({ exporters: endpoint, settings: { directory } });
    expect((await post(requestWith([record()]))).status).toBe(200);
  });

  test('a collector sends both protocols back, and then delivers all that it acknowledged', async () => {
    const backend = await otlpServer();
    backend.answer = () => ({ status: 503 });
    const settings = { directory: smallVolume(), threads: 1 };
    const running = await service({ exporters: { otlp: { endpoint: backend.url } }, settings });
    const stopLoad = load(running);
    await eventually(async () => expect(await running.metric('deferred_total')).toBeGreaterThan(100), 60_000);
    expect(running.log()).toContain('"code":"disk_full"');
    const acknowledged = await stopLoad();
    backend.answer = () => undefined;
    await eventually(async () => expect(await running.metric('backlog')).toBe(0), 60_000);
    const delivered = new Set(sequences(entriesOn(backend.spans)));
    expect(acknowledged.length).toBeGreaterThan(1000);
    expect(acknowledged.filter((sequence) => !delivered.has(sequence))).toEqual([]);
  });

  test('a pipeline that cannot append gives another pipeline no stream of duplicates', async () => {
    const [directory, path] = [smallVolume(), join(scratch(), 'in.jsonl')];
    writeFileSync(path, toLines(range(100_000).map((sequence) => record({ sequence }))));
    const pipelines = {
      a: { receivers: ['file'], exporters: ['file'] },
      b: { receivers: ['file'], exporters: ['otlp'] },
    };
    const exporters = { file: { path: 'out.jsonl' }, otlp: { endpoint: `http://${await address()}` } };
    const { metric, written } = await service({
      receivers: { file: { path } },
      exporters,
      settings: { directory, pipelines },
    });
    await eventually(async () => expect(await metric('deferred_total')).toBeGreaterThan(30), 60_000);
    const numbers = sequences(written());
    // A batch has about 560 records. One is repeated each time that the volume fills up again, which depends on timing.
    // One for each retry would make 30 batches.
    expect(numbers.length - new Set(numbers).size).toBeLessThan(12 * 560);
  });

  test('ship starts, and delivers the backlog and then its input', async () => {
    const [{ directory, count }, cwd] = [await leftFull('file'), scratch()];
    const config = {
      exporters: { file: { path: 'out' } },
      service: { directory, pipelines: { a: { exporters: ['file'] } } },
    };
    writeFileSync(join(cwd, 'config.yaml'), JSON.stringify(config));
    const { status } = await cli(['ship', '-', '--config', 'config.yaml'], {
      cwd,
      input: toLines([record({ sequence: count })]),
    });
    expect([status, sequences(readLines(join(cwd, 'out')))]).toEqual([0, range(count + 1)]);
  });
});

test("with every fsync slow, none runs on the application's thread, and its policies still get a thread for files", async () => {
  const cwd = scratch();
  const source = `
    import { readFile } from 'node:fs/promises';
    import { setTimeout as sleep } from 'node:timers/promises';
    import { AgentContextBuilder, allow, InterceptionEmitter, openPipeline } from 'verdictlog';
    import { archiveExporter } from 'verdictlog/exporters/archive';
    import { fileExporter } from 'verdictlog/exporters/file';
    const refusing = { id: 'refusing', export: async () => [{ index: 0, reason: 'no' }] };
    const failOnce = (batch) => { if (batch.entries[0]?.record.sequence === 3) throw new Error('no'); return batch; };
    const audit = await openPipeline({ directory: '${cwd}/state', processors: [failOnce], spool: { maxBytes: 80_000 }, exporters: [
      fileExporter({ path: '${cwd}/new/out', notices: true, rotation: { maxBytes: 1000 } }),
      archiveExporter({ directory: '${cwd}/archive', publish: { directory: '${cwd}/published' } }),
      refusing,
    ] });
    const emitter = new InterceptionEmitter({ sink: audit.sink, timeoutMs: 700 });
    emitter.register({ intercept: () => readFile('package.json').then(allow) });
    const contexts = new AgentContextBuilder({ agentId: 'a', framework: 'f', sessionId: 's' });
    for (let count = 0; count < 60; count++) await sleep(100, await emitter.emit(contexts.input('hello')));
    console.log(process.pid, (await audit.shutdown({ timeoutMs: 100_000 })).remaining);`;
  const tracing = [
    '-f',
    '--seccomp-bpf',
    '-o',
    join(cwd, 'calls'),
    '-e',
    'trace=fsync,fdatasync',
    '-e',
    'inject=fsync,fdatasync:delay_enter=1s',
  ];
  const { status, stdout, stderr } = await start(installed('strace'), [
    ...tracing,
    process.execPath,
    '--input-type=module',
    '--eval',
    source,
  ]).ended;
  const [pid, remaining] = stdout.trim().split(' ');
  expect([status, remaining], stderr).toEqual([0, '0']);
  const threads = readFileSync(join(cwd, 'calls'), 'utf8').match(/^\d+(?= +f(data)?sync\()/gm);
  expect([threads.length > 30, threads.includes(pid)]).toEqual([true, false]);
});
