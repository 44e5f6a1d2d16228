import type { Factory, Receiver } from '../../src/pipeline/contracts.js';
import { type OtlpReceiverConfig, otlpReceiverSchema } from './config.js';
import { OtlpReceiver } from './receiver.js';

const LOCAL_HOSTS = ['localhost', '127.0.0.1', '0.0.0.0', '[::1]', '[::]'];

/** An exporter may reach a local address under any of its names. */
function places({ endpoint }: OtlpReceiverConfig): string[] {
  const colon = endpoint.lastIndexOf(':');
  const [host, port] = [endpoint.slice(0, colon), endpoint.slice(colon)];
  const aliases = LOCAL_HOSTS.includes(host) ? LOCAL_HOSTS : [];
  return [host, ...aliases].map((name) => `otlp ${name}${port}`);
}

export const factory: Factory<Receiver, typeof otlpReceiverSchema> = {
  type: 'otlp',
  schema: otlpReceiverSchema,
  places,
  create: (config) => new OtlpReceiver(config),
};
