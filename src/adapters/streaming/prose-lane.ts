import { changesReleasedText, type Judges } from './judges.js';
import { type EmitText, TextGate } from './text-gate.js';

/** Some text of the part of a response that has this id. */
export interface PartText {
  id: string;
  text: string;
}

/**
 * All the text of a response, or all its reasoning. That may come in several parts, which the interceptors see either
 * joined or apart. So text around a seam goes out only if it is clean both ways, and otherwise waits for the end.
 */
export class ProseLane {
  /** All that the model has given, and all that has gone out. */
  given = '';
  released = '';
  #gate: TextGate;
  /** The parts that the gate's unreleased text belongs to, in order. */
  #owners: { id: string; length: number }[] = [];
  readonly #seen = new Set<string>();
  #current: string | undefined;
  #isHeld = false;

  constructor(
    private readonly judges: Judges,
    private readonly emitText: EmitText,
  ) {
    this.#gate = new TextGate(judges);
  }

  /** Releases nothing more. */
  hold(): void {
    this.#isHeld = true;
  }

  /** Gives what may go out now. It is a promise only if a finding needs an emission. */
  write({ id, text }: PartText): PartText[] | Promise<PartText[]> {
    this.given += text;
    // Parts that take turns do not arrive in the order in which they are judged.
    if (id !== this.#current && this.#seen.has(id) && this.judges.all.length > 0) this.hold();
    // A judge that cannot split text has spoken only of the parts as they are joined.
    if (id !== this.#current && this.#seen.size > 0 && this.judges.whole.length > 0) this.hold();
    if (this.#isHeld) return [];
    this.#current = id;
    this.#seen.add(id);
    const last = this.#owners.at(-1);
    if (last?.id === id) last.length += text.length;
    else this.#owners.push({ id, length: text.length });

    const clean = this.#share(this.#gate.write(text));
    if (!this.#gate.hasFinding) return clean;
    if (this.#owners.length > 1) this.hold();
    return this.#isHeld ? clean : this.#afterEmission(id, clean);
  }

  /** For a part that is never joined with the next. Gives its last word, if the judges can tell that it is clean. */
  endPart(): PartText[] {
    const { unreleased } = this.#gate;
    if (this.#isHeld || this.judges.whole.length > 0 || !this.judges.isCleanByItself(unreleased)) return [];
    this.#gate = new TextGate(this.judges);
    this.#current = undefined;
    return this.#share(unreleased);
  }

  /** What has not gone out of each of the parts that passed. Throws `StreamFault`. */
  restOf(passed: readonly string[]): string[] {
    if (!passed.join('').toWellFormed().startsWith(this.released.toWellFormed())) throw changesReleasedText();
    let released = this.released.length;
    return passed.map((text) => {
      const rest = text.slice(released);
      released = Math.max(0, released - text.length);
      return rest;
    });
  }

  async #afterEmission(id: string, earlier: PartText[]): Promise<PartText[]> {
    const text = await this.#gate.emit(this.emitText);
    const { length } = this.#gate.unreleased;
    this.#owners = length > 0 ? [{ id, length }] : [];
    this.released += text;
    return text === '' ? earlier : [...earlier, { id, text }];
  }

  /** Shares out clean text among the parts that it came from. */
  #share(clean: string): PartText[] {
    const shares: PartText[] = [];
    for (let start = 0; start < clean.length; ) {
      const owner = this.#owners[0] as { id: string; length: number };
      const text = clean.slice(start, start + owner.length);
      shares.push({ id: owner.id, text });
      start += text.length;
      owner.length -= text.length;
      if (owner.length === 0) this.#owners.shift();
    }
    if (shares.length > 1 && !this.judges.isCleanByItself(shares.map(({ text }) => text).join('\n'))) this.hold();
    if (this.#isHeld) return [];
    this.released += clean;
    return shares;
  }
}
