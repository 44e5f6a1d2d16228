import { once } from 'node:events';
import type { Server } from 'node:net';
import { z } from 'zod';
import { messageOf } from './errors.js';
import { isLoopbackHost } from './loopback.js';

const ENDPOINT = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i;

export const endpointSchema = z
  .string()
  .refine(
    (text) => Number(ENDPOINT.exec(text)?.[3]) <= 65_535,
    'must be HOST:PORT, such as 127.0.0.1:4318 or [::1]:4318',
  );

function parts(endpoint: string): { host: string; port: number } {
  const [, bracketed, plain = '', port] = ENDPOINT.exec(endpoint) ?? [];
  return { host: bracketed ?? plain, port: Number(port) };
}

export const isLoopback = (endpoint: string): boolean => isLoopbackHost(parts(endpoint).host);

const EVERY_ADDRESS = ['0.0.0.0', '::'];
const LOCALHOST = ['localhost', '127.0.0.1'];

/** Whether a process cannot listen on both. Port 0 asks for any free port. */
export function clash(endpoint: string, otherEndpoint: string): boolean {
  const one = parts(endpoint);
  const other = parts(otherEndpoint);
  if (one.port !== other.port || one.port === 0) return false;
  const hosts = [one.host, other.host];
  if (hosts.includes('::1') && hosts.includes('0.0.0.0')) return false;
  const isSameHost = one.host === other.host || hosts.every((host) => LOCALHOST.includes(host));
  return isSameHost || hosts.some((host) => EVERY_ADDRESS.includes(host));
}

export async function listen(server: Server, endpoint: string): Promise<void> {
  await once(server.listen(parts(endpoint)), 'listening').catch((error) => {
    throw new Error(`cannot listen on ${endpoint}: ${messageOf(error)}`);
  });
}
