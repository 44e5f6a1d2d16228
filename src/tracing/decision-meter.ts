import { type Counter, type MeterProvider, metrics } from '@opentelemetry/api';
import type { DecisionLabels } from '../pipeline/decision-counts.js';

/** Adds decisions to the counter `verdictlog.decisions` of the application's meter provider. Never throws. */
export function decisionMeter(): (labels: DecisionLabels, count: number) => void {
  let provider: MeterProvider | undefined;
  let counter: Counter | undefined;
  return (labels, count) => {
    try {
      // Unlike a tracer, a meter that was made before the SDK started stays without effect, so we look each time.
      const current = metrics.getMeterProvider();
      if (current !== provider) {
        provider = current;
        const description = 'Policy decisions, by outcome, point, policy and tool.';
        counter = current
          .getMeter('verdictlog')
          .createCounter('verdictlog.decisions', { description, unit: '{decision}' });
      }
      counter?.add(count, { ...labels });
    } catch {
      // A broken provider must not reach the action that is being audited.
    }
  };
}
