import { ApprovalPending } from '../intercept/errors.js';
import { JournalError } from '../journal/errors.js';
import type { Branch, Exchange, Step } from '../protocol/steps.js';
import { SESSION } from '../record/semconv.js';
import { isError, typeOf } from '../support/errors.js';
import type { SessionSpan } from '../tracing/session-spans.js';
import type { StepPlace } from '../tracing/signals.js';
import { allOrWaiting } from './concurrent.js';
import type { Decoded } from './decode.js';
import { InvalidMessage, SessionError } from './errors.js';
import { isRefusal } from './guard.js';
import type { Participant } from './participant.js';
import { Seat } from './seat.js';
import { Stage, type Surroundings } from './stage.js';
import type { Envelope } from './turn.js';

/** A run of steps that happen one after another: the whole protocol, or one parallel branch. */
interface Track {
  prefix: string;
  count: number;
  transcript: Envelope[];
}

const branchOf = ({ branches }: Exchange, { type }: Decoded): Branch | undefined =>
  branches.find((branch) => branch.type.name === type.name);

/** Takes a run through its protocol: recalls what the journal has, and asks the participants for the rest. */
export class Walk {
  readonly #seats: Map<string, Seat>;

  constructor(
    private readonly run: Surroundings,
    private readonly cast: ReadonlyMap<string, Participant>,
    /** The journal's decisions, decoded, by position. */
    private readonly recalled: ReadonlyMap<string, Decoded>,
    private readonly span: SessionSpan,
  ) {
    this.#seats = new Map([...cast.keys()].map((role) => [role, new Seat(role)]));
  }

  async through(steps: readonly Step[]): Promise<Envelope[]> {
    return this.#track(steps, '', true);
  }

