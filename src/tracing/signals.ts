import type { Redact } from '../record/json.js';
import type { InterceptionRecord } from '../record/types.js';

export interface StepPlace {
  /** The same in every run of the session: `4` is the fifth step, and `4.1.0` the first in its second parallel branch. */
  position: string;
  from: string;
  to: string;
}

/** `error` is the class of an error, since its message may quote a payload. */
export type SignalBody =
  | { type: 'session.started'; protocol: string; run: number }
  | {
      type: 'session.ended';
      outcome: 'completed' | 'error' | 'cancelled' | 'waiting';
      error?: string;
      steps: number;
      tokens: number;
    }
  | { type: 'verdict'; record: InterceptionRecord }
  | (StepPlace &
      (
        | { type: 'step.started' }
        | { type: 'step.delivered' | 'step.recalled'; message: string; payload?: unknown }
        | { type: 'step.waiting'; approvals: string[] }
        | { type: 'step.failed'; error: string }
        | { type: 'model.called'; model: string }
        | { type: 'model.answered'; model: string; inputTokens: number; outputTokens: number }
        | { type: 'model.failed'; model: string; error: string }
        | { type: 'answer.invalid' }
        | { type: 'tool.called' | 'tool.returned'; tool: string }
        | { type: 'tool.failed'; tool: string; error: string }
      ));

export type Signal = SignalBody & { session: string; at: string };

/** An observer of sessions. Whatever it does, throws or returns changes nothing, but a slow one slows each step. */
export interface Tracer {
  /** The signal is the tracer's own. */
  observe(signal: Signal): unknown;
  /** Without it, no signal has a payload. */
  readonly redact?: Redact;
}
