import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { project } from '../helpers/docs.js';
import { ROOT, readLines, scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { CLI, start } from '../helpers/processes.js';
import { range, record } from '../helpers/records.js';
import { address, eventually, post, requestWith } from '../helpers/service.js';

/** Each starts Node so that every write to standard output and standard error fails. */
const BROKEN = {
  'a closed pipe': (args, options) => {
    const running = start(process.execPath, args, options);
    for (const stream of [running.child.stdout, running.child.stderr]) stream.destroy();
    return running;
  },
  'a full volume': (args, options) =>
    start('sh', ['-c', 'exec "$@" >/dev/full 2>/dev/full', 'sh', process.execPath, ...args], options),
};
if (!existsSync('/dev/full')) delete BROKEN['a full volume'];

describe.each(Object.entries(BROKEN))('with its output on %s', (_, startBroken) => {
  test('the collector goes on, also with an exporter that writes there', async () => {
    const [backend, endpoint, { cwd }] = [await otlpServer(), await address(), project()];
    writeFileSync(join(cwd, 'stdout.mjs'), readFileSync(join(ROOT, 'examples/collector/stdout-exporter.mjs')));
    const exporters = { otlp: { endpoint: backend.url }, stdout: { module: './stdout.mjs' } };
    const service = {
      shutdownTimeoutMs: 300,
      pipelines: { a: { receivers: ['otlp'], exporters: ['otlp', 'stdout'] } },
    };
    writeFileSync(join(cwd, 'config.yaml'), JSON.stringify({ receivers: { otlp: { endpoint } }, exporters, service }));
    const { child, ended } = startBroken([CLI, 'run', '--config', 'config.yaml'], { cwd });
    await eventually(async () => expect((await post(endpoint, 'no JSON')).status).toBe(400));
    for (const sequence of range(3)) {
      expect((await post(endpoint, requestWith([record({ sequence })]))).status).toBe(200);
      await eventually(() => expect(backend.spans).toHaveLength(2 * (sequence + 1)));
    }
    child.kill('SIGTERM');
    expect((await ended).status).toBe(0);
  });

  test('an application with an exporter thread goes on, and a logger that rejects changes nothing', async () => {
    const [backend, directory] = [await otlpServer(), scratch()];
    const source = `
      import { setTimeout as sleep } from 'node:timers/promises';
      import { openPipeline } from 'verdictlog';
      import { fileExporter } from 'verdictlog/exporters/file';
      import { otlpExporter } from 'verdictlog/exporters/otlp';
      const reject = () => Promise.reject(new Error('no log'));
      for (const logger of [undefined, undefined, undefined, { info: reject, warn: reject, error: reject }]) {
        const exporters = [otlpExporter({ endpoint: '${backend.url}' }), fileExporter({ path: '${directory}/out' })];
        const audit = await openPipeline({ directory: '${directory}', exporters, logger });
        audit.sink({});
        audit.sink(${JSON.stringify(record({ timestamp: 'soon' }))});
        await sleep(20);
        await audit.shutdown();
      }`;
    expect((await startBroken(['--input-type=module', '--eval', source]).ended).status).toBe(0);
    expect([backend.spans.length, readLines(join(directory, 'out')).length]).toEqual([4, 4]);
  });
});
