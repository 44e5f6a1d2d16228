import type { Factory, Receiver } from '../../src/pipeline/contracts.js';
import { FileSet } from './file-set.js';
import { FileReceiver, fileReceiverSchema } from './receiver.js';

const PLACE = 'file ';

export const factory: Factory<Receiver, typeof fileReceiverSchema> = {
  type: 'file',
  schema: fileReceiverSchema,
  reads: (config, place) => place.startsWith(PLACE) && new FileSet(config).has(place.slice(PLACE.length)),
  create: (config) => new FileReceiver(config),
};
