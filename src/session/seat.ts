import type { Json } from '../record/json.js';
import type { Decoded } from './decode.js';
import type { Envelope } from './turn.js';

/** What one role has sent and received in a run. */
export class Seat {
  readonly history: Envelope[] = [];
  /** The same messages, with their JSON. */
  readonly #decoded: Decoded[] = [];
  /** Filled on demand, since only an agent asks. */
  readonly #jsonByEnvelope = new Map<Envelope, Json>();
  readonly labels = new Set<string>();
  /** How many it has sent. */
  spoken = 0;
  latestHeard: Decoded | undefined;

  constructor(readonly role: string) {}

  add(envelope: Envelope, decoded: Decoded): void {
    this.history.push(envelope);
    this.#decoded.push(decoded);
    if (envelope.labels) for (const label of envelope.labels) this.labels.add(label);
    if (envelope.from === this.role) this.spoken++;
    else this.latestHeard = decoded;
  }

  /** The payload as the journal has it. `undefined` for a message that is not in the history. */
  jsonOf(envelope: Envelope): Json | undefined {
    const known = this.#jsonByEnvelope;
    while (known.size < this.history.length)
      known.set(this.history[known.size] as Envelope, (this.#decoded[known.size] as Decoded).json);
    return known.get(envelope);
  }
}
