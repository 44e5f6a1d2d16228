// The kafka receiver meets the same contract in test/interop.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe } from 'vitest';
import { factory as file } from '../../receivers/file/index.js';
import { factory as otlp } from '../../receivers/otlp/index.js';
import { scratch, toLines } from '../helpers/files.js';
import { grpcClient } from '../helpers/otlp-client.js';
import { address, post, requestWith } from '../helpers/service.js';
import { receiverContract } from './contract.js';

describe('file', () =>
  receiverContract(() => {
    const path = join(scratch(), 'in.jsonl');
    return {
      create: () => file.create(file.schema.parse({ path, pollMs: 10 })),
      send: (records) => appendFileSync(path, toLines(records)),
    };
  }));

describe('otlp', () =>
  receiverContract(async () => {
    const endpoint = await address();
    const statusOf = async (records) => (await post(endpoint, requestWith(records)).catch(() => ({}))).status;
    return {
      create: () => otlp.create(otlp.schema.parse({ endpoint })),
      async send(records) {
        for (let tries = 0; tries < 500 && (await statusOf(records)) !== 200; tries++) await sleep(20);
      },
    };
  }));

describe('otlp over gRPC', () =>
  receiverContract(async () => {
    const endpoint = await address();
    const reconnecting = { 'grpc.initial_reconnect_backoff_ms': 20, 'grpc.max_reconnect_backoff_ms': 20 };
    const call = grpcClient(endpoint, { options: reconnecting });
    return {
      create: () => otlp.create(otlp.schema.parse({ protocols: { grpc: { endpoint } } })),
      async send(records) {
        for (let tries = 0; tries < 500 && (await call(requestWith(records))).code !== 0; tries++) await sleep(20);
      },
    };
  }));
