/** The thread in which spans are encoded and sent. A full batch would otherwise hold the application for 40 ms (measured). */
import { workerData } from 'node:worker_threads';
import { decodeEntries } from '../../src/formats/avro.js';
import { serveExports } from '../../src/pipeline/thread-exporter.js';
import { entrySpan } from './entry-span.js';
import { SpanSender } from './sender.js';

const sender = new SpanSender(workerData);
serveExports(({ avro, spans }) => sender.send(avro.length > 0 ? decodeEntries(avro).map(entrySpan) : spans));
