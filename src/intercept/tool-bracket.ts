/** The two emissions around one tool call, as one host makes them. Each rejects on a deny. */
export interface ToolHost<Value> {
  /** Emits `pre_tool_call`, and gives the arguments that passed. */
  before(args: object): Promise<object>;
  /** Emits `post_tool_call` for a result, and gives what passed. */
  after(value: Value): Promise<Value>;
  /** Emits `post_tool_call` for what the tool threw, and gives what to throw in its place. */
  afterFailure(error: unknown): Promise<unknown>;
}

/** A context's arguments are an object, so any other value stands under `value`. */
export const shownArgs = (args: unknown): object =>
  Object.prototype.toString.call(args) === '[object Object]' ? (args as object) : { value: args };

/** Runs a tool as section 6 says: only if its call passes, with the arguments that passed, and with one `post_tool_call`. */
export async function bracketTool<Args, Value>(
  args: Args,
  execute: (args: Args) => PromiseLike<Value> | Value,
  host: ToolHost<Value>,
): Promise<Value> {
  const shown = shownArgs(args);
  const isWrapped = shown !== args;
  const permitted = await host.before(shown);
  let value: Value;
  try {
    value = await execute((isWrapped ? (permitted as { value?: unknown } | null)?.value : permitted) as Args);
  } catch (error) {
    throw await host.afterFailure(error);
  }
  return host.after(value);
}
