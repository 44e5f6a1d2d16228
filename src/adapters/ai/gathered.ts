import type { Generated, Model, Part } from './content.js';

export type Streamed = Awaited<ReturnType<Model['doStream']>>['stream'];
export type Chunk = Streamed extends ReadableStream<infer Item> ? Item : never;
export type ChunkOf<Type extends Chunk['type']> = Extract<Chunk, { type: Type }>;
export type ProseChunk = ChunkOf<`${'text' | 'reasoning'}-${'start' | 'delta' | 'end'}`>;
export type Prose = Extract<Part, { type: 'text' | 'reasoning' }>;

/** A streamed response, put together as `doGenerate` would have given it. */
export class Gathered {
  readonly content: Part[] = [];
  /** Chunks that are no content, but may repeat it or name a stored copy of it. */
  readonly extras: ChunkOf<'raw' | 'response-metadata'>[] = [];
  readonly errors: Chunk[] = [];
  readonly inputStarts = new Map<string, ChunkOf<'tool-input-start'>>();
  finish: ChunkOf<'finish'> | undefined;
  /** The parts that have begun, by their type and id. A provider may use an id again for a later part. */
  readonly #prose = new Map<string, Prose>();

  get finishReason(): Generated['finishReason'] {
    return this.finish?.finishReason ?? { unified: 'other', raw: undefined };
  }

  /** Gives the part that the chunk belongs to. */
  addProse(chunk: ProseChunk): Prose {
    const type = chunk.type.startsWith('text') ? 'text' : 'reasoning';
    let part = this.#prose.get(type + chunk.id);
    if (!part || chunk.type.endsWith('start')) {
      part = { type, text: '' } as Prose;
      this.#prose.set(type + chunk.id, part);
      this.content.push(part);
    }
    if ('delta' in chunk) part.text += chunk.delta;
    if (chunk.providerMetadata) part.providerMetadata = chunk.providerMetadata;
    if ('citations' in chunk && chunk.citations) Object.assign(part, { citations: chunk.citations });
    return part;
  }

  addOther(chunk: Exclude<Chunk, ProseChunk | ChunkOf<'stream-start'>>): void {
    if (chunk.type === 'tool-input-start') this.inputStarts.set(chunk.id, chunk);
    else if (chunk.type === 'raw' || chunk.type === 'response-metadata') this.extras.push(chunk);
    else if (chunk.type === 'error') this.errors.push(chunk);
    else if (chunk.type === 'finish') this.finish = chunk;
    else if (chunk.type !== 'tool-input-delta' && chunk.type !== 'tool-input-end') this.content.push(chunk);
  }
}

export const isProse = (part: Part): part is Prose => part.type === 'text' || part.type === 'reasoning';
export const isProseChunk = (chunk: Chunk): chunk is ProseChunk =>
  chunk.type.startsWith('text-') || /^reasoning-(?:delta|start|end)$/.test(chunk.type);
