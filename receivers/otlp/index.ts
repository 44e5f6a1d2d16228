import type { Factory, Receiver } from '../../src/pipeline/contracts.js';
import { endpointsOf, otlpReceiverSchema } from './config.js';
import { OtlpReceiver } from './receiver.js';

const LOCAL_HOSTS = ['localhost', '127.0.0.1', '0.0.0.0', '[::1]', '[::]'];

/** An exporter may reach a local address under any of its names. */
function placesOf(endpoint: string): string[] {
  const colon = endpoint.lastIndexOf(':');
  const host = endpoint.slice(0, colon);
  const aliases = LOCAL_HOSTS.includes(host) ? LOCAL_HOSTS : [];
  return [host, ...aliases].map((name) => `otlp ${name}${endpoint.slice(colon)}`);
}

export const factory: Factory<Receiver, typeof otlpReceiverSchema> = {
  type: 'otlp',
  schema: otlpReceiverSchema,
  places: (config) => endpointsOf(config).flatMap(([, endpoint]) => placesOf(endpoint)),
  listensOn: (config) => endpointsOf(config).map(([, endpoint]) => endpoint),
  create: (config) => new OtlpReceiver(config),
};
