import { Worker } from 'node:worker_threads';

/** Starts an exporter's embedded script, apart from the application's preloaded modules and its output. */
export function startThread(script: string, workerData: unknown): Worker {
  return new Worker(script, {
    eval: true,
    workerData,
    // Its garbage is mostly small buffers, whose memory only a collection frees.
    resourceLimits: { maxYoungGenerationSizeMb: 12 },
    // The application's preloaded modules must not start a second time. kafkajs sets timers that newer Nodes warn of.
    execArgv: ['--no-warnings'],
    env: { ...process.env, NODE_OPTIONS: '' },
    // Otherwise Node pipes them to the process's own, and then a failed write there ends the process.
    stdout: true,
    stderr: true,
  });
}
