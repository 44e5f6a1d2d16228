import { setTimeout as sleep } from 'node:timers/promises';
import { grpcClient } from './otlp-client.js';
import { range, record } from './records.js';
import { requestWith } from './service.js';

/**
 * Sends to a service over both protocols, in small requests and in some that suit a thread. The function that it gives
 * stops that, and gives the sequence numbers that were acknowledged. It first waits until there are `atLeast` of them,
 * which takes longer on a slow machine.
 */
export function load({ post, grpcEndpoint }) {
  const call = grpcClient(grpcEndpoint, {
    options: { 'grpc.initial_reconnect_backoff_ms': 20, 'grpc.max_reconnect_backoff_ms': 20 },
  });
  const overHttp = async (request) => (await post(request).catch(() => undefined))?.status === 200;
  const overGrpc = async (request) => (await call(request)).code === 0;
  const acknowledged = [];
  let [next, isOver] = [0, false];
  const clients = [overHttp, overHttp, overGrpc, overGrpc].map(async (isTaken) => {
    for (let turn = 0; !isOver; turn++) {
      const numbers = range(turn % 10 === 9 ? 80 : 5, next);
      next += numbers.length;
      const request = requestWith(numbers.map((sequence) => record({ session_id: `s-${sequence % 24}`, sequence })));
      if (await isTaken(request)) acknowledged.push(...numbers);
      else await sleep(20);
    }
  });
  return async (atLeast = 0) => {
    while (acknowledged.length < atLeast) await sleep(20);
    isOver = true;
    await Promise.all(clients);
    return acknowledged;
  };
}
