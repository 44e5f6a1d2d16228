/** Requests that come in one turn of the event loop must not cost each other anything. */
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { decodeArrival } from '../../receivers/otlp/arrival.js';
import { PipelineIntake } from '../../src/collector/intake.js';
import { pipelineSchema } from '../../src/pipeline/options.js';
import { Pipeline } from '../../src/pipeline/pipeline.js';
import { Log } from '../../src/support/log.js';
import { allText, scratch } from '../helpers/files.js';
import { collector, recordingLogger } from '../helpers/pipeline.js';
import { newSanitizer, record } from '../helpers/records.js';
import { attribute, requestOf, spanWith } from '../helpers/service.js';

async function openIntake(options) {
  const [sanitizer, log] = [newSanitizer(), new Log(recordingLogger())];
  const pipeline = await Pipeline.open(pipelineSchema.parse(options), { name: 'audit', sanitizer, log });
  onTestFinished(() => pipeline.shutdown({ timeoutMs: 0 }));
  return { pipeline, intake: new PipelineIntake({ name: 'it', sanitizer, pipelines: [pipeline], log }) };
}

/** Each tenant has the same record, and so the same id. */
function arrivalOf(tenant) {
  const attributes = [attribute('gen_ai.tool.name', tenant)];
  const body = Buffer.from(JSON.stringify(requestOf([spanWith(record(), { attributes })])));
  const encoded = { signal: 'traces', format: 'json', body };
  return { ...decodeArrival(encoded, () => true), encoded, boundFacts: { tenant } };
}

function failingForGlobex(batch) {
  if (JSON.stringify(batch).includes('globex')) throw new Error('broken');
  return batch;
}

test('only the sender whose record is lost hears so', async () => {
  const picky = {
    id: 'picky',
    export: async ({ entries }) =>
      entries.flatMap(({ facts }, index) => (facts.tenant === 'globex' ? [{ index, reason: 'it is odd' }] : [])),
  };
  const { intake } = await openIntake({ directory: false, exporters: [picky] });
  const answers = await Promise.all(['acme', 'globex'].map((tenant) => intake.accept(arrivalOf(tenant))));
  expect(answers).toEqual([[], [{ index: 0, reason: expect.stringContaining('it is odd') }]]);
});

test("a processor that fails on one sender's items holds back no other's", async () => {
  const [directory, out] = [scratch(), collector('out', { takesSpans: true })];
  const { intake, pipeline } = await openIntake({ directory, processors: [failingForGlobex], exporters: [out] });
  await Promise.all(['acme', 'globex'].map((tenant) => intake.accept(arrivalOf(tenant))));
  await pipeline.flush();
  expect([out.entries.map(({ facts }) => facts.tenant), out.spans.length]).toEqual([['acme'], 1]);
  expect(allText(join(directory, 'set-aside')).match(/"tenant":"\w+"/g)).toEqual(['"tenant":"globex"']);
});

test('of two entries with one id in one batch, the one on which a processor fails is set aside', async () => {
  const directory = scratch();
  const { intake } = await openIntake({ directory, processors: [failingForGlobex], exporters: [collector()] });
  await intake.accept({ records: ['acme', 'globex'].map((tenant) => ({ record: record(), facts: { tenant } })) });
  expect(allText(join(directory, 'set-aside'))).toContain('"tenant":"globex"');
});
