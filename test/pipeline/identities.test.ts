import { createHmac, hash } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace';
import canonicalize from 'canonicalize';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { otlpExporter } from '../../exporters/otlp/index.js';
import { pseudonymise } from '../../processors/pseudonymise/index.js';
import { ecsEntry } from '../../src/formats/siem/ecs.js';
import { ocsfEntry } from '../../src/formats/siem/ocsf.js';
import { allow, contextIdentity, hmacSha256, payloadFree, spanEventSink } from '../../src/index.js';
import { SequenceWatch } from '../../src/pipeline/watch/sequence-watch.js';
import { IdentityKey } from '../../src/record/identity-key.js';
import { site } from '../helpers/archive.js';
import { emitterWith, toolCall } from '../helpers/emitter.js';
import { allText, jsonLines, readLines, scratch, toLines } from '../helpers/files.js';
import { collector, open } from '../helpers/pipeline.js';
import { cli } from '../helpers/processes.js';
import { entryOf, newSanitizer, plainRecord, range, record, wildRecords } from '../helpers/records.js';
import { eventually, requestWith, service } from '../helpers/service.js';
import { tracing } from '../helpers/tracing.js';

const SECRET = 'k'.repeat(32);
const keying = (secret = SECRET, options = {}) => newSanitizer(options, new IdentityKey(secret));
const keyed = (identity, secret = SECRET) => `keyed:${createHmac('sha256', secret).update(identity).digest('hex')}`;
const handWritten = () => ({ ...toolCall(), timestamp: '2027-01-02T09:14:03.120Z' });

describe('identities with neither a salt nor a key', () => {
  test('are keyed before the id is made; equal ones stay equal, and a second key changes nothing', () => {
    fc.assert(
      fc.property(wildRecords, (given) => {
        const [kept, entry] = [entryOf(given).record, keying().received(given)];
        for (const member of ['input_identity', 'enforced_identity'])
          expect(entry.record[member]).toBe(kept[member] && keyed(kept[member]));
        if (kept.input_identity) expect(entry.record.identity_provider).toMatch(/^keyed-[0-9a-f]{8}(-[a-z][\w-]*)?$/);
        expect(entry.id).toBe(hash('sha256', canonicalize(entry.record)).slice(0, 32));
        expect(keying('other'.repeat(8)).received(entry)).toEqual({ ...entry, received_at: expect.any(String) });
      }),
    );
  });

  test('leave no id that was made from them, since that would confirm a guess too', () => {
    const earlier = entryOf(plainRecord({ verdict: { decision: 'deny', message: 'no' } }));
    for (const messages of ['truncate', 'drop'])
      expect(JSON.stringify(keying(SECRET, { messages }).received(earlier))).not.toContain(earlier.id);
  });

  test('are on no span and in no file: by the sink, by spanEventSink, or through payloadFree', async () => {
    const wrapped = new InMemorySpanExporter();
    const { audit, directory } = await open({ exporters: [collector('down', { down: true, takesSpans: true })] });
    const app = tracing({
      processors: [audit.spanProcessor, new SimpleSpanProcessor({ exporter: payloadFree(wrapped) })],
    });
    const given = plainRecord();
    app.inSpan('ours', {}, () => [audit.sink(given), spanEventSink(given)]);
    app.inSpan('theirs', {}, (span) =>
      span.addEvent('agent_hooks.interception', { 'agent_hooks.record': JSON.stringify(given) }),
    );
    await audit.shutdown({ timeoutMs: 0 });
    const events = [app.finished()[0], ...wrapped.getFinishedSpans()].flatMap((span) => span.events);
    expect(events).toHaveLength(5);
    for (const text of [...events.map((event) => JSON.stringify(event)), allText(directory)])
      expect([text.includes('keyed:'), text.includes('sha256:aa')]).toEqual([true, false]);
  });

  test("include those of a host's own provider, and of a timestamp that is only padded with zeros", async () => {
    const out = collector();
    const { audit } = await open({ exporters: [out], identities: { key: SECRET } });
    const identityProvider = { name: 'mine', fn: () => 'short' };
    await emitterWith([allow], { sink: audit.sink, identityProvider }).emit(toolCall());
    const padded = { ...toolCall(), timestamp: `2027-01-02T09:14:03.120${'0'.repeat(24)}Z` };
    await emitterWith([allow], { sink: audit.sink }).emit(padded);
    await audit.flush();
    expect(out.entries.map(({ record }) => record.input_identity)).toEqual([
      keyed('short'),
      keyed(contextIdentity(padded)),
    ]);
  });

  test('are found again by someone who has the context and the key', async () => {
    const { audit, directory } = await open();
    await emitterWith([allow], { sink: audit.sink }).emit(handWritten());
    await audit.shutdown();
    const run = (line, input) => cli(line.split(' '), { cwd: directory, input });
    const identity = (
      await run('identify - --identity-key keys/identity.key', JSON.stringify(handWritten()))
    ).stdout.trim();
    const raw = contextIdentity(handWritten());
    for (const filter of [identity, `${raw} --identity-key keys/identity.key`])
      expect(jsonLines((await run(`query entries.jsonl --format jsonl --identity ${filter}`)).stdout)).toHaveLength(1);
    expect((await run(`query entries.jsonl --identity ${raw}`)).stderr).toContain('--identity-key');
  });
});

