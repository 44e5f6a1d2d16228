import { hash } from 'node:crypto';
import type { Server } from '@modelcontextprotocol/sdk/server/index.js';
import type { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js';
import type {
  CallToolRequest,
  CallToolRequestSchema,
  CallToolResult,
  ServerNotification,
  ServerRequest,
} from '@modelcontextprotocol/sdk/types.js';
import { isObject } from '../../record/json.js';
import { ConfigError } from '../../support/config.js';
import { SessionSpan } from '../../tracing/session-spans.js';
import { GuardedRun, isStop, misshapen, UNKNOWN_TOOL } from '../guarded-run.js';
import { optionsByRequest, type GuardOptions as RunOptions, type SharedGuardOptions } from '../options.js';

type Extra = RequestHandlerExtra<ServerRequest, ServerNotification>;
type Handler = (request: CallToolRequest, extra: Extra) => CallToolResult | Promise<CallToolResult>;

export type GuardOptions = SharedGuardOptions<Extra>;

interface Call {
  handler: Handler;
  request: CallToolRequest;
  extra: Extra;
  isUnknown: boolean;
}

/** A bare `Server` has no list of its tools, so there any name counts that is written as MCP asks. */
function mayHaveTool(server: McpServer | Server, name: string): boolean {
  const { _registeredTools: tools } = server as { _registeredTools?: object };
  return tools ? Object.hasOwn(tools, name) : /^[\w./-]{1,128}$/.test(name);
}

const textResult = (text: string): CallToolResult => ({ content: [{ type: 'text', text }] });

async function perform(run: GuardedRun, { handler, request, extra, isUnknown }: Call): Promise<CallToolResult> {
  const [{ params }, { signal }] = [request, extra];
  const [id, { name }] = [String(extra.requestId), params];
  await run.start([], signal);
  const given = params.arguments ?? {};
  const args = await run.input(given, 'external', signal);
  if (params.task) {
    await run.refuseTool(
      id,
      name,
      isUnknown,
      'the result of a task is fetched apart from its call, where no guard sees it',
    );
    return handler(request, extra);
  }
  let original: CallToolResult | undefined;
  const execute = async (permitted: typeof args): Promise<CallToolResult> => {
    original = await handler(
      permitted === given ? request : { ...request, params: { ...params, arguments: permitted } },
      extra,
    );
    return original;
  };
  const result = await run.tool({ id, name, args }, execute, {
    signal,
    isUnknown,
    isFailure: ({ isError }) => isError === true,
  });
  const output: unknown = await run.output(result, signal);
  // A client takes a result without the structure that its tool promises only as an error.
  const isError = original?.isError === true || original?.structuredContent !== undefined;
  if (typeof output === 'string') return { ...textResult(output), isError };
  if (isObject(output)) return output as CallToolResult;
  throw misshapen('post_tool_call', 'the result as an object or as text');
}

async function guardCall(options: RunOptions, call: Call): Promise<CallToolResult> {
  const { request, extra, isUnknown } = call;
  const { name, _meta } = request.params;
  const span = SessionSpan.forMcpCall(
    isUnknown ? UNKNOWN_TOOL : name,
    _meta?.traceparent ?? extra.requestInfo?.headers.traceparent,
  );
  try {
    const run = new GuardedRun(options, 'mcp', span.ids);
    return await span.within(() => run.until(perform(run, call), extra.signal));
  } catch (error) {
    span.fail(error);
    // The answer to a request for a task is a task or a protocol error.
    if (!isStop(error) || request.params.task) throw error;
    return { ...textResult(error.message), isError: true };
  } finally {
    span.end();
  }
}

/** Makes each tool call of the server one guarded session. Call it before the first tool is registered. Throws `ConfigError`. */
export function guardServer<Given extends McpServer | Server>(given: Given, guardOptions: GuardOptions): Given {
  const optionsFor = optionsByRequest(guardOptions, 'guardServer');
  const server: Server = 'server' in given ? given.server : given;
  try {
    server.assertCanSetRequestHandler('tools/call');
  } catch {
    throw new ConfigError('guardServer: call it before the first tool is registered');
  }
  const guarded =
    (handler: Handler): Handler =>
    (request, extra) => {
      // Whoever knows a transport's session id can use that session, so only its hash is recorded.
      const conversationId = extra.sessionId && hash('sha256', extra.sessionId).slice(0, 32);
      const isUnknown = !mayHaveTool(given, request.params.name);
      return guardCall({ conversationId, ...optionsFor(extra) }, { handler, request, extra, isUnknown });
    };
  const setHandler = server.setRequestHandler.bind(server) as (schema: unknown, handler: unknown) => void;
  const isToolCall = (schema: unknown): boolean =>
    (schema as typeof CallToolRequestSchema).shape.method.safeParse('tools/call').success;
  server.setRequestHandler = (schema, handler) =>
    setHandler(schema, isToolCall(schema) ? guarded(handler as Handler) : handler);
  return given;
}
