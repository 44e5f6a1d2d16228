import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { site } from '../helpers/archive.js';
import { filesIn } from '../helpers/files.js';
import { startScript } from '../helpers/processes.js';
import { range, sequences } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';

/** Kills a script that appends and seals without pause, again and again. Gives how many records each run flushed. */
async function killRepeatedly({ at, verify }, options, turns) {
  const flushed = [];
  for (const [turn, pause] of fc.sample(fc.noBias(fc.nat(60)), turns).entries()) {
    const config = { directory: at('archive'), key: at('key'), segmentBytes: 9000, minimumRetention: '0s', ...options };
    const { child, output, ended } = startScript(`
      import { archiveExporter } from 'verdictlog/exporters/archive';
      const audit = await openPipeline({ directory: ${JSON.stringify(at('state'))}, exporters: [archiveExporter(${JSON.stringify(config)})] });
      for (const emit = agent(audit, 's-${turn}'); ; await audit.flush(), console.log()) await emit();`);
    await eventually(() => expect(output.stdout).not.toBe(''));
    await sleep(pause);
    child.kill('SIGKILL');
    flushed.push((await ended).stdout.length);
    expect(output.stderr).not.toMatch(/cannot|failed/);
    expect((await verify()).faults.first).toEqual([]);
  }
  return flushed;
}

test('after SIGKILL during appends and seals it verifies, and has each record exactly once', async () => {
  const made = site();
  const flushed = await killRepeatedly(made, {}, 15);
  const stored = await made.stored(' --duplicates');
  for (const [turn, count] of flushed.entries()) {
    const numbers = sequences(stored.filter((entry) => entry.record.session_id === `s-${turn}`));
    expect(numbers).toEqual(range(Math.max(count, numbers.length)));
  }
  expect((await made.verify()).segments).toBeGreaterThan(3);
});

test('after SIGKILL during deletions it verifies, and the next change removes what has a receipt', async () => {
  const made = site();
  await killRepeatedly(made, { segmentBytes: 1, retention: '0s', intervalMs: 1 }, 12);
  expect((await made.load()).state.deleted[''][0][1]).toBeGreaterThan(12);
  await made.run('retain archive --yes --key key');
  expect(filesIn(made.at('archive/segments'))).toEqual([]);
});
