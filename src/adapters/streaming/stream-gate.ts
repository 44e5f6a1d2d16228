/** Incremental mediation (AGENT-HOOKS-0.1, section 12.1), written once for every adapter. docs/streaming.md has the rules. */
import type { HostDenial } from '../../intercept/emission.js';
import type { Registration } from '../../intercept/registration.js';
import { ignore } from '../../support/errors.js';
import { changesReleasedText, Judges, StreamFault, TEXT_POINTS } from './judges.js';
import { type PartText, ProseLane } from './prose-lane.js';
import type { EmitText } from './text-gate.js';
import { ToolInputLane } from './tool-input-lane.js';

/** Some text of one part of a response. The id of a `tool-input` is that of its call. */
export interface Piece extends PartText {
  kind: 'text' | 'reasoning' | 'tool-input';
}

export interface StreamOptions {
  signal?: AbortSignal;
  /** Set this if the content that you emit at `output` has the reasoning too. */
  outputHasReasoning?: boolean;
}

/** The emissions that a gate makes. Each rejects on a deny. */
export interface StreamEmissions {
  response(content: string, finishReason: string, denial?: HostDenial): Promise<{ content: unknown }>;
  output(content: string): Promise<unknown>;
}

const INCOMPLETE: HostDenial = { code: 'streaming_unsupported', message: 'the stream ended before the response did' };

/**
 * Stands between one streamed response and its reader. Give it each piece with `write`, and send on what that gives.
 * At the end, judge the whole response as any other, and send what `restOf` gives. Call one method at a time.
 */
export class StreamGate {
  /** `open`: nothing judges the response. `held`: none of it goes out before its verdict. `gated`: clean text does. */
  readonly mode: 'open' | 'gated' | 'held';
  readonly #prose: Record<'text' | 'reasoning', ProseLane>;
  readonly #toolJudges: Judges;
  readonly #toolInputs = new Map<string, ToolInputLane>();

  /** @internal Use `GuardedRun.stream`. */
  constructor(
    registrations: readonly Registration[] | undefined,
    private readonly options: StreamOptions,
    private readonly emissions: StreamEmissions,
  ) {
    const textJudges = new Judges(registrations ?? [], TEXT_POINTS);
    this.#toolJudges = new Judges(registrations ?? [], ['post_model_call']);
    if (!registrations || textJudges.all.some(({ interceptor }) => !interceptor.cleanPrefix)) this.mode = 'held';
    else this.mode = textJudges.all.length > 0 ? 'gated' : 'open';
    const emitText: EmitText = async (point, text) =>
      point === 'output' ? emissions.output(text) : (await emissions.response(text, 'incremental')).content;
    this.#prose = {
      text: new ProseLane(textJudges, emitText),
      reasoning: new ProseLane(options.outputHasReasoning ? textJudges : this.#toolJudges, emitText),
    };
  }

  /** Whether the model has given something that has not gone out as it was. */
  get hasWithheld(): boolean {
    return this.#lanes().some(({ given, released }) => given !== released);
  }

  /** Resolves to what may go out now. Rejects on a deny: stop the model, and send nothing more. */
  async write(piece: Piece): Promise<Piece[]> {
    const { kind, id, text } = piece;
    if (this.mode === 'held' || text === '') return [];
    try {
      if (kind === 'tool-input') {
        const clean = this.#toolInput(id).write(text);
        return clean === '' ? [] : [{ kind, id, text: clean }];
      }
      const shares = this.#prose[kind].write(piece);
      return (Array.isArray(shares) ? shares : await shares).map((share) => ({ kind, id: share.id, text: share.text }));
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** Call this when a part of the reasoning ends, so that its last word need not wait for the end of the response. */
  async endReasoning(): Promise<Piece[]> {
    if (this.mode !== 'gated') return [];
    try {
      return this.#prose.reasoning.endPart().map((share) => ({ kind: 'reasoning', ...share }));
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** Releases no more text or reasoning. Call this when a part that waits for the verdict must stay ahead of them. */
  holdProse(): void {
    if (this.mode !== 'gated') return;
    this.#prose.text.hold();
    this.#prose.reasoning.hold();
  }

  /**
   * Takes the parts of the response as they have passed, in order, and resolves to what is still to be sent of each.
   * If they do not go on from what has been released, it records a deny and rejects.
   */
  async restOf(passed: readonly Piece[], wasTransformed: boolean): Promise<string[]> {
    try {
      const rests = new Map<Piece, string>();
      for (const kind of ['text', 'reasoning'] as const) {
        const parts = passed.filter((part) => part.kind === kind);
        const texts = this.#prose[kind].restOf(parts.map(({ text }) => text));
        for (const [index, part] of parts.entries()) rests.set(part, texts[index] as string);
      }
      const calls = new Set(passed.filter(({ kind }) => kind === 'tool-input').map(({ id }) => id));
      // A call is also missing if the model never finished it.
      for (const [id, lane] of this.#toolInputs)
        if (wasTransformed && lane.released !== '' && !calls.has(id) && lane.isWhole) throw changesReleasedText();
      return passed.map((part) => rests.get(part) ?? this.#toolInput(part.id).restOf(part.text));
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** The stream has ended before the response did. This records a deny and rejects, unless the emitter only evaluates. */
  async refuseIncomplete(): Promise<void> {
    await this.emissions.response(this.#prose.text.given, 'stream_incomplete', INCOMPLETE);
  }

  /** The model has failed, or the run was cancelled. This leaves a record if the gate has taken any text. Never rejects. */
  async abandon(): Promise<void> {
    if (this.#lanes().every(({ given }) => given === '')) return;
    // A reader who stops is no failure of the host. What that reader has seen is judged, for the trail's sake.
    const isCancelled = this.options.signal?.aborted;
    const recorded = isCancelled
      ? this.emissions.response(this.#prose.text.released, 'cancelled')
      : this.refuseIncomplete();
    await recorded.catch(ignore);
  }

  #lanes(): { given: string; released: string }[] {
    return [this.#prose.text, this.#prose.reasoning, ...this.#toolInputs.values()];
  }

  #toolInput(id: string): ToolInputLane {
    const lane = this.#toolInputs.get(id) ?? new ToolInputLane(this.#toolJudges);
    this.#toolInputs.set(id, lane);
    return lane;
  }

  async #fail(error: unknown): Promise<never> {
    if (error instanceof StreamFault)
      await this.emissions.response(this.#prose.text.given, 'incremental', error.denial);
    throw error;
  }
}
