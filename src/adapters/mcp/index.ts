import { hash } from 'node:crypto';
import { isObject } from '../../record/json.js';
import { optionsByRequest, type SharedGuardOptions } from '../options.js';
import { unsupported } from '../versions.js';
import { guardSideMessages, type Transport } from './side-messages.js';
import { type Extra, guardCall, type Handler } from './tool-call.js';

/** `Request` is the second argument of a tool's handler: `extra` in the SDK 1, and `ctx` in version 2. */
// biome-ignore lint/suspicious/noExplicitAny: the two versions have different types, and only one may be installed
export type GuardOptions<Request = any> = SharedGuardOptions<Request>;

/** What the guard touches of a `Server`, which is the same in both versions. */
interface Server {
  _requestHandlers: Map<string, Handler>;
  transport?: Transport;
}

const TOOL_CALL = 'tools/call';

/** A bare `Server` has no list of its tools, so there any name counts that is written as MCP asks. */
function mayHaveTool(owner: Record<string, unknown>, name: string): boolean {
  const tools = owner._registeredTools;
  return isObject(tools) ? Object.hasOwn(tools, name) : /^[\w./-]{1,128}$/.test(name);
}

/**
 * Makes each tool call of the server one guarded session, whether its tool is registered before or after. It takes an
 * `McpServer`, a `Server`, or what the Claude Agent SDK's `createSdkMcpServer` gives. Throws `ConfigError`.
 */
export function guardServer<Given extends object>(given: Given, guardOptions: GuardOptions): Given {
  const optionsFor = optionsByRequest<Extra>(guardOptions, 'guardServer');
  const { instance: owner = given } = (given ?? {}) as { instance?: object };
  const { server = owner as Server } = (owner ?? {}) as { server?: Server };
  const handlers = server?._requestHandlers;
  if (!(handlers instanceof Map))
    throw unsupported('this as an MCP server', '@modelcontextprotocol/sdk', '@modelcontextprotocol/server');
  /** What one call has labelled may come back in the arguments of the next, so labels last as long as the connection. */
  const labelsByConnection = new WeakMap<object, Set<string>>();

  const guarded =
    (handler: Handler): Handler =>
    (request, extra) => {
      const { transport } = server;
      if (transport) guardSideMessages(transport);
      const connection = transport ?? server;
      const labels = labelsByConnection.get(connection) ?? new Set<string>();
      labelsByConnection.set(connection, labels);
      // Whoever knows a transport's session id can use that session, so only its hash is recorded.
      const conversationId = extra.sessionId && hash('sha256', extra.sessionId).slice(0, 32);
      const name = typeof request.params?.name === 'string' ? request.params.name : '';
      const isUnknown = !mayHaveTool(owner as Record<string, unknown>, name);
      return guardCall({ conversationId, labels, ...optionsFor(extra) }, { handler, request, extra, name, isUnknown });
    };
  // Every way to set a handler ends here, in both versions.
  const set = handlers.set.bind(handlers);
  handlers.set = (method, handler) => set(method, method === TOOL_CALL ? guarded(handler) : handler);
  const existing = handlers.get(TOOL_CALL);
  if (existing) set(TOOL_CALL, guarded(existing));
  return given;
}
