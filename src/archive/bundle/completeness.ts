/** Whether some records are a whole session: from `agent_startup` to `agent_shutdown`, with no number missing. */
import { beginsRun, isGap, isNumbered } from '../../record/sequence.js';
import type { InterceptionRecord } from '../../record/types.js';

/** Each run of a resumed session begins at the next multiple of this. */
const RUN_NUMBERS = 1e9;

export interface Completeness {
  /** Empty for a complete session. */
  missing: string[];
  /** Whether numbers are missing between two records of one run. */
  hasHole: boolean;
}

type Step = Pick<InterceptionRecord, 'sequence' | 'interception_point'>;

const numbers = (from: number, to: number): string => (from === to ? `sequence ${from}` : `sequences ${from} to ${to}`);
const endsRun = ({ interception_point }: Step): boolean => interception_point === 'agent_shutdown';

/** What is missing between two neighbours. `earlier` is absent at the start. */
function missingBefore(later: Step, earlier: Step | undefined): string[] {
  const last = earlier?.sequence ?? -1;
  const { sequence } = later;
  const runStart = Math.floor(sequence / RUN_NUMBERS) * RUN_NUMBERS;
  if (runStart <= last + 1) return sequence > last + 1 ? [numbers(last + 1, sequence - 1)] : [];
  const firstUnseenRun = Math.ceil((last + 1) / RUN_NUMBERS) * RUN_NUMBERS;
  return [
    ...(earlier && !endsRun(earlier) ? [`agent_shutdown after sequence ${last}`] : []),
    ...(firstUnseenRun < runStart ? [`every run from sequence ${firstUnseenRun} until sequence ${runStart}`] : []),
    ...(sequence > runStart ? [numbers(runStart, sequence - 1)] : []),
  ];
}

export function completenessOf(records: readonly Step[]): Completeness {
  const steps = records.filter(isNumbered).sort((a, b) => a.sequence - b.sequence);
  const [first] = steps;
  const last = steps.at(-1);
  if (!first || !last) return { missing: ['agent_startup', 'agent_shutdown'], hasHole: false };
  const missing = [
    ...(beginsRun(first) ? [] : ['agent_startup']),
    ...steps.flatMap((step, at) => missingBefore(step, steps[at - 1])),
    ...(endsRun(last) ? [] : [`agent_shutdown after sequence ${last.sequence}`]),
  ];
  const hasHole = steps.some(
    (step, at) => at > 0 && isGap((steps[at - 1] as Step).sequence, step.sequence, beginsRun(step)),
  );
  return { missing, hasHole };
}
