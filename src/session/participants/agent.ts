import { z } from 'zod';
import type { ChatMessage } from '../../intercept/context.js';
import { type Message, ProtocolError } from '../../protocol/message.js';
import { callable, parseConfig, withMethods } from '../../support/config.js';
import { isError } from '../../support/errors.js';
import { allOrWaiting } from '../concurrent.js';
import type { Decoded } from '../decode.js';
import { InvalidMessage, LimitExceeded } from '../errors.js';
import type { Model, ModelRequest } from '../model.js';
import { actionOfRound, callModel, type PassedAnswer } from '../model-call.js';
import type { Participant } from '../participant.js';
import type { Stage } from '../stage.js';
import type { Envelope } from '../turn.js';
import { checkShape, promptFor, repairOf } from './agent-prompt.js';
import type { AgentTool } from './agent-tool.js';
import { callAgentTool } from './agent-tool-call.js';

type ChooseHistory = (history: readonly Envelope[]) => readonly Envelope[];

const toolSchema = withMethods<AgentTool>('execute', 'input');

const agentSchema = z.strictObject({
  /** How often an invalid answer is sent back to be corrected. */
  repairs: z.int().min(0).max(100).default(2),
  tools: z
    .array(toolSchema)
    .refine((tools) => new Set(tools.map(({ name }) => name)).size === tools.length, 'two tools have one name')
    .default([]),
  /** How often the model may call tools within one step of one run. */
  rounds: z.int().positive().default(50),
  /** How many of the role's latest messages the model is sent, or a function that picks them. By default, all. */
  history: z.union([z.int().nonnegative(), callable<ChooseHistory>()]).optional(),
});

/** A language model. It calls its tools, fills in payloads and picks among the branches on offer; the protocol does the routing. */
export class Agent implements Participant<Message, never> {
  readonly kind = 'model';
  readonly #settings: z.output<typeof agentSchema>;
  readonly #tools: Map<string, AgentTool>;
  readonly #described: ModelRequest['tools'];

  constructor(
    private readonly model: Model,
    private readonly brief = '',
    options: z.input<typeof agentSchema> = {},
  ) {
    if (typeof model?.generate !== 'function' || typeof model.id !== 'string') {
      throw new ProtocolError('the model of an Agent needs an id and generate()');
    }
    this.#settings = parseConfig(agentSchema, options, 'Agent');
    const { tools } = this.#settings;
    this.#tools = new Map(tools.map((tool) => [tool.name, tool]));
    this.#described = tools.map(({ name, description, input }) => ({ name, description, schema: input.jsonSchema }));
  }

  prepare(): string[] {
    return [...this.#tools.keys()];
  }

  /** The model's request for tools is journaled before they run, so a resumed run makes the same calls. */
  async speak(stage: Stage): Promise<Decoded> {
    const { rounds } = this.#settings;
    const prompt = promptFor(stage, this.brief, this.#history(stage), this.#tools.size > 0);
    let liveRounds = 0;
    for (let round = 0; ; round++) {
      let request = stage.recall(String(round)) as PassedAnswer | undefined;
      if (!request) {
        const answer = await this.#ask(stage, prompt, round);
        if (!('tool_calls' in answer)) return answer;
        request = answer;
        await stage.journal(String(round), request);
        if (++liveRounds > rounds) throw new LimitExceeded('rounds', rounds);
      }
      prompt.push({ role: 'assistant', ...request }, ...(await this.#callTools(stage, request, round)));
    }
  }

  #history({ seat: { history } }: Stage): readonly Envelope[] {
    const { history: choice = Infinity } = this.#settings;
    return typeof choice === 'function' ? choice(history) : history.slice(Math.max(0, history.length - choice));
  }

  /** Gives a valid message, or a request for tools. */
  async #ask(stage: Stage, prompt: ChatMessage[], round: number): Promise<Decoded | PassedAnswer> {
    let repairs = stage.heldRepairs(actionOfRound(round)) as ChatMessage[];
    for (;;) {
      const answer = await callModel(stage, { model: this.model, prompt, tools: this.#described, round, repairs });
      if (answer.tool_calls.length > 0) return answer;
      try {
        checkShape(answer.content);
        return await stage.accept(answer.content);
      } catch (error) {
        if (!isError(error, InvalidMessage) || repairs.length / 2 >= this.#settings.repairs) throw error;
        stage.invalid();
        repairs = [...repairs, ...repairOf(answer.content, error)];
      }
    }
  }

  #callTools(stage: Stage, { tool_calls: calls }: PassedAnswer, round: number): Promise<ChatMessage[]> {
    const results = calls.map(async (call, index) => {
      const result = await callAgentTool(stage, this.#tools, call, `${round}.${index}`);
      return { role: 'tool', tool_call_id: call.id, name: call.name, ...result };
    });
    return allOrWaiting(results, stage.run.budget);
  }
}
