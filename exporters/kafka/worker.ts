/** The thread in which kafkajs runs. */
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import type { Refusal } from '../../src/pipeline/contracts.js';
import type { Notice } from '../../src/record/notice.js';
import { type Deferred, deferred } from '../../src/support/deadline.js';
import { messageOf } from '../../src/support/errors.js';
import type { KafkaConfig } from './config.js';
import { MessageMaker } from './message.js';
import { TopicWriter } from './writer.js';

export interface WorkerData {
  config: KafkaConfig;
  /** The application gives tokens by a function, which cannot leave its thread. */
  asksForTokens: boolean;
}
/** One job of each kind runs at a time. */
export type Job = { kind: 'entries'; avro: ArrayBuffer } | { kind: 'notices'; notices: readonly Notice[] };
export type ToWorker = Job | { token: string } | { tokenError: string };
export type FromWorker = ({ kind: Job['kind'] } & ({ refusals: Refusal[] } | { error: string })) | 'token';

const port = parentPort as MessagePort;
const tell = (message: FromWorker): void => port.postMessage(message);
const { config, asksForTokens }: WorkerData = workerData;
const wantedTokens: Deferred<string>[] = [];

if (asksForTokens && config.sasl?.mechanism === 'oauthbearer') {
  config.sasl.token = () => {
    const wanted = deferred<string>();
    wantedTokens.push(wanted);
    tell('token');
    return wanted.promise;
  };
}

const noticeTopic = typeof config.notices === 'object' ? config.notices.topic : config.topic;
const maker = new MessageMaker(config);
const writers = { entries: new TopicWriter(config), notices: new TopicWriter({ ...config, topic: noticeTopic }) };

async function perform(job: Job): Promise<Refusal[]> {
  const making =
    job.kind === 'entries' ? maker.entries(Buffer.from(job.avro)) : maker.notices(job.notices, noticeTopic);
  return writers[job.kind].write(await making);
}

port.on('message', (message: ToWorker) => {
  if ('token' in message) wantedTokens.shift()?.resolve(message.token);
  else if ('tokenError' in message) wantedTokens.shift()?.reject(new Error(message.tokenError));
  else
    perform(message).then(
      (refusals) => tell({ kind: message.kind, refusals }),
      (error) => tell({ kind: message.kind, error: messageOf(error) }),
    );
});
