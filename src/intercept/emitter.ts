import { trace } from '@opentelemetry/api';
import { cloneJson } from '../record/json.js';
import { isMarkedSalted, markSalted } from '../record/salt.js';
import { traceOf } from '../record/trace.js';
import type { Facts, InterceptionPoint, InterceptionRecord, RecordSink } from '../record/types.js';
import { parseConfig } from '../support/config.js';
import { within } from '../support/deadline.js';
import { messageOf, swallowRejection } from '../support/errors.js';
import { Log } from '../support/log.js';
import { Ring } from '../support/ring.js';
import { hostError, permits } from './checked-verdict.js';
import { COMPOSE } from './composition.js';
import {
  type Combined,
  Emission,
  type EmitOptions,
  type HostDenial,
  type InterceptorErrorHandler,
  type Policy,
} from './emission.js';
import { AuditUnavailable, InterceptionBlocked } from './errors.js';
import { contentFree, type HostErrorCode } from './host-error.js';
import { type Identifier, identifierFor } from './identity.js';
import { type EmitterOptions, emitterSchema } from './options.js';
import { checkShape } from './points.js';
import { approvalFacts, buildRecord, type Findings, type Heading, type HostFailure, headingOf } from './record.js';
import { type Registration, registrationOf } from './registration.js';
import { Snapshot } from './snapshot.js';
import type { Interceptor } from './verdict.js';

export interface Outcome<Target> {
  record: InterceptionRecord;
  /** What the action must use: a copy of what the interceptors saw, after their transforms. */
  target: Target;
}

/** An outcome, with what an interceptor has thrown on the way to it. */
type Emitted = Outcome<unknown> & { cause?: unknown };

const failedClosed = (code: HostErrorCode, message?: string): Combined => ({
  verdict: hostError(code, message),
  decidedBy: null,
});

const blocks = ({ mode, verdict }: InterceptionRecord): boolean => mode === 'enforce' && verdict.decision === 'deny';

/** The sink gets a copy, so that nothing it does can change what the caller obeys. */
function copyForSink(record: InterceptionRecord): InterceptionRecord {
  const copy = cloneJson(record);
  if (isMarkedSalted(record)) markSalted(copy);
  return copy;
}

function givenTarget(context: unknown): unknown {
  try {
    return (context as { target?: unknown }).target;
  } catch {
    return undefined;
  }
}

/** A handler that fails changes no verdict. Its error may quote a payload, so it is not logged either. */
function harmless(handler: InterceptorErrorHandler | undefined): InterceptorErrorHandler {
  return (error, about) => {
    try {
      swallowRejection(handler?.(error, about));
    } catch {
      // The emission goes on as a deny.
    }
  };
}

/** Puts contexts before interceptors as AGENT-HOOKS-0.1 says. Every emission leaves one record, however it ends. */
export class InterceptionEmitter {
  readonly #policy: Policy;
  readonly #identifier: Identifier;
  readonly #sink: RecordSink | undefined;
  readonly #durable: boolean;
  readonly #buffer: Ring<InterceptionRecord>;
  readonly #log: Log;
  /** Replaced, never changed, so that an emission under way keeps the list that it began with. */
  #registrations: readonly Registration[] = [];
  #sinkFailures = 0;

  /** Throws `ConfigError` on a wrong option. */
  constructor(options: EmitterOptions = {}) {
    const settings = parseConfig(emitterSchema, options, 'InterceptionEmitter');
    const { mode, composition, timeoutMs, resolver, approvalRedactor: redactor, approvalTimeoutMs } = settings;
    const identifier = identifierFor(settings.identityProvider);
    const approval = {
      resolver: resolver ?? undefined,
      redactor,
      identifier,
      timeoutMs: approvalTimeoutMs,
      expiryMs: settings.approvalExpiryMs,
    };
    this.#policy = { mode, composition, timeoutMs, approval, onError: harmless(settings.onError) };
    this.#identifier = identifier;
    this.#sink = settings.sink;
    this.#durable = settings.durable;
    this.#buffer = new Ring(settings.maxRecords);
    this.#log = new Log(settings.logger);
  }

  /** The latest records, oldest first. */
  get records(): InterceptionRecord[] {
    return this.#buffer.toArray();
  }

  /** How many records have left `records` to make room. The sink got them all. */
  get recordsDropped(): number {
    return this.#buffer.dropped;
  }

  /** How often the sink has thrown or rejected. */
  get sinkFailures(): number {
    return this.#sinkFailures;
  }

  takeRecords(): InterceptionRecord[] {
    return this.#buffer.takeAll();
  }

  /** Interceptors run in the order of registration. The name appears in records. */
  register(interceptor: Interceptor, name?: string): this {
    this.#registrations = [...this.#registrations, registrationOf(interceptor, name, 'register')];
    return this;
  }

