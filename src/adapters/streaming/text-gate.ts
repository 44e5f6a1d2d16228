/**
 * Decides how much of one growing text may go out. The model's text stands in three stretches:
 *
 *     released | ready | open
 *                      ^ the last split that the splitting judges accept
 *
 * `ready` has passed the splitting judges, and waits for the others to call it clean. With none of those, it is empty.
 */
import { changesReleasedText, type Judges, type TextPoint } from './judges.js';

/** Emits some text at a point, and gives the content that passed. */
export type EmitText = (point: TextPoint, text: string) => Promise<unknown>;

/** An emission has the text from its start. Past this length it begins at the last emission, so the cost stays linear. */
const WINDOW = 1024;
/** A judge that cannot tell where a finding ends is stuck on one if it holds this much, and calls the later half clean. */
const STUCK = 32;

const endsInsideCharacter = (text: string, end: number): boolean => (text.charCodeAt(end - 1) & 0xfc00) === 0xd800;

export class TextGate {
  #released = '';
  #ready = '';
  #open = '';
  /** The model's text from the start of the window to the split, and what has been released of that. */
  #window = { given: '', released: '' };
  /** How much of `open` the next emission takes. It is `undefined` while no emission would help. */
  #dueUpTo: number | undefined;
  /** How many characters must still come before the judges are asked again, and must wait before the next emission. */
  #askIn = 0;
  #emitAt = 0;

  constructor(private readonly judges: Judges) {}

  get unreleased(): string {
    return this.#ready + this.#open;
  }

  /** Whether there is a finding that `emit` should put before the interceptors. */
  get hasFinding(): boolean {
    return this.#dueUpTo !== undefined && this.unreleased.length >= this.#emitAt;
  }

  /** Adds text, and gives what is now clean. That is the model's own text. Throws `StreamFault`. */
  write(delta: string): string {
    const { judges } = this;
    if (judges.all.length === 0) return delta;
    this.#open += delta;
    this.#dueUpTo = undefined;
    this.#askIn -= delta.length;
    if (this.#askIn > 0) return '';

    let split = judges.commonSplit(this.#open);
    if (endsInsideCharacter(this.#open, split)) split--;
    if (split > 0 && !judges.isCleanUpTo(this.#open, split)) this.#dueUpTo = split;
    else this.#ready += this.#takeOpen(split);
    const clean = this.#release(judges.cleanAfter(this.#released, this.#ready));
    const isStuck = clean === '' && this.#ready.length >= STUCK;
    if (isStuck && judges.beginsClean(this.#ready.slice(this.#ready.length / 2))) this.#dueUpTo ??= 0;
    // A judge reads all that it is given, so a long text is shown less often. That keeps the whole cost linear.
    this.#askIn = this.unreleased.length / 8 + (judges.whole.length > 0 ? this.#released.length / 256 : 0);
    return clean;
  }

  /** Gives the finding its emissions, and resolves to what they let through. Rejects on a deny, or with `StreamFault`. */
  async emit(emitText: EmitText): Promise<string> {
    const { judges } = this;
    const part = this.#open.slice(0, this.#dueUpTo);
    const waiting = this.#ready + part;
    const passed = await this.#passed(this.#window.given + part, emitText);
    if (passed === undefined) return this.#waitForMore();
    if (!passed.startsWith(this.#window.released.toWellFormed())) throw changesReleasedText();

    const rest = passed.slice(this.#window.released.length);
    const clean = judges.cleanAfter(this.#released, rest);
    // Such a judge may have masked the start of a longer secret. So clean text of the model's own must follow the change.
    const isPastChange = clean > 0 && waiting.endsWith(rest.slice(clean - 1));
    if (judges.whole.length > 0 && !isPastChange) return this.#waitForMore();

    this.#takeOpen(part.length);
    this.#ready = rest;
    this.#askIn = 0;
    this.#emitAt = 0;
    const released = this.#release(clean);
    if (judges.whole.length === 0 && this.#window.given.length > WINDOW) this.#window = { given: '', released: '' };
    return released;
  }

  /** `undefined` if a transform has left something other than text, which only the whole response can take. */
  async #passed(given: string, emitText: EmitText): Promise<string | undefined> {
    let text = given.toWellFormed();
    for (const point of this.judges.points) {
      if (!this.judges.object(point, text)) continue;
      const content = await emitText(point, text);
      if (typeof content !== 'string') return undefined;
      text = content;
    }
    return text;
  }

  /** The emission has freed nothing. The next comes when twice as much waits. */
  #waitForMore(): string {
    this.#emitAt = Math.max(STUCK, 2 * this.unreleased.length);
    return '';
  }

  #takeOpen(length: number): string {
    const taken = this.#open.slice(0, length);
    this.#open = this.#open.slice(length);
    this.#window.given += taken;
    return taken;
  }

  #release(length: number): string {
    const text = this.#ready.slice(0, endsInsideCharacter(this.#ready, length) ? length - 1 : length);
    this.#ready = this.#ready.slice(text.length);
    this.#released += text;
    this.#window.released += text;
    return text;
  }
}
