import type { Json } from '../record/json.js';
import { now } from '../record/time.js';
import { swallowRejection } from '../support/errors.js';
import type { Signal, SignalBody, Tracer } from './signals.js';

/** A run's tracers. Each gets copies, and none can reach the run. */
export class Observers {
  constructor(
    private readonly tracers: readonly Tracer[],
    private readonly session: string,
  ) {}

  get exist(): boolean {
    return this.tracers.length > 0;
  }

  tell(body: SignalBody, payload?: Json): void {
    for (const tracer of this.tracers) {
      const signal: Signal = { ...body, session: this.session, at: now() };
      if (signal.type === 'verdict') signal.record = structuredClone(signal.record);
      if (signal.type === 'step.waiting') signal.approvals = [...signal.approvals];
      try {
        if ('message' in signal && tracer.redact) {
          const { message, from, to } = signal;
          const shown = tracer.redact(structuredClone(payload as Json), { message, from, to });
          swallowRejection(shown);
          if (shown !== undefined) signal.payload = shown;
        }
      } catch {
        // A redaction that fails shows nothing.
      }
      try {
        swallowRejection(tracer.observe(signal));
      } catch {
        // A tracer only observes.
      }
    }
  }
}
