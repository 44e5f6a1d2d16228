import { hasSalt, markSalted, withoutSalt } from '../record/salt.js';
import { cutText, MESSAGE_BYTES } from '../record/text.js';
import type { Facts, InterceptionRecord, RecordedVerdict, TraceIds, VerdictSummary } from '../record/types.js';
import type { Consultation } from './approval.js';
import type { CheckedVerdict } from './checked-verdict.js';
import type { Combined, Policy } from './emission.js';
import type { Identities } from './escalation.js';
import { isInterceptionPoint } from './points.js';
import type { Registration } from './registration.js';

/** What a host still knows of an emission whose context it could not build (section 10.3). */
export interface HostFailure {
  /** The type of the error or a path. It becomes the record's message, so it must hold no content. */
  detail?: string;
  session_id?: string;
  sequence?: number;
  timestamp?: string;
}

/** What a record and its facts take from a context. */
export type Heading = Pick<
  InterceptionRecord,
  'interception_point' | 'session_id' | 'sequence' | 'timestamp' | 'trace'
> & {
  facts: Facts;
};

/** The parts of an outcome that only an emission that reached its interceptors has. */
export interface Findings {
  verdicts?: readonly CheckedVerdict[];
  identities?: Identities;
  resolvedBy?: InterceptionRecord['resolved_by'];
}

// biome-ignore lint/suspicious/noExplicitAny: a context that failed validation may be anything
type Unchecked = any;

const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

function readHeading(context: Unchecked, heading: Heading): void {
  const { interception_point: point, sequence } = context;
  if (isInterceptionPoint(point)) heading.interception_point = point;
  if (Number.isSafeInteger(sequence)) heading.sequence = sequence;
  heading.session_id = textOf(context.session?.id) ?? '';
  heading.timestamp = textOf(context.timestamp);
  if (context.trace) {
    const [trace_id, span_id] = [textOf(context.trace.trace_id), textOf(context.trace.span_id)];
    if (trace_id || span_id) heading.trace = { ...(trace_id && { trace_id }), ...(span_id && { span_id }) };
  }
  const { facts } = heading;
  const [agent, tool, model] = [context.agent?.id, context.tool_call?.name, context.model?.id];
  const [tenant, actor, conversation] = [
    context.tenant?.id,
    context.actor?.id,
    context.extensions?.verdictlog?.conversation,
  ];
  if (typeof agent === 'string') facts.agent = agent;
  if (typeof tool === 'string') facts.tool = tool;
  if (typeof model === 'string') facts.model = model;
  if (typeof tenant === 'string') facts.tenant = tenant;
  if (typeof actor === 'string') facts.actor = actor;
  if (typeof conversation === 'string') facts.conversation = conversation;
}

/** Reads what it can of any context, valid or not, and never throws. The context's own trace wins over the active one. */
export function headingOf(context: unknown, trace: TraceIds | undefined): Heading {
  // A record must name one of the eight points; the reference SDKs also fall back on this one.
  const heading: Heading = {
    interception_point: 'agent_startup',
    session_id: '',
    sequence: -1,
    timestamp: undefined,
    trace,
    facts: {},
  };
  try {
    readHeading(context, heading);
  } catch {
    // What was read before a getter threw is all that is known.
  }
  return heading;
}

/** The last consultation is the one that the record tells of. Those before it were all approvals. */
export function approvalFacts(consultations: readonly Consultation[]): Facts {
  const facts: Facts = {};
  const { id, approver } = consultations.at(-1) as Consultation;
  const earlier = consultations.slice(0, -1);
  if (id !== undefined) facts.approval = id;
  if (approver !== undefined) facts.approver = approver;
  if (earlier.some((it) => it.id)) facts.earlier_approvals = earlier.map((it) => it.id).join();
  if (earlier.some((it) => it.approver)) facts.earlier_approvers = earlier.map((it) => it.approver).join();
  return facts;
}

function withMessagesCut(verdict: RecordedVerdict): RecordedVerdict {
  for (const remark of verdict.warnings ? [verdict, ...verdict.warnings] : [verdict]) {
    remark.message &&= cutText(remark.message, MESSAGE_BYTES);
  }
  return verdict;
}

function summaryOf(
  { recorded: { decision, reason } }: CheckedVerdict,
  index: number,
  name: string | undefined,
): VerdictSummary {
  const summary: VerdictSummary = { index, decision };
  if (reason !== undefined) summary.reason = reason;
  if (name !== undefined) summary.name = name;
  return summary;
}

export function buildRecord(
  { mode, composition }: Policy,
  provider: string | null,
  registrations: readonly Registration[],
  heading: Heading,
  { verdict, decidedBy }: Combined,
  { verdicts = [], identities = { provider, input: null, enforced: null }, resolvedBy }: Findings = {},
): InterceptionRecord {
  const record: InterceptionRecord = {
    interception_point: heading.interception_point,
    mode,
    verdict: withMessagesCut(verdict.recorded),
    input_identity: identities.input,
    enforced_identity: identities.enforced,
    identity_provider: identities.provider,
    session_id: heading.session_id,
    sequence: heading.sequence,
    decided_by: decidedBy,
    composition: { ...composition },
    interceptors_registered: registrations.length,
    verdicts: verdicts.map((each, index) => summaryOf(each, index, registrations[index]?.name)),
  };
  // Any sink may be handed this record, so the salt stays behind here and not only in a pipeline.
  if (heading.timestamp !== undefined) record.timestamp = withoutSalt(heading.timestamp);
  // A provider of the host's own may leave the timestamp out of its hash.
  if (identities.provider === 'jcs-sha256' && hasSalt(heading.timestamp)) markSalted(record);
  if (heading.trace) record.trace = heading.trace;
  if (composition.profile.startsWith('sequential')) record.fold_truncated = verdicts.length < registrations.length;
  if (resolvedBy) record.resolved_by = resolvedBy;
  return record;
}
