import type { FactName, Facts } from './types.js';

/** The GenAI attribute names that we read and write. The conventions are still changing, so they stand only here. */
export const GEN_AI = {
  operation: 'gen_ai.operation.name',
  provider: 'gen_ai.provider.name',
  system: 'gen_ai.system',
  conversation: 'gen_ai.conversation.id',
  workflow: 'gen_ai.workflow.name',
  agentId: 'gen_ai.agent.id',
  agentName: 'gen_ai.agent.name',
  requestModel: 'gen_ai.request.model',
  responseModel: 'gen_ai.response.model',
  finishReasons: 'gen_ai.response.finish_reasons',
  maxTokens: 'gen_ai.request.max_tokens',
  temperature: 'gen_ai.request.temperature',
  topP: 'gen_ai.request.top_p',
  stream: 'gen_ai.request.stream',
  outputType: 'gen_ai.output.type',
  timeToFirstChunk: 'gen_ai.response.time_to_first_chunk',
  reasoningTokens: 'gen_ai.usage.reasoning.output_tokens',
  tool: 'gen_ai.tool.name',
  toolType: 'gen_ai.tool.type',
  inputTokens: 'gen_ai.usage.input_tokens',
  outputTokens: 'gen_ai.usage.output_tokens',
  cacheReadTokens: 'gen_ai.usage.cache_read.input_tokens',
  cacheCreationTokens: 'gen_ai.usage.cache_creation.input_tokens',
  promptTokens: 'gen_ai.usage.prompt_tokens',
  completionTokens: 'gen_ai.usage.completion_tokens',
} as const;

/** Our own attributes on the spans of a session. */
export const SESSION = {
  protocol: 'verdictlog.protocol.id',
  run: 'verdictlog.run',
  position: 'verdictlog.step.position',
  from: 'verdictlog.step.from',
  to: 'verdictlog.step.to',
  message: 'verdictlog.step.message',
  recalled: 'verdictlog.step.recalled',
  started: 'verdictlog.step.started',
} as const;

type FactKeys = readonly (readonly [FactName, ...string[]])[];

/** The attributes that hold each fact, the conventional one first. */
export const RESOURCE_FACTS: FactKeys = [
  ['service', 'service.name'],
  ['environment', 'deployment.environment.name', 'deployment.environment'],
  ['tenant', 'tenant.id'],
];
export const SPAN_FACTS: FactKeys = [
  ['agent', GEN_AI.agentId, GEN_AI.agentName],
  ['tool', GEN_AI.tool, 'ai.toolCall.name', 'tool.name'],
  ['model', GEN_AI.requestModel, GEN_AI.responseModel, 'ai.model.id', 'llm.model_name'],
  ['conversation', GEN_AI.conversation],
  ['tenant', 'tenant.id'],
  ['actor', 'user.id', 'enduser.id'],
];

/** Adds to `facts`, and gives them. */
export function factsOf(attributes: Record<string, unknown>, sources: FactKeys, facts: Facts = {}): Facts {
  for (const source of sources) {
    for (let index = source.length - 1; index > 0; index--) {
      const value = attributes[source[index] as string];
      // An SDK with no service name makes one up, from the path of the executable.
      if (typeof value === 'string' && !value.startsWith('unknown_service')) facts[source[0]] = value;
      else if (Number.isSafeInteger(value)) facts[source[0]] = String(value);
    }
  }
  return facts;
}

function genAiSubject(attributes: Record<string, unknown>): unknown {
  const operation = attributes[GEN_AI.operation];
  if (operation === 'execute_tool') return attributes[GEN_AI.tool];
  if (operation === 'invoke_workflow') return attributes[GEN_AI.workflow];
  if (operation === 'invoke_agent' || operation === 'create_agent') return attributes[GEN_AI.agentName];
  return attributes[GEN_AI.requestModel];
}

/** The name that the semantic conventions give a span with these attributes, if they give one. */
export function spanName(attributes: Record<string, unknown>): string | undefined {
  const candidates: [operation: unknown, subject?: unknown][] = [
    [attributes[GEN_AI.operation], genAiSubject(attributes)],
    [attributes[SESSION.from] && (attributes[SESSION.started] ? 'start' : 'step'), attributes[SESSION.from]],
    [attributes['mcp.method.name'], attributes[GEN_AI.tool]],
    [attributes['http.request.method'] ?? attributes['http.method'], attributes['http.route']],
    [attributes['db.operation.name'] ?? attributes['db.operation']],
    [attributes['db.system.name'] ?? attributes['db.system']],
    [attributes['messaging.operation.name'] ?? attributes['messaging.operation'] ?? attributes['messaging.system']],
    [attributes['openinference.span.kind'], attributes['tool.name'] ?? attributes['llm.model_name']],
    [attributes['traceloop.span.kind'] ?? attributes['rpc.system.name'] ?? attributes['rpc.system']],
    [attributes[GEN_AI.tool] && 'execute_tool', attributes[GEN_AI.tool]],
  ];
  for (const [operation, subject] of candidates) {
    if (operation) return subject ? `${operation} ${subject}` : `${operation}`;
  }
  return undefined;
}
