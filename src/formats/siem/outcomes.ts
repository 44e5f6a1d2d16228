import type { Outcome } from '../../record/outcome.js';

interface Row {
  action_id: number;
  action: string;
  disposition_id: number;
  disposition: string;
  /** OCSF's scale: 1 is informational, 2 low and 3 medium. */
  severity: number;
  ecsType: readonly string[];
}

const row = (action: [number, string], disposition: [number, string], severity: number, ...ecsType: string[]): Row => ({
  action_id: action[0],
  action: action[1],
  disposition_id: disposition[0],
  disposition: disposition[1],
  severity,
  ecsType,
});

export const OUTCOMES: Record<Outcome, Row> = {
  observed: row([3, 'Observed'], [17, 'Logged'], 1, 'info'),
  waiting: row([99, 'Waiting'], [99, 'Waiting'], 1, 'info'),
  error: row([2, 'Denied'], [27, 'Error'], 3, 'denied'),
  expired: row([2, 'Denied'], [99, 'Expired'], 2, 'denied'),
  rejected: row([2, 'Denied'], [25, 'Rejected'], 2, 'denied'),
  denied: row([2, 'Denied'], [2, 'Blocked'], 2, 'denied'),
  transformed: row([4, 'Modified'], [11, 'Corrected'], 1, 'allowed', 'change'),
  approved: row([1, 'Allowed'], [8, 'Approved'], 1, 'allowed'),
  allowed: row([1, 'Allowed'], [1, 'Allowed'], 1, 'allowed'),
};
