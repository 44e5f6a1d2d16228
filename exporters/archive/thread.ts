/** The thread in which large batches are hashed and indexed. */
import { type MessagePort, parentPort } from 'node:worker_threads';
import { digest } from '../../src/archive/writer/digest.js';
import { Channel } from '../../src/support/channel.js';

new Channel(parentPort as MessagePort, digest);
