import { isObject, parseJson } from '../../record/json.js';
import { changesReleasedText, type Judges } from './judges.js';
import { TextGate } from './text-gate.js';

/** A JSON escape. The group is one that the text ends within. */
const ESCAPE = /\\u.{4}|\\[^u]|(\\.*$)/gs;
/** A string, which may lack its end; a whole number; or white space. */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*)("?)|(-?\d[\d.eE+-]*(?=[\s,\]}]))|\s+/gs;

/** The start of a JSON text, spelled as `JSON.stringify` would. */
function respelled(start: string): string {
  return start.replace(TOKEN, (_, string, closingQuote, number) => {
    // Models put line breaks in strings as they are, and some frameworks take that.
    const text = string && parseJson(`${string.replaceAll('\n', '\\n')}"`);
    if (string) return JSON.stringify(text ?? '').slice(0, -1) + closingQuote;
    return number ? String(Number(number)) : '';
  });
}

function isSameJson(a: string, b: string): boolean {
  const value = parseJson(a);
  return value !== undefined && JSON.stringify(value) === JSON.stringify(parseJson(b));
}

/**
 * The arguments of one tool call, as JSON text. The judges read it with its escapes resolved, so that none hides a
 * secret. Half a JSON text is no target, so from a finding on, the rest waits for the verdict on the whole response.
 */
export class ToolInputLane {
  given = '';
  released = '';
  readonly #gate: TextGate;
  /** Text that the gate has, as the model spelled it; and an escape that is not whole yet. */
  #waiting = '';
  #unfinished = '';
  #isHeld = false;

  constructor(judges: Judges) {
    this.#gate = new TextGate(judges);
  }

  get isWhole(): boolean {
    return isObject(parseJson(this.given));
  }

  /** Gives what may go out now. Throws `StreamFault`. */
  write(delta: string): string {
    this.given += delta;
    if (this.#isHeld) return '';
    const text = this.#unfinished + delta;
    this.#unfinished = '';
    const resolved = text.replace(ESCAPE, (sequence, unfinished = '') => {
      this.#unfinished = unfinished;
      return unfinished ? '' : ((parseJson(`"${sequence}"`) as string | undefined) ?? '\ufffd');
    });
    this.#waiting += text.slice(0, text.length - this.#unfinished.length);
    const clean = this.#gate.write(resolved);
    this.#isHeld = this.#gate.hasFinding;
    return this.#take(clean.length);
  }

  /** The text that makes what has gone out into the arguments that passed. Throws `StreamFault`. */
  restOf(passed: string): string {
    if (passed.startsWith(this.released)) return passed.slice(this.released.length);
    if (isSameJson(this.given, passed)) return this.given.slice(this.released.length);
    const start = respelled(this.released);
    const rest = passed.slice(start.length);
    if (this.isWhole ? isSameJson(this.released + rest, passed) : passed.startsWith(start)) return rest;
    // What is no JSON object is judged as text, under `value`.
    const { value } = (parseJson(passed) ?? {}) as { value?: unknown };
    if (!this.isWhole && typeof value === 'string' && value.startsWith(this.released))
      return value.slice(this.released.length);
    throw changesReleasedText();
  }

  #take(characters: number): string {
    let end = 0;
    for (let left = characters; left > 0; left--) {
      if (this.#waiting[end] !== '\\') end += 1;
      else end += this.#waiting[end + 1] === 'u' ? 6 : 2;
    }
    if (end === 0) return '';
    const text = this.#waiting.slice(0, end);
    this.#waiting = this.#waiting.slice(end);
    this.released += text;
    return text;
  }
}
