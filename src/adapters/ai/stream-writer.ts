import type { Piece, StreamGate } from '../streaming/stream-gate.js';
import { isOwnCall, type Part } from './content.js';
import { type Chunk, type ChunkOf, Gathered, isProse, isProseChunk, type Prose, type ProseChunk } from './gathered.js';
import { filterMetadata, removalOf } from './provider-metadata.js';

/** A part of text or reasoning that the reader has been told of. */
interface Begun {
  type: Prose['type'];
  id: string;
  releasedLength: number;
  hasEnded: boolean;
}

function pieceOf(part: Part): Piece | undefined {
  if (isProse(part)) return { kind: part.type, id: '', text: part.text };
  return part.type === 'tool-call' ? { kind: 'tool-input', id: part.toolCallId, text: part.input } : undefined;
}

/**
 * Takes a model's chunks, and sends the chunks that the reader may have. A part's metadata waits for the verdict on the
 * whole response, since it may stand for content that a transform then changes. So does the part's end, which carries it.
 */
export class StreamWriter {
  readonly gathered = new Gathered();
  readonly #begun = new Map<Prose, Begun>();
  readonly #begunById = new Map<string, Begun>();
  readonly #begunInputs = new Set<string>();
  /** With an open gate, the chunks from the first call of our own tools on that must not overtake it. */
  readonly #afterVerdict: Chunk[] = [];
  /** A part waits for the verdict, so later text must wait behind it. */
  #isBehindPart = false;

  constructor(
    private readonly gate: StreamGate,
    private readonly send: (chunk: Chunk) => void,
  ) {}

  /** Rejects on a deny. */
  async write(chunk: Chunk): Promise<void> {
    const isOpen = this.gate.mode === 'open';
    // Version 7 has `ping`, which holds nothing.
    if (chunk.type === 'stream-start' || (chunk.type as string) === 'ping') return this.send(chunk);
    if (isProseChunk(chunk)) {
      const part = this.gathered.addProse(chunk);
      if (!isOpen) return this.#writeProse(chunk, part);
      if ('delta' in chunk) await this.gate.write({ kind: part.type, id: chunk.id, text: chunk.delta });
    } else {
      this.gathered.addOther(chunk);
      if (!isOpen) return this.#writeOther(chunk);
    }
    // The SDK runs a tool when it gets the call.
    const mustWait = chunk.type === 'finish' || chunk.type === 'error' || isOwnCall(chunk as Part);
    const isContent = !chunk.type.startsWith('tool-input') && chunk.type !== 'raw';
    if (mustWait || (isContent && this.#afterVerdict.length > 0)) this.#afterVerdict.push(chunk);
    else this.send(chunk);
  }

  /** Sends the rest of the content that has passed. Rejects if that does not go on from what has been released. */
  async finish(passed: Part[]): Promise<void> {
    const { content, extras, finish } = this.gathered;
    const isUnchanged = passed === content;
    if (this.gate.mode === 'open' && isUnchanged) return this.#afterVerdict.forEach(this.send);
    const rests = await this.gate.restOf(
      passed.flatMap((part) => pieceOf(part) ?? []),
      !isUnchanged,
    );

    for (const extra of extras) {
      if (isUnchanged) this.send(extra);
      else if (extra.type === 'response-metadata') this.send({ ...extra, id: undefined });
    }
    const begunFor = this.#match(passed);
    for (const part of passed) {
      if (isProse(part)) this.#finishProse(part, begunFor.get(part), rests.shift() as string);
      else if (part.type === 'tool-call') this.#finishCall(part, rests.shift() as string);
      else this.send(part);
    }
    this.#endAll();
    if (finish && isUnchanged) this.send(finish);
    else if (finish)
      this.send({ ...finish, providerMetadata: filterMetadata(finish.providerMetadata, removalOf(content, passed)) });
  }

  /** Ends the stream with these errors, and with nothing more of the response. */
  fail(errors: Chunk[]): void {
    const { finish } = this.gathered;
    this.#endAll();
    errors.forEach(this.send);
    if (finish) this.send({ type: 'finish', usage: finish.usage, finishReason: { unified: 'error', raw: undefined } });
  }

  async #writeProse(chunk: ProseChunk, part: Prose): Promise<void> {
    if (this.gate.mode === 'held') return;
    const begun = this.#begun.get(part) ?? (this.#isBehindPart ? undefined : this.#begin(part));
    // Such a part is never released, but the gate must know that it has been withheld.
    const id = begun?.id ?? '';
    if ('delta' in chunk) return this.#sendPieces(await this.gate.write({ kind: part.type, id, text: chunk.delta }));
    if (chunk.type === 'reasoning-end' && begun) this.#sendPieces(await this.gate.endReasoning());
  }

  async #writeOther(chunk: Chunk): Promise<void> {
    if (this.gate.mode === 'held') return;
    const isPart = this.gathered.content.at(-1) === chunk;
    // The place of a source among the parts means nothing.
    if (isPart && chunk.type !== 'source') {
      this.#isBehindPart = true;
      this.gate.holdProse();
    }
    if (chunk.type !== 'tool-input-delta') return;
    const start = this.gathered.inputStarts.get(chunk.id);
    // Only the JSON of a call of our own tools is known to be what the call will have.
    if (!start || start.providerExecuted || start.inputEncoding === 'text') return;
    this.#sendPieces(await this.gate.write({ kind: 'tool-input', id: chunk.id, text: chunk.delta }));
  }