test('salted and keyed identities pass unchanged: through a wrapper, over OTLP, and through a file', async () => {
  const front = await service();
  const back = await service({ receivers: { file: { path: join(front.cwd, 'out.jsonl'), pollMs: 10 } } });
  const { audit } = await open({ exporters: [otlpExporter({ endpoint: `http://${front.endpoint}` })] });
  const sink = (given) => audit.sink(given);
  const emitted = [
    await emitterWith([allow], { sink }).emit(toolCall()),
    await emitterWith([allow], { sink, identityProvider: hmacSha256({ keyId: 'a', key: SECRET }) }).emit(handWritten()),
  ].map((outcome) => outcome.record);
  await audit.flush();
  await eventually(() => expect(back.written().map((entry) => entry.record)).toEqual(emitted));
  expect(back.written().map(({ id }) => id)).toEqual(emitted.map((given) => entryOf(given).id));
});

describe('the key', () => {
  async function identityUnder(options) {
    const out = collector();
    const { audit, log } = await open({ exporters: [out], ...options });
    const logBefore = log();
    audit.sink(plainRecord());
    await audit.shutdown();
    return { identity: out.entries[0].record.input_identity, logBefore, log: log() };
  }

  test('is made once in the directory, for its owner alone, also by pipelines that start together', async () => {
    const directory = scratch();
    const results = await Promise.all(range(4).map(() => identityUnder({ directory })));
    results.push(await identityUnder({ directory }));
    const path = join(directory, 'keys/identity.key');
    const expected = { identity: keyed('sha256:aa', readFileSync(path, 'utf8').trim()), log: '' };
    expect([results, statSync(path).mode & 0o077]).toMatchObject([results.map(() => expected), 0]);
  });

  test('with no directory lasts as long as the process, which is logged when it is first needed', async () => {
    const [first, second] = [await identityUnder({ directory: false }), await identityUnder({ directory: false })];
    expect(first).toEqual({
      identity: second.identity,
      logBefore: '',
      log: expect.stringContaining('as long as this process'),
    });
    expect(first.identity).toMatch(/^keyed:/);
  });

  test('may be a file as an editor saves it, and is refused by name if it is too short', async () => {
    const keyFile = join(scratch(), 'key');
    writeFileSync(keyFile, `\ufeff${SECRET}\r\n`);
    expect((await identityUnder({ identities: { keyFile } })).identity).toBe(keyed('sha256:aa'));
    await expect(open({ identities: { key: 'short' } })).rejects.toThrow(/identities: the key must be .* 32/);
  });

  test.each(['run', 'validate', 'ship -'])('is demanded by %s when there is no directory', async (command) => {
    const cwd = scratch();
    const pipelines = { a: { receivers: ['file'], exporters: ['file'] } };
    const config = { receivers: { file: { path: 'in' } }, exporters: { file: { path: 'out' } } };
    writeFileSync(join(cwd, 'config.yaml'), JSON.stringify({ ...config, service: { directory: false, pipelines } }));
    expect(await cli([...command.split(' '), '--config', 'config.yaml'], { cwd })).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/service\.identities: .*keyFile.*identities: keep/),
    });
  });
});

