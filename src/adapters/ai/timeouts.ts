/** The SDK cannot time the chunks that the guard holds back. So the guard takes those limits over, at the model's side. */
import type { CallSettings } from 'ai';

type Limits = Pick<CallSettings, 'timeout' | 'abortSignal'>;

/** Aborts a call whose model is silent for too long, as the SDK would. */
export class ChunkTimer {
  /** The limits that the SDK keeps, with a signal that also aborts when this timer runs out. */
  readonly forSdk: Limits;
  readonly #stalled = new AbortController();
  readonly #firstChunkMs: number | undefined;
  readonly #chunkMs: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  #awaitsFirstOutput = false;

  constructor({ timeout, abortSignal }: Limits) {
    this.forSdk = { timeout, abortSignal };
    if (typeof timeout !== 'object' || timeout === null) return;
    const { firstChunkMs, chunkMs, ...others } = timeout as typeof timeout & {
      firstChunkMs?: number;
      chunkMs?: number;
    };
    this.#firstChunkMs = firstChunkMs;
    this.#chunkMs = chunkMs;
    const signals = abortSignal ? [abortSignal, this.#stalled.signal] : [this.#stalled.signal];
    this.forSdk = { timeout: others, abortSignal: AbortSignal.any(signals) };
  }

  /** A request goes to the model. */
  begin(): void {
    this.#awaitsFirstOutput = this.#firstChunkMs !== undefined;
    this.#start(this.#firstChunkMs);
  }

  /** The guard waits for the next chunk. */
  wait(): void {
    if (!this.#awaitsFirstOutput) this.#start(this.#chunkMs);
  }

  /** A chunk has come. While it is judged, the model is not the one that is slow. */
  heard(isOutput: boolean): void {
    if (isOutput) this.#awaitsFirstOutput = false;
    if (!this.#awaitsFirstOutput) this.stop();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #start(ms: number | undefined): void {
    if (ms === undefined) return;
    const timeOut = (): void => this.#stalled.abort(new DOMException(`no chunk within ${ms} ms`, 'TimeoutError'));
    this.#timer = setTimeout(timeOut, ms);
  }
}
