import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const given = new Set();

async function isFree(port) {
  if (given.has(port)) return false;
  given.add(port);
  const server = createServer().listen(port, '127.0.0.1');
  if (!(await once(server, 'listening').catch(() => false))) return false;
  await once(server.close(), 'close');
  return true;
}

/** The first of some loopback ports in a row on which nothing listens, below the range from which the system picks for clients. */
export async function freePorts(count) {
  for (;;) {
    const first = randomInt(15_000, 30_000);
    const answers = await Promise.all(Array.from({ length: count }, (_, at) => isFree(first + at)));
    if (!answers.includes(false)) return first;
  }
}

export const freePort = () => freePorts(1);

/** Waits until a child process listens. `readLog` explains why it ended instead. */
export async function untilListening(port, child, readLog) {
  for (;;) {
    if (child.exitCode !== null) throw new Error(`the server ended:\n${readLog()}`);
    const socket = connect(port, '127.0.0.1');
    const connected = await once(socket, 'connect').catch(() => false);
    socket.destroy();
    if (connected) return;
    await sleep(100);
  }
}
