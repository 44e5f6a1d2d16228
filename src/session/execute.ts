import { randomUUID } from 'node:crypto';
import { ApprovalPending, AuditUnavailable } from '../intercept/errors.js';
import { JournalError } from '../journal/errors.js';
import { START } from '../journal/format.js';
import type { RunEnding } from '../journal/journal.js';
import { Ledger } from '../journal/ledger.js';
import type { Protocol } from '../protocol/protocol.js';
import { now } from '../record/time.js';
import { ignore, isError, messageOf, typeOf } from '../support/errors.js';
import { Observers } from '../tracing/observers.js';
import { SessionSpan } from '../tracing/session-spans.js';
import type { Tracer } from '../tracing/signals.js';
import { Budget } from './budget.js';
import { type Decoded, decodeJson } from './decode.js';
import { Cancelled } from './errors.js';
import { Guard, requestsLeftBy } from './guard.js';
import type { SessionSettings } from './options.js';
import type { Participant } from './participant.js';
import { RunApprovals } from './run-approvals.js';
import type { Envelope } from './turn.js';
import { Walk } from './walk.js';

/** All that a run needs. */
export interface Plan {
  protocol: Omit<Protocol, 'edges'>;
  cast: ReadonlyMap<string, Participant>;
  tools: string[];
  settings: SessionSettings;
  tracers: readonly Tracer[];
  /** How often the session has run under this id, for one with no journal to say so. */
  earlierRuns: number;
  cancel: AbortSignal | undefined;
}

/** All of them before anything runs or is written, so that a journal that no longer fits changes nothing. */
async function decodeDecisions(
  ledger: Ledger | undefined,
  { messages }: Plan['protocol'],
): Promise<Map<string, Decoded>> {
  const decoded = new Map<string, Decoded>();
  for (const { position, message, payload, line } of ledger?.recalled.decisions.values() ?? []) {
    try {
      const type = messages.get(message);
      if (!type) throw new Error('the protocol has no such message');
      const result = decodeJson(type, payload);
      decoded.set(position, result instanceof Promise ? await result : result);
    } catch (error) {
      throw new JournalError(`${ledger?.place}, line ${line}: step ${position} no longer decodes: ${messageOf(error)}`);
    }
  }
  return decoded;
}

async function perform(
  plan: Plan,
  budget: Budget,
  ledger: Ledger | undefined,
  recalled: Map<string, Decoded>,
): Promise<Envelope[]> {
  const { protocol, settings } = plan;
  const { emitter, agentId = [...plan.cast.keys()].join('+'), tenantId, actor, conversationId } = settings;
  const sessionId = ledger?.sessionId ?? settings.id ?? randomUUID();
  const earlier = ledger?.recalled.runs;
  const run = earlier?.length ?? plan.earlierRuns;
  const observers = new Observers(plan.tracers, sessionId);
  const approvals = ledger && new RunApprovals(ledger);
  const who = { agentId, sessionId, tenantId, actor, conversationId };
  const guard = emitter && new Guard(emitter, who, run, ledger, approvals, observers);
  const span = SessionSpan.forRun(
    sessionId,
    { agent: agentId, protocol: protocol.id, run, conversationId },
    earlier?.findLast((it) => it.trace_id),
  );

  let ending: { outcome: 'completed' | 'error' | 'cancelled' | 'waiting'; error?: string } = { outcome: 'completed' };
  let opened: Guard | undefined;
  observers.tell({ type: 'session.started', protocol: protocol.id, run });
  try {
    await approvals?.releaseClosed();
    // The run is in the journal before its first record exists, so the next run takes other sequence numbers.
    await ledger?.begin({ type: 'run', at: now(), ...span.ids });
    opened = guard;
    const startup = { occasion: { position: START }, signal: budget.signal };
    await span.within(() => guard?.pass(guard.contexts.agentStartup(plan.tools), startup));
    const surroundings = { sessionId, protocolId: protocol.id, budget, observers, guard, ledger, approvals };
    return await new Walk(surroundings, plan.cast, recalled, span).through(protocol.steps);
  } catch (error) {
    budget.stop(error);
    span.fail(error);
    if (isError(error, ApprovalPending)) ending = { outcome: 'waiting' };
    else ending = { outcome: isError(error, Cancelled) ? 'cancelled' : 'error', error: typeOf(error) };
    throw error;
  } finally {
    // The specification has no reason for a run that will go on later.
    const reason = ending.outcome === 'waiting' ? 'cancelled' : ending.outcome;
    // Nothing is left to prevent, so neither a deny nor a failing sink matters.
    await span.within(() => opened?.pass(opened.contexts.agentShutdown(reason), {}).catch(ignore));
    span.end();
    observers.tell({ type: 'session.ended', ...ending, steps: budget.steps, tokens: budget.tokens });
  }
}

/** A run that was stopped from outside, or by a store that was down, is worth trying again as it is. */
function endingAfter(error: unknown): RunEnding {
  const waitsFor = requestsLeftBy(error);
  if (waitsFor.length > 0) return { status: 'waiting', waitsFor };
  const isTemporary = isError(error, Cancelled) || isError(error, JournalError) || isError(error, AuditUnavailable);
  return { status: isTemporary ? 'unfinished' : 'failed', waitsFor: [] };
}

/** One run of a session. When it settles, the journal is free for the next. */
export async function execute(plan: Plan): Promise<Envelope[]> {
  const { journal, id, limits } = plan.settings;
  const budget = new Budget(limits, plan.cancel);
  let ledger: Ledger | undefined;
  let ending: RunEnding | undefined;
  try {
    ledger = await (journal && Ledger.open(journal, plan.protocol.id, id));
    const lost = ledger?.lost;
    lost?.addEventListener('abort', () => budget.stop(lost.reason));
    const recalled = await budget.race(decodeDecisions(ledger, plan.protocol));
    const transcript = await perform(plan, budget, ledger, recalled).catch((error) => {
      ending = endingAfter(error);
      throw error;
    });
    ending = { status: 'finished', waitsFor: [] };
    return transcript;
  } finally {
    budget.close();
    await ledger?.close(ending);
  }
}
