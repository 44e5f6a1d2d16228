import { ignore } from '../../support/errors.js';
import type { StreamGate } from '../streaming/stream-gate.js';
import type { Part } from './content.js';
import type { Chunk, Gathered, Streamed } from './gathered.js';
import { StreamWriter } from './stream-writer.js';
import type { ChunkTimer } from './timeouts.js';

const isOutput = ({ type }: Chunk): boolean => type.endsWith('-delta') || type === 'tool-call' || type === 'file';

/** One streamed response on its way from the model to the SDK. */
export class GuardedStream {
  /** What the SDK reads. */
  readonly stream: Streamed;
  readonly #writer: StreamWriter;
  readonly #source: ReadableStreamDefaultReader<Chunk>;
  /** `undefined` once the SDK has cancelled the stream. */
  #reader: ReadableStreamDefaultController<Chunk> | undefined;

  constructor(
    source: Streamed,
    private readonly gate: StreamGate,
    private readonly timer: ChunkTimer,
    private readonly signal: AbortSignal,
    onCancel: () => void,
  ) {
    this.#source = source.getReader();
    this.#writer = new StreamWriter(gate, (chunk) => this.#reader?.enqueue(chunk));
    this.stream = new ReadableStream({
      start: (controller) => {
        this.#reader = controller;
      },
      cancel: (reason) => {
        this.#reader = undefined;
        onCancel();
        return this.#source.cancel(reason);
      },
    });
  }

  /**
   * Reads the model's stream to its end, whether or not the SDK keeps up, so that every response gets its verdict.
   * Resolves to the content that has passed, or to `undefined` if the model has sent an error. If it rejects, call `fail`.
   */
  async relay(judge: (response: Gathered) => Promise<Part[]>): Promise<Part[] | undefined> {
    const { gathered } = this.#writer;
    await this.#readAll();
    let passed: Part[] | undefined;
    if (gathered.errors.length > 0) {
      await this.gate.abandon();
      this.#writer.fail(gathered.errors);
    } else {
      if (!gathered.finish && this.gate.hasWithheld) await this.gate.refuseIncomplete();
      passed = await judge(gathered);
      await this.#writer.finish(passed);
    }
    this.#reader?.close();
    return passed;
  }

  /** The error becomes the stream's last part. An abort breaks the stream, as it would break the model's own. */
  fail(error: unknown): void {
    if (this.signal.aborted) this.#reader?.error(error);
    else {
      this.#writer.fail([{ type: 'error', error }]);
      this.#reader?.close();
    }
  }

  async #readAll(): Promise<void> {
    const stopModel = (): void => void this.#source.cancel(this.signal.reason).catch(ignore);
    this.signal.addEventListener('abort', stopModel);
    try {
      for (let chunk = await this.#read(); chunk; chunk = await this.#read()) await this.#writer.write(chunk);
    } finally {
      this.signal.removeEventListener('abort', stopModel);
      this.timer.stop();
      stopModel();
    }
  }

  async #read(): Promise<Chunk | undefined> {
    try {
      this.signal.throwIfAborted();
      this.timer.wait();
      const { value } = await this.#source.read();
      this.signal.throwIfAborted();
      if (value) this.timer.heard(isOutput(value));
      return value;
    } catch (error) {
      await this.gate.abandon();
      throw error;
    }
  }
}
