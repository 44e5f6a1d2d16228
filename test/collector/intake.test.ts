import { expect, onTestFinished, test } from 'vitest';
import { decodeArrival } from '../../receivers/otlp/arrival.js';
import { PipelineIntake } from '../../src/collector/intake.js';
import { pipelineSchema } from '../../src/pipeline/options.js';
import { Pipeline } from '../../src/pipeline/pipeline.js';
import { Log } from '../../src/support/log.js';
import { recordingLogger } from '../helpers/pipeline.js';
import { newSanitizer, range, record, sequences } from '../helpers/records.js';
import { requestWith } from '../helpers/service.js';

test.each([
  ['no processor', []],
  ['a processor', [(batch) => batch]],
])('with %s, of requests that share an append, only the one whose record is lost hears so', async (_, processors) => {
  const batches = [];
  const exporter = {
    id: 'picky',
    async export({ entries }) {
      batches.push(sequences(entries));
      return entries.flatMap(({ record }, index) => (record.sequence === 3 ? [{ index, reason: 'it is odd' }] : []));
    },
  };
  const [sanitizer, log] = [newSanitizer(), new Log(recordingLogger())];
  const settings = pipelineSchema.parse({ directory: false, processors, exporters: [exporter] });
  const pipeline = await Pipeline.open(settings, { name: 'audit', sanitizer, log });
  onTestFinished(() => pipeline.shutdown({ timeoutMs: 0 }));
  const intake = new PipelineIntake({ name: 'it', sanitizer, pipelines: [pipeline], log });
  const answers = range(3).map((turn) => {
    const body = Buffer.from(JSON.stringify(requestWith(range(2, 2 * turn).map((sequence) => record({ sequence })))));
    const encoded = { signal: 'traces', format: 'json', body };
    return intake.accept({ ...decodeArrival(encoded, () => true), encoded });
  });
  expect(await Promise.all(answers)).toEqual([[], [{ index: 1, reason: expect.stringContaining('it is odd') }], []]);
  expect(batches).toEqual([range(6)]);
});