  /**
   * @internal The interceptors that can keep streamed content from its reader. `undefined` if nothing may be released
   * ahead of its verdict: the emitter denies everything, or an action must wait for its record.
   */
  streamJudges(): readonly Registration[] | undefined {
    if (this.#durable) return undefined;
    if (this.#policy.mode !== 'enforce') return [];
    return this.#registrations.length > 0 ? this.#registrations.filter(({ isShadow }) => !isShadow) : undefined;
  }

  /** @internal */
  get enforces(): boolean {
    return this.#policy.mode === 'enforce';
  }

  /** Resolves if the action may run, and then it must use `target`. Rejects with `InterceptionBlocked` or `AuditUnavailable`. */
  async emit<Context extends { target: unknown }>(
    context: Context,
    options?: EmitOptions,
  ): Promise<Outcome<Context['target']>> {
    const { record, target, cause } = await this.#emit(context, options);
    if (blocks(record)) throw new InterceptionBlocked(record, cause);
    return { record, target };
  }

  /** Resolves to the record, also of a deny, which the caller must then obey. Only `emit` gives a transformed target. */
  async emitUnchecked(context: object, options?: EmitOptions): Promise<InterceptionRecord> {
    return (await this.#emit(context, options)).record;
  }

  /** Records that the host could not build a context. The host must fail the action itself. */
  recordHostFailure(point: InterceptionPoint, failure: HostFailure = {}): InterceptionRecord {
    const { detail, session_id, sequence, timestamp } = failure;
    const known = { interception_point: point, session: { id: session_id }, sequence, timestamp };
    const heading = headingOf(known, traceOf(trace.getActiveSpan()));
    const message = typeof detail === 'string' ? detail : undefined;
    const record = this.#record(this.#registrations, heading, failedClosed('context_invalid', message));
    this.#tellSink(record, heading.facts);
    return record;
  }

  /** All reading of the context happens before the first `await`, so later changes to it reach nothing. */
  async #emit(context: unknown, options: EmitOptions = {}): Promise<Emitted> {
    const [registrations, identifier] = [this.#registrations, this.#identifier];
    const activeTrace = traceOf(trace.getActiveSpan());
    let snapshot: Snapshot;
    let inputIdentity: string | null;
    try {
      snapshot = Snapshot.of(context, { checksTargetStrings: !identifier.checksTargetStrings, reader: options.reader });
      inputIdentity = identifier.identify(snapshot);
    } catch (error) {
      const heading = headingOf(context, activeTrace);
      const record = this.#record(registrations, heading, failedClosed('context_invalid', contentFree(error)));
      return this.#finish({ record, target: givenTarget(context) }, heading.facts, options);
    }

    const emission = new Emission(snapshot, inputIdentity, registrations, this.#policy, options);
    let combined: Combined;
    if (options.denial) combined = this.#deniedByHost(options.denial, snapshot);
    else if (registrations.length === 0) combined = failedClosed('no_interceptor');
    else combined = await COMPOSE[this.#policy.composition.profile](emission);
    while (emission.needsHostApproval(combined)) combined = await emission.hostApproval(combined);
    let enforcedIdentity = inputIdentity;
    if (emission.snapshot !== snapshot) {
      try {
        checkShape(emission.snapshot.json, snapshot.point.shape, false);
        enforcedIdentity = identifier.identify(emission.snapshot);
      } catch (error) {
        enforcedIdentity = null;
        if (permits(combined.verdict))
          combined = failedClosed('context_invalid', `after a transform, ${contentFree(error)}`);
      }
    }

    const heading = headingOf(snapshot.json, activeTrace);
    const { verdicts, resolvedBy, consultations } = emission;
    if (consultations.length > 0) Object.assign(heading.facts, approvalFacts(consultations));
    const own = { provider: identifier.name, input: inputIdentity, enforced: enforcedIdentity };
    const findings = { verdicts, resolvedBy, identities: emission.identitiesOfRefused ?? own };
    const record = this.#record(registrations, heading, emission.unite(combined), findings);
    // Under some profiles, a failure is not the verdict that wins.
    const cause = combined.verdict.cause ?? verdicts.find((verdict) => verdict.cause !== undefined)?.cause;
    return this.#finish({ record, target: emission.snapshot.target, cause }, heading.facts, options);
  }

  #deniedByHost({ code, message, failure }: HostDenial, { context }: Snapshot): Combined {
    if (failure)
      this.#policy.onError(failure.error, { interceptor: failure.interceptor, point: context.interception_point });
    return { verdict: { ...hostError(code, message), cause: failure?.error }, decidedBy: null };
  }

  #record(
    registrations: readonly Registration[],
    heading: Heading,
    combined: Combined,
    findings?: Findings,
  ): InterceptionRecord {
    const record = buildRecord(this.#policy, this.#identifier.name, registrations, heading, combined, findings);
    this.#buffer.push(record);
    return record;
  }

  #finish(outcome: Emitted, facts: Facts, { signal, facts: given }: EmitOptions): Emitted | Promise<Emitted> {
    if (given) Object.assign(facts, given);
    // An emission that was cancelled is a deny already, so no action waits for its record.
    const isCancelled = signal?.aborted && blocks(outcome.record);
    if (this.#durable && !isCancelled) return this.#awaitSink(outcome.record, facts, signal).then(() => outcome);
    this.#tellSink(outcome.record, facts);
    return outcome;
  }

  #tellSink(record: InterceptionRecord, facts: Facts): void {
    try {
      swallowRejection(this.#sink?.(copyForSink(record), facts), this.#sinkFailed);
    } catch (error) {
      this.#sinkFailed(error);
    }
  }

  async #awaitSink(record: InterceptionRecord, facts: Facts, signal?: AbortSignal): Promise<void> {
    try {
      await within(this.#sink?.(copyForSink(record), facts), this.#policy.timeoutMs, signal);
    } catch (error) {
      this.#sinkFailed(error);
      throw new AuditUnavailable(record, error);
    }
  }

  readonly #sinkFailed = (error: unknown): void => {
    this.#sinkFailures++;
    const cause = messageOf(error);
    this.#log.write(
      'error',
      'sink_failed',
      `the sink failed on a record, ${this.#sinkFailures} times in all: ${cause}`,
      { cause, count: 1 },
    );
  };
}
