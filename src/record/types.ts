export const INTERCEPTION_POINTS = [
  'agent_startup',
  'input',
  'pre_model_call',
  'post_model_call',
  'pre_tool_call',
  'post_tool_call',
  'output',
  'agent_shutdown',
] as const;
export const MODES = ['enforce', 'evaluate_only'] as const;
export const DECISIONS = ['allow', 'deny', 'transform'] as const;
export const PROFILES = [
  'sequential/first_deny',
  'sequential/run_all',
  'parallel/strictest',
  'parallel/unanimous',
] as const;
export const APPROVAL_POLICIES = ['stop', 'resume'] as const;
export const CONFLICT_POLICIES = ['deny', 'approval'] as const;
export const RESOLUTIONS = ['approval', 'rejection'] as const;
export const FACT_NAMES = [
  'service',
  'environment',
  'agent',
  'tool',
  'model',
  'tenant',
  'actor',
  'conversation',
  'approver',
  'policy_version',
  'claimed_id',
  'sender',
  'session_scope',
  'approval',
  'earlier_approvals',
  'earlier_approvers',
] as const;

export type InterceptionPoint = (typeof INTERCEPTION_POINTS)[number];
export type Mode = (typeof MODES)[number];
export type Decision = (typeof DECISIONS)[number];
export type FactName = (typeof FACT_NAMES)[number];

export interface Composition {
  profile: (typeof PROFILES)[number];
  on_approval?: (typeof APPROVAL_POLICIES)[number];
  on_disagreement?: (typeof CONFLICT_POLICIES)[number];
  on_transform_conflict?: (typeof CONFLICT_POLICIES)[number];
}

export interface Warning {
  reason?: string;
  message?: string;
}

export interface Evidence {
  artefact?: string;
  verification_pointers?: Record<string, string>;
}

/** A verdict as a record holds it: no transform value, no approval members. */
export interface RecordedVerdict {
  decision: Decision;
  reason?: string;
  message?: string;
  warnings?: Warning[];
  approval?: Record<string, never>;
  transform?: { path: string };
  evidence?: Evidence;
  result_labels?: string[];
}

export interface VerdictSummary {
  index: number;
  decision: Decision;
  reason?: string;
  name?: string;
}

export interface TraceIds {
  trace_id?: string;
  span_id?: string;
}

/**
 * One emission's outcome (AGENT-HOOKS-0.1, section 10.3), in one spelling:
 * the four nullable members are always present, and no other member is ever null.
 */
export interface InterceptionRecord {
  interception_point: InterceptionPoint;
  mode: Mode;
  verdict: RecordedVerdict;
  input_identity: string | null;
  enforced_identity: string | null;
  identity_provider: string | null;
  session_id: string;
  sequence: number;
  decided_by: number | null;
  composition: Composition;
  interceptors_registered: number;
  timestamp?: string;
  trace?: TraceIds;
  declaration?: string;
  verdicts?: VerdictSummary[];
  fold_truncated?: boolean;
  resolved_by?: (typeof RESOLUTIONS)[number];
}

/** Who and what a record is about. */
export type Facts = { [Name in FactName]?: string };

export interface Entry {
  /** 32 hex digits, from the record as it first entered a pipeline. A duplicate has the same id. */
  id: string;
  /** When a pipeline first accepted the record, in RFC 3339. With `received_at`, it is what the sender said. */
  observed_at: string;
  record: InterceptionRecord;
  facts: Facts;
  /** When the last pipeline received the entry, by its own clock. Absent if `observed_at` is that time. */
  received_at?: string;
  /** The identities are hashes of a context with a salt, so a later pipeline leaves them as they are. */
  salted?: true;
}

/** Takes each record. What it returns is awaited only by an emitter with `durable: true`. */
export type RecordSink = (record: InterceptionRecord, facts: Facts) => unknown;
