import { deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import snappy from 'snappyjs';
import { expect, test } from 'vitest';
import { decompressorFor } from '../../receivers/otlp/compression.js';
import { FROM_JSON } from '../../receivers/otlp/from-json.js';
import { FROM_PROTOBUF } from '../../receivers/otlp/from-protobuf.js';
import { HttpError } from '../../receivers/otlp/http-error.js';
import { toProtobuf } from '../helpers/otlp-client.js';
import { CANARY, newSanitizer, record } from '../helpers/records.js';
import { attribute, requestOf, requestWith, spanWith } from '../helpers/service.js';

const leaky = (sequence) => record({ sequence, target: CANARY });
const json = (request) => Buffer.from(JSON.stringify(request));
const decodedBothWays = (request, isRead = () => true) => [
  [...FROM_JSON.spans(json(request), isRead)],
  [...FROM_PROTOBUF.spans(toProtobuf(request), isRead)],
];

const hex = (bytes) =>
  fc.uint8Array({ minLength: bytes, maxLength: bytes }).map((it) => Buffer.from(it).toString('hex'));
const few = (item) => fc.array(item, { maxLength: 3 });
const some = (members) => fc.record(members, { requiredKeys: [] });
const text = fc.string({ unit: 'grapheme' });
const time = fc.bigInt(0n, 2n ** 64n - 1n).map(String);
const value = fc.oneof(
  fc.record({ stringValue: text }),
  fc.record({ boolValue: fc.boolean() }),
  fc.record({ intValue: fc.maxSafeInteger().map(String) }),
  fc.record({ doubleValue: fc.integer().map((it) => it / 8) }),
  fc.record({ arrayValue: fc.record({ values: few(fc.record({ stringValue: text })) }) }),
);
const keys = ['gen_ai.tool.name', 'user.id', 'gen_ai.prompt', 'verdictlog.removed', 'service.name', '__proto__'];
const attributes = few(fc.record({ key: fc.oneof(text, fc.constantFrom(...keys)), value }));
const anySpan = some({
  traceId: hex(16),
  spanId: hex(8),
  parentSpanId: hex(8),
  name: text,
  kind: fc.nat(6),
  flags: fc.nat(1023),
  startTimeUnixNano: time,
  endTimeUnixNano: time,
  attributes,
  status: some({ code: fc.nat(3) }),
  events: few(
    fc.oneof(some({ name: text, timeUnixNano: time, attributes }), fc.constant(spanWith(record()).events[0])),
  ),
  links: few(some({ traceId: hex(16), spanId: hex(8) })),
  droppedAttributesCount: fc.nat(),
  droppedEventsCount: fc.nat(),
  droppedLinksCount: fc.nat(),
});
const scopeSpans = few(some({ scope: some({ name: text, version: text }), spans: few(anySpan) }));
const anyRequest = fc.record({ resourceSpans: few(some({ resource: some({ attributes }), scopeSpans })) });

test('a request gives the same spans in JSON and in protobuf', () => {
  fc.assert(
    fc.property(anyRequest, (request) => {
      const [fromJson, fromProtobuf] = decodedBothWays(request);
      expect(fromProtobuf).toEqual(fromJson);
    }),
  );
});

test('the values that are skipped make no difference to what the pipeline keeps', () => {
  const sanitizer = newSanitizer();
  const projected = (spans) => spans.map((span) => sanitizer.span(span));
  fc.assert(
    fc.property(anyRequest, (request) => {
      const [whole] = decodedBothWays(request);
      for (const spans of decodedBothWays(request, (key) => sanitizer.readsAttribute(key)))
        expect(projected(spans)).toEqual(projected(whole));
    }),
  );
  const [, [span]] = decodedBothWays(requestWith([record()]), (key) => sanitizer.readsAttribute(key));
  expect(span.attributes).toStrictEqual({ 'gen_ai.input.messages': undefined, 'gen_ai.tool.name': 'lookup' });
});

/** A length-delimited field of under 128 bytes. */
const field = (tag, ...content) => {
  const bytes = Buffer.concat(content.map((it) => Buffer.from(it)));
  return Buffer.from([...[tag].flat(), bytes.length, ...bytes]);
};

test('in protobuf, a resource may follow its spans, and a value its key', () => {
  const serviceName = field(0x0a, field(0x12, field(0x0a, 'billing')), field(0x0a, 'service.name'));
  const body = field(0x0a, field(0x12, field(0x12)), field(0x0a, serviceName));
  expect([...FROM_PROTOBUF.spans(body, () => true)]).toMatchObject([{ resource: { 'service.name': 'billing' } }]);
});

const spans = [spanWith(record())];
const [{ events }] = spans;
const recordAs = (given) => requestOf([{ ...spans[0], events: [{ name: events[0].name, attributes: [given] }] }]);

test.each([
  ['scopeSpans is misspelt', json({ resourceSpans: [{ scope_spans: [{ spans }] }] })],
  ['before 0.15', json({ resourceSpans: [{ instrumentationLibrarySpans: [{ spans }] }] })],
  ['should have scopeSpans', json({ resourceSpans: [{ spans }] })],
  ['spans is misspelt', json({ resourceSpans: [{ scopeSpans: [{ Spans: spans }] }] })],
  ['should have spans', json({ resourceSpans: [{ scopeSpans: spans }] })],
  ['should have resourceSpans', json({ resourceLogs: [] })],
  ['events is misspelt', json(requestOf([{ Events: events }]))],
  ['should have name', json(requestOf([{ events: [{ eventName: events[0].name }] }]))],
  ['name must be a string', json(requestOf([{ events: [{ name: { stringValue: events[0].name } }] }]))],
  ['should have key', json(recordAs({ 'agent_hooks.record': '{}' }))],
  ['stringValue is misspelt', json(recordAs({ key: 'agent_hooks.record', value: { string_value: '{}' } }))],
  ['unknown fields', field(0x3a, 'other')],
  ['unknown fields', field(0x0a, field(0x3a, 'other'))],
  ['before 0.15', field(0x0a, field([0xc2, 0x3e], field(0x12)))],
  ['cut or wrong', field(0x0a, field(0x12, [0x10, 1]))],
  ['cut or wrong', field(0x0a, field(0x12, field(0x12, [0x58, 1])))],
])('a request that we do not understand is refused: %s (%#)', (cause, body) => {
  const decoder = body[0] === '{'.charCodeAt(0) ? FROM_JSON : FROM_PROTOBUF;
  expect(() => [...decoder.spans(body, () => true)]).toThrow(cause);
});

test('spans that are sent as logs are refused, and a field of a later OTLP is ignored', () => {
  expect(() => [...FROM_PROTOBUF.logs(toProtobuf(requestOf(spans)), () => true)]).toThrow('no OTLP logs request');
  const request = JSON.stringify(requestOf(spans)).replaceAll('{"', '{"new_field":1,"');
  expect([...FROM_JSON.spans(Buffer.from(request), () => true)]).toEqual(decodedBothWays(requestOf(spans))[0]);
});

/** One frame of raw blocks, which needs no compressor. */
const zstd = (bytes) => Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, 0, ...uint24((bytes.length << 3) | 1), ...bytes]);
const uint24 = (number) => [number & 255, (number >> 8) & 255, number >> 16];
function snappyStream(bytes) {
  const chunk = (type, data) => [type, ...uint24(data.length + 4), 0, 0, 0, 0, ...data];
  const chunks = [...chunk(0, snappy.compress(bytes.subarray(0, 300))), ...chunk(1, bytes.subarray(300))];
  return Buffer.concat([Buffer.from('\xff\x06\0\0sNaPpY', 'latin1'), Buffer.from(chunks)]);
}

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
  ['snappy', snappy.compress],
  ['snappy', snappyStream],
  ['zstd', zstd],
])('%s (%#) gives the body, holds it to the limit, and does not crash on damage', async (name, compress) => {
  const body = Buffer.from('a record, '.repeat(60));
  const decompress = await decompressorFor(name, body.length);
  expect(decompress(compress(body))).toEqual(body);
  expect(() => decompress(compress(Buffer.from(`${body}!`)))).toThrow('600 bytes after decompression');
  expect(() => decompress(compress(body).subarray(0, -1))).toThrow(`not valid ${name}`);
  fc.assert(
    fc.property(fc.nat(30), fc.nat(255), (at, byte) => {
      const sent = compress(body);
      sent[at] = byte;
      try {
        expect(decompress(sent).length).toBeLessThanOrEqual(body.length);
      } catch (error) {
        expect(error).toBeInstanceOf(HttpError);
      }
    }),
    { numRuns: 500 },
  );
});

