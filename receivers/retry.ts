import { setTimeout as sleep } from 'node:timers/promises';
import type { Arrival, Intake } from '../src/pipeline/contracts.js';

const PAUSE_MS = 250;

/** For a receiver that pulls: offers until the pipelines have it, or the signal aborts. The intake logs why they did not. */
export async function acceptPatiently(intake: Intake, arrival: Arrival, signal: AbortSignal): Promise<void> {
  while (!(await intake.accept(arrival).catch(() => undefined))) await sleep(PAUSE_MS, undefined, { signal });
}
