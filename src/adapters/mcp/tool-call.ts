import { isObject } from '../../record/json.js';
import { SessionSpan } from '../../tracing/session-spans.js';
import { GuardedRun } from '../guarded-run.js';
import { UNKNOWN_TOOL } from '../guarded-tool-call.js';
import type { GuardOptions } from '../options.js';
import { isStop, misshapen } from '../stops.js';
import { messageAndData } from '../tool-error.js';
import { SideMessages } from './side-messages.js';

/** As it has come from the client. The SDK checks it later. */
interface Request {
  params?: { name?: unknown; arguments?: unknown; task?: unknown; _meta?: { traceparent?: unknown } };
}

/** A handler's second argument. The SDK 1 has the members at the top, and version 2 under `mcpReq` and `http`. */
export interface Extra {
  sessionId?: string;
  requestId?: unknown;
  signal?: AbortSignal;
  requestInfo?: { headers: Record<string, unknown> };
  mcpReq?: { id: unknown; signal: AbortSignal; inputResponses?: Record<string, unknown> };
  http?: { req?: { headers: Headers } };
}

type Result = Record<string, unknown>;
export type Handler = (request: Request, extra: Extra) => Promise<Result>;

export interface Call {
  handler: Handler;
  request: Request;
  extra: Extra;
  name: string;
  isUnknown: boolean;
}

const signalOf = ({ mcpReq, signal }: Extra): AbortSignal | undefined => mcpReq?.signal ?? signal;
const textResult = (text: string, isError: boolean): Result => ({ content: [{ type: 'text', text }], isError });

/** In version 2, a client answers a tool's questions by sending the call again, with the answers beside the arguments. */
async function withJudgedAnswers(run: GuardedRun, extra: Extra): Promise<Extra> {
  const { mcpReq } = extra;
  if (!mcpReq?.inputResponses) return extra;
  const inputResponses = await run.input(mcpReq.inputResponses, 'external', mcpReq.signal);
  return { ...extra, mcpReq: { ...mcpReq, inputResponses } };
}

async function perform(run: GuardedRun, { handler, request, extra, name, isUnknown }: Call): Promise<Result> {
  const { params = {} } = request;
  const id = String(extra.mcpReq?.id ?? extra.requestId);
  const signal = signalOf(extra);
  const given = params.arguments ?? {};
  const args = await run.input(given, 'external', signal);
  if (params.task) {
    const why = 'the result of a task is fetched apart from its call, where no guard sees it';
    await run.refuseTool(id, name, why, isUnknown);
    return handler(request, extra);
  }
  const judgedExtra = await withJudgedAnswers(run, extra);
  let original: Result | undefined;
  const execute = async (permitted: typeof args): Promise<Result> => {
    const passed = permitted === given ? request : { ...request, params: { ...params, arguments: permitted } };
    original = await new SideMessages(run).during(() => handler(passed, judgedExtra));
    return original;
  };
  const isFailure = ({ isError }: Result): boolean => isError === true;
  const result = await run.tool({ id, name, args }, execute, { signal, isUnknown, isFailure, errors: messageAndData });
  const output: unknown = await run.output(result, signal);
  // A client takes a result without the structure that its tool promises only as an error.
  const isError = original?.isError === true || original?.structuredContent !== undefined;
  if (typeof output === 'string') return textResult(output, isError);
  if (isObject(output)) return output;
  throw misshapen('post_tool_call', 'the result as an object or as text');
}

/** One call of a tool, as one session and one server span. */
export async function guardCall(options: GuardOptions, call: Call): Promise<Result> {
  const { request, extra, name, isUnknown } = call;
  const header = extra.requestInfo?.headers.traceparent ?? extra.http?.req?.headers.get('traceparent');
  const span = SessionSpan.forMcpCall(isUnknown ? UNKNOWN_TOOL : name, request.params?._meta?.traceparent ?? header);
  try {
    const run = new GuardedRun(options, 'mcp', span.ids);
    const result = await span.within(() => run.until(perform(run, call), signalOf(extra)));
    // The name that the semantic conventions give to a result with `isError`.
    if (result.isError === true) span.failAs('tool_error');
    return result;
  } catch (error) {
    span.fail(error);
    // The answer to a request for a task is a task or a protocol error.
    if (!isStop(error) || request.params?.task) throw error;
    return textResult(error.message, true);
  } finally {
    span.end();
  }
}
