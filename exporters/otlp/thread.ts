/** The thread in which spans are encoded and sent. A full batch would otherwise hold the application for 40 ms (measured). */
import { workerData } from 'node:worker_threads';
import { decodeEntries } from '../../src/formats/avro.js';
import { serveExports } from '../serve-exports.js';
import { entrySpan } from './entry-span.js';
import { SpanSender } from './sender.js';

const sender = new SpanSender(workerData);
serveExports(({ entries, spans }) => sender.send(entries.count > 0 ? decodeEntries(entries).map(entrySpan) : spans));
