import '../support/bundled-require.js';
import {
  type Attributes,
  type Context,
  context,
  type Link,
  type Span,
  SpanKind,
  SpanStatusCode,
  TraceFlags,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { parseTraceParent } from '@opentelemetry/core';
import { ApprovalPending } from '../intercept/errors.js';
import { GEN_AI, SESSION, spanName } from '../record/semconv.js';
import { cutId } from '../record/text.js';
import { traceOf } from '../record/trace.js';
import type { TraceIds } from '../record/types.js';
import { isError, typeOf } from '../support/errors.js';
import type { StepPlace } from './signals.js';

/**
 * A span of a session. It is born with allow-listed attributes alone, under the name that projection would give it.
 * Nothing that a span processor throws gets out. Below a span that does not record, no span is made.
 */
export class SessionSpan {
  readonly #span: Span | undefined;
  readonly #context: Context;

  private constructor(
    private readonly tracer: Tracer,
    private readonly common: Attributes,
    parent: Context,
    own?: { attributes: Attributes; kind?: SpanKind; links?: Link[] },
  ) {
    try {
      const attributes = own && { ...common, ...own.attributes };
      this.#span = attributes && tracer.startSpan(spanName(attributes) ?? 'internal', { ...own, attributes }, parent);
    } catch {
      this.#span = undefined;
    }
    this.#context = this.#span ? trace.setSpan(parent, this.#span) : parent;
  }

  /** `previous` is the span of the run before. */
  static forRun(
    sessionId: string,
    attributes: { agent: string; protocol: string; run: number; conversationId?: string },
    previous: TraceIds = {},
  ): SessionSpan {
    const { trace_id: traceId, span_id: spanId } = previous;
    return new SessionSpan(
      trace.getTracer('verdictlog'),
      { 'session.id': sessionId, [GEN_AI.conversation]: attributes.conversationId },
      context.active(),
      {
        attributes: {
          [GEN_AI.operation]: 'invoke_workflow',
          [GEN_AI.workflow]: attributes.agent,
          [SESSION.protocol]: attributes.protocol,
          [SESSION.run]: attributes.run,
        },
        links: traceId && spanId ? [{ context: { traceId, spanId, traceFlags: TraceFlags.SAMPLED } }] : [],
      },
    );
  }

  /** For one tool call of an MCP server. The caller's `traceparent` is read here, so no propagator need be set up. */
  static forMcpCall(tool: string, traceparent: unknown): SessionSpan {
    const remote = typeof traceparent === 'string' ? parseTraceParent(traceparent) : null;
    let parent = context.active();
    // An HTTP instrumentation may have joined that trace already, with a span of its own.
    if (remote && trace.getSpanContext(parent)?.traceId !== remote.traceId)
      parent = trace.setSpanContext(parent, { ...remote, isRemote: true });
    const attributes = { 'mcp.method.name': 'tools/call', [GEN_AI.tool]: cutId(tool) };
    return new SessionSpan(trace.getTracer('verdictlog'), {}, parent, { attributes, kind: SpanKind.SERVER });
  }

  get ids(): TraceIds | undefined {
    return traceOf(this.#span);
  }

  get isRecording(): boolean {
    return this.#span?.isRecording() ?? false;
  }

  step({ position, from, to }: StepPlace, isAgent: boolean, recalled: boolean): SessionSpan {
    if (!this.isRecording) return this.#child();
    const place = { [SESSION.position]: position, [SESSION.from]: from, [SESSION.to]: to };
    const agent = isAgent && { [GEN_AI.operation]: 'invoke_agent', [GEN_AI.agentName]: from };
    const step = this.#child({ ...place, ...agent, [SESSION.recalled]: recalled });
    // A span is exported only when it ends. This one ends now, so it names the step even if the process is killed.
    if (!recalled) step.#child({ ...place, [SESSION.started]: true }).end();
    return step;
  }

  model(id: string, provider: string | undefined): SessionSpan {
    return this.#child(
      { [GEN_AI.operation]: 'chat', [GEN_AI.requestModel]: id, [GEN_AI.provider]: provider },
      SpanKind.CLIENT,
    );
  }

  tool(name: string): SessionSpan {
    return this.#child({ [GEN_AI.operation]: 'execute_tool', [GEN_AI.tool]: name });
  }

  /** Runs `work` with this as the active span, which is where a sink puts its events. */
  within<Result>(work: () => Result): Result {
    return context.with(this.#context, work);
  }

  /** Ends the span when `work` has settled. */
  async around<Result>(work: (span: SessionSpan) => Promise<Result>): Promise<Result> {
    try {
      return await work(this);
    } catch (error) {
      this.fail(error);
      throw error;
    } finally {
      this.end();
    }
  }

  set(attributes: Attributes): void {
    this.#span?.setAttributes(attributes);
  }

  /** A wait for an approver is no failure. */
  fail(error: unknown): void {
    if (!isError(error, ApprovalPending)) this.failAs(typeOf(error));
  }

  failAs(errorType: string): void {
    this.#span?.setStatus({ code: SpanStatusCode.ERROR }).setAttribute('error.type', errorType);
  }

  end(): void {
    try {
      this.#span?.end();
    } catch {
      // A span processor's failure must not become the run's.
    }
  }

  #child(attributes?: Attributes, kind?: SpanKind): SessionSpan {
    return new SessionSpan(
      this.tracer,
      this.common,
      this.#context,
      attributes && this.isRecording ? { attributes, kind } : undefined,
    );
  }
}