describe('two entries under one number', () => {
  const [a, b] = [keying(), keying('other'.repeat(8))];
  const first = plainRecord();
  const denied = plainRecord({ verdict: { decision: 'deny' } });
  const CASES = [
    ['one record under two keys', [a.received(first), b.received(first)], 0],
    ['one record, keyed and kept', [a.received(first), entryOf(first)], 0],
    ['two verdicts under two keys', [a.received(first), b.received(denied)], 1],
    ['two providers under one key', [a.received(first), a.received({ ...first, identity_provider: 'other' })], 1],
    ['two providers under two keys', [a.received(first), b.received({ ...first, identity_provider: 'other' })], 1],
    ['two contents under one key', [a.received(first), a.received({ ...first, input_identity: 'sha256:bb' })], 1],
    [
      'an allow that claims the id of a deny',
      [a.received(denied), a.received({ id: a.received(denied).id, record: first })],
      1,
    ],
  ];

  test.each(CASES)('%s: the watch and verify agree', async (_, pair, conflicts) => {
    const watch = new SequenceWatch(false, -Infinity);
    for (const entry of pair) watch.add(entry, 0);
    const { store, verify } = site();
    await store(pair.map((entry) => [entry]));
    const { findings } = await verify();
    expect([watch.counts.conflicts, findings.conflicts.count, findings.duplicates.count]).toEqual([
      conflicts,
      conflicts,
      1 - conflicts,
    ]);
  });
});

describe('what a sender says of an entry', () => {
  test('an id that is not that of its record is kept as a fact, by ship and by the otlp receiver', async () => {
    const deny = entryOf(record({ verdict: { decision: 'deny' } }));
    const { post, written, cwd, stop } = await service();
    const request = requestWith([record()]);
    request.resourceSpans[0].scopeSpans[0].spans[0].events[0].attributes.push({
      key: 'verdictlog.id',
      value: { stringValue: deny.id },
    });
    await post(request);
    await stop();
    await cli(['ship', '-', '--config', 'config.yaml'], { cwd, input: toLines([deny, { ...deny, record: record() }]) });
    const forged = { id: entryOf(record()).id, facts: { claimed_id: deny.id } };
    expect(written()).toMatchObject([forged, { id: deny.id }, forged]);
    expect(written()[1].facts).toEqual({});
  });

  test('a pseudonymised entry still leads to its original after two more hops', () => {
    const original = entryOf(record());
    const [hidden] = pseudonymise({ key: SECRET })({ entries: [original], spans: [] }).entries;
    const once = keying().received(hidden);
    expect(keying().received(once)).toMatchObject({ id: once.id, facts: { claimed_id: original.id } });
  });

  test('its times never stand for the time of receipt, in a file, an archive or a SIEM', async () => {
    const past = '2019-01-01T00:00:00.000Z';
    const { cwd, at, stored } = site();
    const exporters = { file: { path: 'out' }, archive: { directory: 'archive', key: 'key' } };
    writeFileSync(
      at('config.yaml'),
      JSON.stringify({ exporters, service: { pipelines: { a: { exporters: ['file', 'archive'] } } } }),
    );
    const began = Date.now();
    await cli(['ship', '-', '--config', 'config.yaml'], {
      cwd,
      input: toLines([{ record: record(), observed_at: past, received_at: past }]),
    });
    const [entry] = readLines(at('out'));
    expect([entry.observed_at, await stored()]).toEqual([past, [entry]]);
    const receipts = [entry.received_at, ecsEntry(entry).event.created].map(Date.parse);
    expect(Math.min(...receipts, ocsfEntry(entry).metadata.logged_time)).toBeGreaterThanOrEqual(began);
  });
});
