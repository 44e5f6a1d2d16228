/** The SDK cannot time the chunks that the guard holds back. So the guard takes those limits over, at the model's side. */
import type { CallSettings } from 'ai';
import { TimedOut } from '../../support/deadline.js';

export interface ChunkLimits {
  firstChunkMs?: number;
  chunkMs?: number;
}

type Timeout = CallSettings['timeout'];

export function splitTimeout(timeout: Timeout): { forSdk: Timeout; chunks: ChunkLimits } {
  if (typeof timeout !== 'object' || timeout === null) return { forSdk: timeout, chunks: {} };
  const { firstChunkMs, chunkMs, ...forSdk } = timeout as typeof timeout & ChunkLimits;
  return { forSdk, chunks: { firstChunkMs, chunkMs } };
}

/** Aborts its signal if a model is silent for too long. It runs from its making. */
export class ChunkTimer {
  readonly #stalled = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #hasOutput = false;

  constructor(private readonly limits: ChunkLimits) {
    this.#start(limits.firstChunkMs);
  }

  get signal(): AbortSignal {
    return this.#stalled.signal;
  }

  /** The guard waits for the next chunk. */
  wait(): void {
    if (this.#hasOutput || this.limits.firstChunkMs === undefined) this.#start(this.limits.chunkMs);
  }

  /** A chunk has come. While it is judged, the model is not the one that is slow. */
  heard(isOutput: boolean): void {
    this.#hasOutput ||= isOutput;
    if (this.#hasOutput || this.limits.firstChunkMs === undefined) this.stop();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #start(ms: number | undefined): void {
    if (ms !== undefined) this.#timer = setTimeout(() => this.#stalled.abort(new TimedOut(ms)), ms);
  }
}
