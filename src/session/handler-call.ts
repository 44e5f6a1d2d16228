import type { AgentContextBuilder } from '../intercept/builder.js';
import { forLastWord } from '../intercept/emission.js';
import { ApprovalPending } from '../intercept/errors.js';
import { bracketTool } from '../intercept/tool-bracket.js';
import type { Message, MessageType } from '../protocol/message.js';
import { ignore, isError, typeOf } from '../support/errors.js';
import { type Decoded, payloadOf } from './decode.js';
import type { Stage } from './stage.js';
import type { Answer } from './turn.js';

/** Runs a machine's handler as a tool, on a request that its role has received. A result that has waited is not made again. */
export async function callHandler(
  stage: Stage,
  tool: string,
  request: Decoded,
  handle: (payload: unknown) => Answer<Message>,
): Promise<Decoded> {
  const { guard, observers, budget } = stage.run;
  const held = stage.takeHeld(undefined, 'post_tool_call');
  if (held) return stage.decode(stage.typeOf(held), await stage.pass(held, { message: held.message }));

  const id = stage.turn.idempotencyKey;
  const about = { ...stage.place, tool };
  return stage.span.tool(tool).around(async (span) => {
    let args!: object;
    let type!: MessageType;
    const execute = async (permitted: unknown): Promise<unknown> => {
      const { payload } = guard ? await stage.decode(request.type, permitted) : request;
      stage.hasActed = true;
      observers.tell({ type: 'tool.called', ...about });
      const said = await stage.call(() => handle(payload), span);
      type = stage.typeOf(said);
      return payloadOf(type, said);
    };
    const result = await bracketTool(request.json as unknown, execute, {
      async before(given) {
        const emission = { span, message: request.type.name };
        args = guard ? await stage.pass((contexts) => contexts.preToolCall(id, tool, given), emission) : given;
        return args;
      },
      async after(value) {
        observers.tell({ type: 'tool.returned', ...about });
        const emission = { span, message: type.name };
        return guard ? stage.pass((contexts) => contexts.postToolCall(id, tool, args, value), emission) : value;
      },
      // The error ends the run and reaches no participant, so only its type is judged.
      async afterFailure(error) {
        // The handler runs a session of its own, which waits. It has no result yet.
        if (isError(error, ApprovalPending)) return error;
        const failure = { error: typeOf(error) };
        observers.tell({ type: 'tool.failed', ...about, ...failure });
        const build = (contexts: AgentContextBuilder) => contexts.postToolCall(id, tool, args, failure, true);
        if (guard) await stage.pass(build, { span, lastWord: forLastWord(budget.signal) }).catch(ignore);
        return error;
      },
    });
    return stage.decode(type, result);
  });
}
