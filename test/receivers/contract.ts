import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { PipelineIntake } from '../../src/collector/intake.js';
import { pipelineSchema } from '../../src/pipeline/options.js';
import { Pipeline } from '../../src/pipeline/pipeline.js';
import { Log } from '../../src/support/log.js';
import { scratch } from '../helpers/files.js';
import { collector, recordingLogger } from '../helpers/pipeline.js';
import { CANARY, newSanitizer, range, record, sequences, TRACE } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';

const records = (count, from = 0) => range(count, from).map((sequence) => record({ sequence, trace: TRACE }));

/**
 * What every receiver owes its source and the pipeline. `setUp` gives `{ create, send }` for a new source. `create`
 * makes a receiver of it. `send(records)` hands records to the source as a sender does that tries again until it is
 * acknowledged; it may resolve before the receiver has them.
 */
export function receiverContract(setUp) {
  /** A real intake and pipeline, behind a gate: `open`, `full`, or `silent` for an acknowledgement that never comes. */
  async function receiving() {
    const { create, send } = await setUp();
    const [out, logger, sanitizer] = [collector(), recordingLogger(), newSanitizer()];
    const log = new Log(logger);
    const settings = pipelineSchema.parse({ directory: false, exporters: [out] });
    const pipeline = await Pipeline.open(settings, { name: 'contract', sanitizer, log });
    const intake = new PipelineIntake({ name: 'it', sanitizer, pipelines: [pipeline], log, directory: scratch() });
    const state = { gate: 'open', offers: 0 };
    const accept = intake.accept.bind(intake);
    intake.accept = async (arrival) => {
      state.offers++;
      if (state.gate === 'open') return accept(arrival);
      while (state.gate === 'silent') await sleep(5);
      throw new Error('the spool is full');
    };
    const start = async () => {
      const receiver = create();
      await receiver.start(intake);
      onTestFinished(() => receiver.stop());
      return receiver;
    };
    onTestFinished(() => pipeline.shutdown({ timeoutMs: 0 }));
    const has = (numbers) => eventually(() => expect(sequences(out.entries)).toEqual(numbers), 40_000);
    return { start, send, has, out, state, intake, log: () => logger.lines.join('\n') };
  }

  test('every record arrives once, in order and as it was sent', async () => {
    const { start, send, has, out } = await receiving();
    await start();
    for (const from of [0, 700]) await send(records(700, from));
    await has(range(1400));
    expect(out.entries[3].record).toEqual(records(1, 3)[0]);
  });

  test('a malformed record is counted once, costs no other, and is not quoted', async () => {
    const { start, send, has, intake, log } = await receiving();
    await start();
    await send([...records(1), record({ mode: CANARY }), ...records(1, 1)]);
    await has([0, 1]);
    await eventually(() => expect(intake.counts).toMatchObject({ accepted: 2, refused: 1 }));
    expect([log().includes('mode must be'), log().includes(CANARY)]).toEqual([true, false]);
  });

  test('what a full spool did not take comes again', async () => {
    const { start, send, has, state } = await receiving();
    await start();
    state.gate = 'full';
    const sending = send(records(3));
    await eventually(() => expect(state.offers).toBeGreaterThan(1), 40_000);
    state.gate = 'open';
    await sending;
    await has(range(3));
  });

  test('after a stop, what was acknowledged does not come again, and what was not does', async () => {
    const { start, send, has, state } = await receiving();
    const first = await start();
    await send(records(3));
    await has(range(3));
    Object.assign(state, { gate: 'silent', offers: 0 });
    const sending = send(records(3, 3));
    await eventually(() => expect(state.offers).toBeGreaterThan(0), 40_000);
    const stopping = first.stop();
    state.gate = 'full';
    await stopping;
    state.gate = 'open';
    await start();
    await sending;
    await has(range(6));
  });

  test('a stopped receiver offers nothing, and stopping twice is safe', async () => {
    const { start, send, has, state } = await receiving();
    const receiver = await start();
    await receiver.stop();
    await receiver.stop();
    const sending = send(records(1));
    await sleep(300);
    expect(state.offers).toBe(0);
    await start();
    await sending;
    await has([0]);
  });
}
