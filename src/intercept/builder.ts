import { saltedTimestamp } from '../record/salt.js';
import { now } from '../record/time.js';
import type { InterceptionPoint } from '../record/types.js';
import {
  type Actor,
  type AgentShutdownContext,
  type AgentStartupContext,
  type Envelope,
  type Input,
  type InputContext,
  type OutputContext,
  type PostModelCallContext,
  type PostToolCallContext,
  type PreModelCallContext,
  type PreToolCallContext,
  SPEC_VERSION,
  type Summary,
  type ToolCall,
} from './context.js';
import type { HostFailure } from './record.js';

export interface AgentContextOptions {
  agentId: string;
  /** Lower-case letters, digits, `_` and `-`. */
  framework: string;
  sessionId: string;
  agentName?: string;
  agentVersion?: string;
  sessionStartedAt?: string;
  tenantId?: string;
  actor?: Actor;
  /** The thread that this session, one run, belongs to. */
  conversationId?: string;
  /** For a session that goes on after a restart. */
  firstSequence?: number;
}

/** Builds the contexts of one session. Each call takes the next sequence number, at once, so they are in total order. */
export class AgentContextBuilder {
  readonly #options: AgentContextOptions;
  #sequence: number;

  constructor(options: AgentContextOptions) {
    this.#options = { ...options };
    this.#sequence = options.firstSequence ?? 0;
  }

  agentStartup(toolsRegistered: readonly string[] = []): AgentStartupContext {
    const init = { tools_registered: [...toolsRegistered] };
    return Object.assign(this.#envelope('agent_startup', init), { agent_init: init });
  }

  input<Content>(content: Content, role: Input['role'] = 'user'): InputContext<Content> {
    const input = { content, role };
    return Object.assign(this.#envelope('input', input), { input });
  }

  preModelCall<Message extends { role: string }>(modelId: string, messages: Message[]): PreModelCallContext<Message> {
    return Object.assign(this.#envelope('pre_model_call', messages), { model: { id: modelId }, messages });
  }

  postModelCall<Content>(
    modelId: string,
    content: Content,
    toolCalls: ToolCall<object>[] = [],
    finishReason: string = toolCalls.length > 0 ? 'tool_calls' : 'stop',
  ): PostModelCallContext<Content> {
    const response = { content, tool_calls: toolCalls as ToolCall[], finish_reason: finishReason };
    return Object.assign(this.#envelope('post_model_call', response), { model: { id: modelId }, response });
  }

  preToolCall<Args extends object>(callId: string, name: string, args: Args): PreToolCallContext<Args> {
    return Object.assign(this.#envelope('pre_tool_call', args), { tool_call: { id: callId, name, args } });
  }

  /** `args` are those that the tool really got. The result of a tool that returns nothing is `null`. */
  postToolCall<Value, Args extends object>(
    callId: string,
    name: string,
    args: Args,
    result: Value,
    isError = false,
  ): PostToolCallContext<Value, Args> {
    const value = (result ?? null) as Value;
    return Object.assign(this.#envelope('post_tool_call', value), {
      tool_call: { id: callId, name, args },
      tool_result: { value, is_error: isError },
    });
  }

  output<Content>(content: Content): OutputContext<Content> {
    const output = { content };
    return Object.assign(this.#envelope('output', output), { output });
  }

  agentShutdown(reason: Summary['reason'] = 'completed'): AgentShutdownContext {
    const summary = { reason };
    return Object.assign(this.#envelope('agent_shutdown', summary), { summary });
  }

  /** For `recordHostFailure`, in place of a context that could not be built. `detail` must hold no content. */
  failure(detail?: string): HostFailure {
    return { detail, session_id: this.#options.sessionId, sequence: this.#sequence++, timestamp: now() };
  }

  #envelope<Point extends InterceptionPoint, Target>(point: Point, target: Target): Envelope<Point, Target> {
    const {
      agentId,
      framework,
      sessionId,
      agentName,
      agentVersion,
      sessionStartedAt,
      tenantId,
      actor,
      conversationId,
    } = this.#options;
    const envelope: Envelope<Point, Target> = {
      spec: SPEC_VERSION,
      interception_point: point,
      timestamp: saltedTimestamp(),
      sequence: this.#sequence++,
      agent: { id: agentId, framework },
      session: { id: sessionId },
      target,
    };
    if (agentName) envelope.agent.name = agentName;
    if (agentVersion) envelope.agent.version = agentVersion;
    if (sessionStartedAt) envelope.session.started_at = sessionStartedAt;
    if (tenantId) envelope.tenant = { id: tenantId };
    if (actor) envelope.actor = { ...actor };
    if (conversationId) envelope.extensions = { verdictlog: { conversation: conversationId } };
    return envelope;
  }
}