test('every 64-bit time is exact in both encodings', () => {
  fc.assert(
    fc.property(fc.bigInt(0n, 2n ** 64n - 1n), (nanoseconds) => {
      const request = requestOf([spanWith({}, { startTimeUnixNano: String(nanoseconds) })]);
      for (const [span] of decodedBothWays(request))
        expect(span.startTime).toEqual([nanoseconds / 10n ** 9n, nanoseconds % 10n ** 9n].map(Number));
    }),
  );
});

/** What the receiver would pass on or answer. Any other error is a crash. */
function outcomeOf(decoder, body, signal) {
  try {
    const [sanitizer, harvest] = [newSanitizer(), { entries: [], malformed: [] }];
    if (signal === 'metrics') return JSON.stringify([decoder.countDataPoints(body)]);
    const isRead = (key) => sanitizer.readsAttribute(key);
    const spans = [...(signal === 'traces' ? decoder.spans(body, isRead) : decoder.logs(body, isRead))];
    return JSON.stringify([
      spans.map((span) => sanitizer.span(span, harvest)),
      harvest.entries,
      harvest.malformed.join(),
    ]);
  } catch (error) {
    if (error instanceof HttpError) return error.message;
    throw error;
  }
}

test('fuzz: damaged bytes give no crash, and an error quotes none of them', () => {
  const request = requestWith([leaky(0), leaky(1)]);
  const samples = fc.constantFrom(
    [FROM_PROTOBUF, toProtobuf(request)],
    [FROM_JSON, Buffer.from(JSON.stringify(request))],
  );
  const edits = fc.array(fc.tuple(fc.noBias(fc.nat(2000)), fc.nat(255)), { minLength: 1, maxLength: 4 });
  const kinds = new Set();
  fc.assert(
    fc.property(
      samples,
      edits,
      fc.constantFrom('traces', 'traces', 'logs', 'metrics'),
      ([decoder, clean], all, signal) => {
        const body = Buffer.from(clean);
        for (const [at, byte] of all) body[at % body.length] = byte;
        const outcome = outcomeOf(decoder, body, signal);
        kinds.add(outcome.startsWith('[') ? 'taken' : 'refused');
        expect(outcome).not.toContain(CANARY);
      },
    ),
    { numRuns: 5000 },
  );
  expect(kinds.size).toBe(2);
});

test('fuzz: any JSON value in the place of any part of a request gives no crash', () => {
  const span = spanWith(leaky(0), { status: { code: 2, message: CANARY }, links: [{}], kind: 2, flags: 1 });
  const resource = { attributes: [attribute('process.command_line', CANARY)] };
  const request = { resourceSpans: [{ resource, scopeSpans: [{ scope: { name: 'a' }, spans: [span] }] }] };
  const odd = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant({ toString: 1, valueOf: 1, [CANARY]: [CANARY] }));
  fc.assert(
    fc.property(fc.noBias(fc.nat(44)), odd, (place, other) => {
      let count = 0;
      const body = Buffer.from(JSON.stringify(request, (_, value) => (count++ === place ? other : value)));
      expect(outcomeOf(FROM_JSON, body, 'traces')).not.toContain(CANARY);
    }),
    { numRuns: 3000 },
  );
});
