import { BaseCallbackHandler, type CallbackHandlerMethods } from '@langchain/core/callbacks/base';
import type { CallbackManagerForLLMRun } from '@langchain/core/callbacks/manager';
import { type AIMessage, AIMessageChunk, type BaseMessage } from '@langchain/core/messages';
import { deferred } from '../../support/deadline.js';
import { ignore } from '../../support/errors.js';
import type { Piece, StreamGate } from '../streaming/stream-gate.js';
import { Chunks } from './chunks.js';
import { type SplitCallbacks, serialized } from './feeders.js';
import { ToldResponse } from './told-response.js';

/** How the real call began, which is how the feeders are told that it did. */
type Start = Parameters<NonNullable<CallbackHandlerMethods['handleChatModelStart']>>;

/** One call of a model whose caller streams. It listens to the real call, and tells the feeders what the gate releases. */
export class ModelStream {
  readonly #chunks = new Chunks();
  readonly #denied = deferred<never>();
  #start: Start;
  #told: Promise<ToldResponse> | undefined;
  /** The run whose tokens are followed. Another middleware may call further models. */
  #followed: string | undefined;
  /** Some models do not wait for their callbacks, so tokens queue here. */
  #queue: Promise<void> = Promise.resolve();
  #isStopped = false;
  #isReasoning = false;

  constructor(
    private readonly callbacks: SplitCallbacks,
    private readonly gate: StreamGate,
    name: string,
    messages: BaseMessage[],
  ) {
    this.#start = [serialized(name), [messages], crypto.randomUUID()];
    this.#denied.promise.catch(ignore);
  }

  get hasStreamed(): boolean {
    return this.#followed !== undefined;
  }

  /** Resolves as `call` does, or rejects as soon as a part of its response is denied. */
  async during<Result>(call: () => Result | Promise<Result>, releasesTokens: boolean): Promise<Result> {
    const listener = BaseCallbackHandler.fromMethods({
      handleChatModelStart: (...start) => {
        if (!this.hasStreamed) this.#start = start;
      },
      handleLLMNewToken: (token, _index, runId, _parent, _tags, fields) => {
        const { message } = (fields?.chunk ?? {}) as { message?: AIMessageChunk };
        return releasesTokens ? this.#hear(runId, message ?? new AIMessageChunk(token)) : undefined;
      },
    });
    Object.assign(listener, { awaitHandlers: true, lc_prefer_streaming: releasesTokens });
    this.callbacks.node.addHandler(listener, true);
    try {
      const result = await Promise.race([call(), this.#denied.promise]);
      await Promise.race([this.#queue, this.#denied.promise]);
      return result;
    } catch (error) {
      const wasDenied = this.#isStopped;
      this.#isStopped = true;
      await this.#queue;
      if (!wasDenied) await this.gate.abandon();
      throw error;
    } finally {
      this.callbacks.node.removeHandler(listener);
    }
  }

  /** Tells the rest of the answer that has passed. Rejects if that does not go on from what has been told. */
  async finish(answer: AIMessage, wasTransformed: boolean): Promise<void> {
    const rests = await this.gate.restOf(this.#chunks.partsOf(answer), wasTransformed);
    const told = await this.#telling();
    await told.chunk(this.#chunks.lastChunk(answer, rests));
    await told.end(answer);
  }

  async fail(error: unknown): Promise<void> {
    await (await this.#told)?.fail(error);
  }

  #hear(runId: string, chunk: AIMessageChunk): Promise<void> | undefined {
    this.#followed ??= runId;
    if (runId !== this.#followed) return undefined;
    const pieces = this.#chunks.piecesOf(chunk);
    this.#queue = this.#queue.then(() => this.#write(pieces));
    return this.#queue;
  }

  async #write(pieces: Piece[]): Promise<void> {
    try {
      for (const piece of pieces) {
        if (this.#isStopped || piece.text === '') continue;
        // LangChain does not say when the reasoning ends.
        if (this.#isReasoning && piece.kind !== 'reasoning') await this.#tell(await this.gate.endReasoning());
        this.#isReasoning = piece.kind === 'reasoning';
        const released = await this.gate.write(piece);
        if (released.length > 0) await this.#tell(released);
      }
    } catch (error) {
      this.#isStopped = true;
      this.#denied.reject(error);
    }
  }

  async #tell(pieces: Piece[]): Promise<void> {
    for (const piece of pieces) await (await this.#telling()).chunk(this.#chunks.chunkOf(piece));
  }

  #telling(): Promise<ToldResponse> {
    this.#told ??= this.#begin();
    return this.#told;
  }

  async #begin(): Promise<ToldResponse> {
    const [model, messages, runId, , extra, tags = [], metadata = {}, name] = this.#start;
    const feeders = this.callbacks.feeders.copy();
    feeders.addTags(tags, false);
    feeders.addMetadata(metadata, false);
    const [run] = await feeders.handleChatModelStart(model, messages, runId, undefined, extra, [], {}, name);
    return new ToldResponse(run as CallbackManagerForLLMRun);
  }
}
