/** The four profiles of section 7. */
import { z } from 'zod';
import { APPROVAL_POLICIES, CONFLICT_POLICIES, type Composition, PROFILES } from '../record/types.js';
import { type CheckedVerdict, hostError, permits } from './checked-verdict.js';
import type { Combined, Emission } from './emission.js';

/**
 * Gives the knobs that the profile consults, with their defaults, and no others: the form that a record needs.
 *
 * The specification's default for `on_approval` is `stop`, under which an approval skips every later interceptor.
 * That holds only for a host that names the profile. Our own default asks them all.
 */
export const compositionSchema = z
  .strictObject({
    profile: z.enum(PROFILES).optional(),
    on_approval: z.enum(APPROVAL_POLICIES).optional(),
    on_disagreement: z.enum(CONFLICT_POLICIES).default('deny'),
    on_transform_conflict: z.enum(CONFLICT_POLICIES).default('deny'),
  })
  .transform(({ profile, on_approval, on_disagreement, on_transform_conflict }): Composition => {
    if (profile === undefined) return { profile: 'sequential/first_deny', on_approval: on_approval ?? 'resume' };
    if (profile === 'sequential/first_deny') return { profile, on_approval: on_approval ?? 'stop' };
    if (profile === 'parallel/strictest') return { profile, on_transform_conflict };
    return profile === 'parallel/unanimous' ? { profile, on_disagreement } : { profile };
  });

const isTransform = ({ recorded }: CheckedVerdict): boolean => recorded.decision === 'transform';

/** The first plain deny, else the first liftable one, else the last transform, else the first allow, which decides nothing. */
function strictest(verdicts: readonly CheckedVerdict[]): Combined {
  let index = verdicts.findIndex((verdict) => !permits(verdict) && !verdict.recorded.approval);
  if (index < 0) index = verdicts.findIndex((verdict) => !permits(verdict));
  if (index < 0) index = verdicts.findLastIndex(isTransform);
  return { verdict: verdicts[Math.max(index, 0)] as CheckedVerdict, decidedBy: index < 0 ? null : index };
}

function synthesized(code: 'transform_conflict' | 'composition_disagreement', policy: string | undefined): Combined {
  const verdict = hostError(code);
  if (policy === 'approval') verdict.recorded.approval = {};
  return { verdict, decidedBy: null };
}

function liftIfAllowed(emission: Emission, combined: Combined): Combined | Promise<Combined> {
  return emission.mayLift(combined.verdict) ? emission.lift(emission.unite(combined)) : combined;
}

async function firstDeny(emission: Emission): Promise<Combined> {
  let lastTransform: Combined = { verdict: { recorded: { decision: 'allow' } }, decidedBy: null };
  for (const registration of emission.registrations) {
    const answer = emission.ask(registration);
    let step: Combined = {
      verdict: answer instanceof Promise ? await answer : answer,
      decidedBy: emission.verdicts.length,
    };
    emission.note(step.verdict);
    if (emission.mayLift(step.verdict)) {
      step = await emission.lift(step);
      if (emission.policy.composition.on_approval === 'stop') return step;
    } else {
      const failure = emission.apply(step.verdict);
      if (failure) return { verdict: failure, decidedBy: null };
    }
    if (!permits(step.verdict)) return step;
    if (isTransform(step.verdict)) lastTransform = step;
  }
  return lastTransform;
}

async function runAll(emission: Emission): Promise<Combined> {
  for (const registration of emission.registrations) {
    const answer = emission.ask(registration);
    const verdict = answer instanceof Promise ? await answer : answer;
    const failure = emission.apply(verdict);
    emission.note(failure ?? verdict);
    if (failure) return { verdict: failure, decidedBy: null };
    if (emission.signal?.aborted && !permits(verdict)) break;
  }
  return liftIfAllowed(emission, strictest(emission.verdicts));
}

/** Starts every interceptor before it waits for any. */
async function askAll(emission: Emission): Promise<CheckedVerdict[]> {
  for (const answer of emission.registrations.map((registration) => emission.ask(registration))) {
    emission.note(answer instanceof Promise ? await answer : answer);
  }
  return emission.verdicts;
}

async function parallelStrictest(emission: Emission): Promise<Combined> {
  const verdicts = await askAll(emission);
  const winner = strictest(verdicts);
  if (!isTransform(winner.verdict)) return liftIfAllowed(emission, winner);
  if (verdicts.filter(isTransform).length > 1) {
    return liftIfAllowed(
      emission,
      synthesized('transform_conflict', emission.policy.composition.on_transform_conflict),
    );
  }
  const failure = emission.apply(winner.verdict);
  return failure ? { verdict: failure, decidedBy: null } : winner;
}

async function unanimous(emission: Emission): Promise<Combined> {
  const verdicts = await askAll(emission);
  if (verdicts.every(({ recorded }) => recorded.decision === 'allow')) return strictest(verdicts);
  return liftIfAllowed(emission, synthesized('composition_disagreement', emission.policy.composition.on_disagreement));
}

/** Each gives the winner, without the warnings and labels of the others. None rejects. */
export const COMPOSE: Record<Composition['profile'], (emission: Emission) => Promise<Combined>> = {
  'sequential/first_deny': firstDeny,
  'sequential/run_all': runAll,
  'parallel/strictest': parallelStrictest,
  'parallel/unanimous': unanimous,
};
