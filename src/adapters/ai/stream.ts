/** A model's stream is gathered whole, and what is let out is written anew from what was judged. */
import { TimedOut } from '../../support/deadline.js';
import type { Generated, Model, Part } from './content.js';

type Streamed = Awaited<ReturnType<Model['doStream']>>['stream'];
type Chunk = Streamed extends ReadableStream<infer Item> ? Item : never;
type Of<Type extends Chunk['type']> = Extract<Chunk, { type: Type }>;
type Prose = Extract<Part, { type: 'text' | 'reasoning' }>;

export class GatheredStream {
  readonly content: Part[] = [];
  /** The provider's own chunks, which hold the content as it was. */
  readonly raw: Chunk[] = [];
  readonly errors: Chunk[] = [];
  finish: Of<'finish'> | undefined;
  readonly #opening: Chunk[] = [];
  readonly #prose = new Map<string, Prose>();
  readonly #inputStarts = new Map<string, Of<'tool-input-start'>>();

  /** The SDK sees no chunk until all have come, so its limit on the time between two is kept here. */
  static async from(
    stream: Streamed,
    signal: AbortSignal | undefined,
    chunkMs: number | undefined,
  ): Promise<GatheredStream> {
    const [gathered, stalled] = [new GatheredStream(), new AbortController()];
    const timer = chunkMs === undefined ? undefined : setTimeout(() => stalled.abort(new TimedOut(chunkMs)), chunkMs);
    const write = (chunk: Chunk): void => {
      timer?.refresh();
      gathered.#add(chunk);
    };
    const stop = signal && timer ? AbortSignal.any([signal, stalled.signal]) : (signal ?? stalled.signal);
    await stream.pipeTo(new WritableStream({ write }), { signal: stop }).finally(() => clearTimeout(timer));
    return gathered;
  }

  get finishReason(): Generated['finishReason'] {
    return this.finish?.finishReason ?? { unified: 'other', raw: undefined };
  }

  /** A stream of this content. Unless it is the gathered one, nothing goes with it that may repeat that. */
  release(content: Part[]): Streamed {
    const isUnchanged = content === this.content;
    const chunks = [
      ...this.#opening,
      ...(isUnchanged ? this.raw : []),
      ...content.flatMap((part, index) => this.#chunksOf(part, String(index))),
      ...this.errors,
      ...(this.finish ? [isUnchanged ? this.finish : { ...this.finish, providerMetadata: undefined }] : []),
    ];
    return new ReadableStream({
      start(controller) {
        for (const chunk of chunks) controller.enqueue(chunk);
        controller.close();
      },
    });
  }

  #add(chunk: Chunk): void {
    switch (chunk.type) {
      case 'text-start':
      case 'text-delta':
      case 'text-end':
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end': {
        const type = chunk.type.startsWith('text') ? 'text' : 'reasoning';
        const key = type + chunk.id;
        let part = this.#prose.get(key);
        if (!part || chunk.type.endsWith('start')) {
          part = { type, text: '' } as Prose;
          this.#prose.set(key, part);
          this.content.push(part);
        }
        if ('delta' in chunk) part.text += chunk.delta;
        if (chunk.providerMetadata) part.providerMetadata = chunk.providerMetadata;
        break;
      }
      case 'tool-input-start':
        this.#inputStarts.set(chunk.id, chunk);
        break;
      case 'tool-input-delta':
      case 'tool-input-end':
        break;
      case 'stream-start':
      case 'response-metadata':
        this.#opening.push(chunk);
        break;
      case 'raw':
        this.raw.push(chunk);
        break;
      case 'error':
        this.errors.push(chunk);
        break;
      case 'finish':
        this.finish = chunk;
        break;
      default:
        this.content.push(chunk);
    }
  }

  #chunksOf(part: Part, id: string): Chunk[] {
    if (part.type === 'text' || part.type === 'reasoning') {
      const { type, text, providerMetadata } = part;
      return [
        { type: `${type}-start`, id, providerMetadata },
        { type: `${type}-delta`, id, delta: text },
        { type: `${type}-end`, id, providerMetadata },
      ];
    }
    const start = part.type === 'tool-call' && this.#inputStarts.get(part.toolCallId);
    if (!start || part.type !== 'tool-call') return [part];
    return [
      { ...start, toolName: part.toolName, inputEncoding: undefined },
      { type: 'tool-input-delta', id: start.id, delta: part.input },
      { type: 'tool-input-end', id: start.id },
      part,
    ];
  }
}