  async #track(steps: readonly Step[], prefix: string, isFinal: boolean): Promise<Envelope[]> {
    const track: Track = { prefix, count: 0, transcript: [] };
    await this.#steps(steps, track, isFinal);
    return track.transcript;
  }

  /** Gives whether the steps ended in a `repeat`. `isFinal` says that the protocol ends where they do. */
  async #steps(steps: readonly Step[], track: Track, isFinal: boolean): Promise<boolean> {
    for (let index = 0; index < steps.length; index++) {
      const step = steps[index] as Step;
      const isLast = isFinal && index === steps.length - 1;
      if (step.kind === 'repeat') return true;
      if (step.kind === 'loop') {
        while (await this.#steps(step.steps, track, isLast));
        continue;
      }
      const position = track.prefix + track.count++;
      if (step.kind === 'par') {
        for (const envelope of await this.#parallel(step.branches, position, isLast)) track.transcript.push(envelope);
        continue;
      }
      // A recalled step takes microseconds, so most of them need no look at the clock.
      const pause = track.count % 32 === 0 || !this.recalled.has(position) ? this.run.budget.pause() : undefined;
      if (pause) await pause;
      const place = { position, from: step.from, to: step.to };
      const branch = this.#recall(step, place, track) ?? (await this.#live(step, place, track, isLast));
      if (branch.steps.length > 0 && (await this.#steps(branch.steps, track, isLast))) return true;
    }
    return false;
  }

  /** The transcript has one branch after the other, so it does not depend on timing. */
  async #parallel(branches: readonly (readonly Step[])[], position: string, isFinal: boolean): Promise<Envelope[]> {
    const tracks = branches.map((steps, index) => this.#track(steps, `${position}.${index}.`, isFinal));
    return (await allOrWaiting(tracks, this.run.budget)).flat();
  }

  #recall(step: Exchange, place: StepPlace, track: Track): Branch | undefined {
    const decoded = this.recalled.get(place.position);
    const entry = decoded && this.run.ledger?.recalled.decisions.get(place.position);
    if (!decoded || !entry) return undefined;
    this.run.budget.signal.throwIfAborted();
    const branch = branchOf(step, decoded);
    if (!branch)
      throw new JournalError(
        `${this.run.ledger?.place}, line ${entry.line}: step ${place.position} has no such message`,
      );
    this.#deliver(place, decoded, entry.labels, track);
    if (this.span.isRecording) {
      const span = this.span.step(place, this.cast.get(place.from)?.kind === 'model', true);
      span.set({ [SESSION.message]: decoded.type.name });
      span.end();
    }
    const { observers } = this.run;
    if (observers.exist) observers.tell({ type: 'step.recalled', ...place, message: decoded.type.name }, decoded.json);
    return branch;
  }

  async #live(step: Exchange, place: StepPlace, track: Track, isLast: boolean): Promise<Branch> {
    const { budget, observers, ledger, approvals, guard } = this.run;
    const { position, from, to } = place;
    const speaker = this.cast.get(from) as Participant;
    const hearer = this.cast.get(to) as Participant;
    this.#checkMayRun(position);
    budget.beginStep();
    const span = this.span.step(place, speaker.kind === 'model', false);
    if (observers.exist) observers.tell({ type: 'step.started', ...place });
    try {
      const held = approvals?.hasRequests(position) ? await approvals.held(position) : undefined;
      const offer = step.branches.map(({ type }) => type);
      const stage = new Stage(this.run, place, this.#seat(from), offer, span, held);
      const resumedOutput = held && stage.resumeAt('output');
      const speaking = resumedOutput ?? (held && stage.resumeAt('input')) ?? speaker.speak(stage);
      let said = 'then' in speaking ? await speaking : speaking;
      const branch = branchOf(step, said) as Branch;
      const isOutput = hearer.kind === 'outside' || (isLast && branch.steps.length === 0);
      if (guard && isOutput && !resumedOutput) said = await stage.output(said);
      const message = said.type.name;
      const labels = stage.labelList;
      const written = ledger?.append({ type: 'decision', position, from, to, message, payload: said.json, labels });
      if (written) await written;
      const envelope = this.#deliver(place, said, labels, track);
      if (span.isRecording) span.set({ [SESSION.message]: message });
      if (observers.exist) observers.tell({ type: 'step.delivered', ...place, message }, said.json);
      if (hearer.hear) await stage.call(() => hearer.hear?.(envelope));
      if (approvals?.hasRequests(position)) await approvals.release(position);
      return branch;
    } catch (error) {
      span.fail(error);
      await this.#onFailure(place, error);
      throw error;
    } finally {
      span.end();
    }
  }

  /** Throws `SessionError`. */
  #checkMayRun(position: string): void {
    const { ledger, guard } = this.run;
    const denial = ledger?.recalled.denials.get(position);
    if (denial) {
      const cause = `its result was denied in an earlier run (${denial.reason ?? 'no reason given'})`;
      throw new SessionError(`step ${position} may not run again: ${cause}. Start a new session`);
    }
    // Otherwise a worker that lacks its emitter would run what an approver has not allowed.
    if (!guard?.enforces && this.run.approvals?.hasRequests(position))
      throw new SessionError(
        `step ${position} has asked for an approval, so the session needs its emitter, in the mode enforce`,
      );
  }

  async #onFailure(place: StepPlace, error: unknown): Promise<void> {
    const { budget, observers, approvals } = this.run;
    if (isError(error, ApprovalPending)) {
      observers.tell({ type: 'step.waiting', ...place, approvals: [...error.ids] });
      return;
    }
    observers.tell({ type: 'step.failed', ...place, error: typeOf(error) });
    if (error === budget.signal.reason) return;
    if (isError(error, InvalidMessage)) error.message = `step ${place.position}, by ${place.from}: ${error.message}`;
    if (!isError(error, InvalidMessage) && !isRefusal(error)) return;
    // What the step holds would only fail again.
    await approvals?.revokeTransforms(place.position);
    await approvals?.release(place.position);
  }

  #deliver({ position, from, to }: StepPlace, decoded: Decoded, labels: string[] | undefined, track: Track): Envelope {
    const plain = { position, from, to, message: decoded.type.name, payload: decoded.payload };
    const envelope = Object.freeze(labels ? { ...plain, labels: Object.freeze(labels) } : plain);
    this.#seat(from).add(envelope, decoded);
    this.#seat(to).add(envelope, decoded);
    track.transcript.push(envelope);
    return envelope;
  }

  #seat(role: string): Seat {
    return this.#seats.get(role) as Seat;
  }
}