  /** Parts get ids of our own, since they stay open for longer than the provider may expect. */
  #begin(part: Prose): Begun {
    const begun = { type: part.type, id: String(this.#begun.size), releasedLength: 0, hasEnded: false };
    this.#begun.set(part, begun);
    this.#begunById.set(begun.id, begun);
    this.send({ type: `${begun.type}-start`, id: begun.id });
    return begun;
  }

  #beginInput(start: ChunkOf<'tool-input-start'>): void {
    if (this.#begunInputs.has(start.id)) return;
    this.#begunInputs.add(start.id);
    this.send(start);
  }

  #sendPieces(pieces: Piece[]): void {
    for (const { kind, id, text } of pieces) {
      const start = kind === 'tool-input' ? this.gathered.inputStarts.get(id) : undefined;
      if (start) this.#beginInput({ ...start, providerMetadata: undefined });
      else if (kind !== 'tool-input') (this.#begunById.get(id) as Begun).releasedLength += text.length;
      this.send({ type: `${kind}-delta`, id, delta: text });
    }
  }

  /** The begun part that each passed part goes on with. If a transform has joined parts, that is the last with text. */
  #match(passed: Part[]): Map<Part, Begun | undefined> {
    const matches = new Map<Part, Begun | undefined>();
    for (const type of ['text', 'reasoning']) {
      const parts = passed.filter((part) => part.type === type);
      const begun = [...this.#begun.values()].filter((part) => part.type === type);
      const lastWithText = begun.findLastIndex(({ releasedLength }) => releasedLength > 0);
      const skipped = Math.max(0, lastWithText + 1 - parts.length);
      for (const [index, part] of parts.entries()) matches.set(part, begun[skipped + index]);
    }
    return matches;
  }

  #finishProse(part: Prose, known: Begun | undefined, rest: string): void {
    const begun = known ?? this.#begin({ ...part });
    const { type, text: _, ...members } = part;
    if (rest !== '') this.send({ type: `${type}-delta`, id: begun.id, delta: rest });
    this.send({ ...members, type: `${type}-end`, id: begun.id });
    begun.hasEnded = true;
  }

  #finishCall(call: Extract<Part, { type: 'tool-call' }>, rest: string): void {
    const start = this.gathered.inputStarts.get(call.toolCallId);
    if (start) {
      const { id } = start;
      const { toolName, providerMetadata } = call;
      // Here the input is always the call's JSON, also where the provider streamed plain text.
      this.#beginInput({ ...start, toolName, providerMetadata, inputEncoding: undefined });
      if (rest !== '') this.send({ type: 'tool-input-delta', id, delta: rest });
      this.send({ type: 'tool-input-end', id });
    }
    this.send(call);
  }

  #endAll(): void {
    for (const begun of this.#begun.values())
      if (!begun.hasEnded) this.send({ type: `${begun.type}-end`, id: begun.id });
  }
}
