import type { ModelRequest } from '@openai/agents';
import type { GuardedRun } from '../guarded-run.js';
import { misshapen } from '../stops.js';
import type { StreamGate } from '../streaming/stream-gate.js';
import {
  type Item,
  isAnswer,
  isCall,
  itemsFrom,
  outputFrom,
  qualifiedName,
  showItem,
  showResponse,
  withoutStaleState,
} from './items.js';
import type { Scope } from './scope.js';

/** The role under which interceptors see the variables of a stored prompt. */
const PROMPT = 'prompt';

const itemsOf = ({ input }: ModelRequest): Item[] =>
  typeof input === 'string' ? [{ role: 'user', content: input }] : input;

/** The two judgements of one call of a model. */
export class ModelCall {
  readonly #run: GuardedRun;
  /** What the model has been sent. */
  #request: ModelRequest;

  constructor(
    private readonly scope: Scope,
    private readonly model: string,
    request: ModelRequest,
  ) {
    this.#run = scope.run;
    this.#request = request;
  }

  async permittedRequest(): Promise<ModelRequest> {
    const given = this.#request;
    await this.#refuseUnguardedTools();
    const items = [...(this.scope.unsent.get(given.previousResponseId ?? '') ?? []), ...itemsOf(given)];
    const system = given.systemInstructions ? [{ role: 'system', content: given.systemInstructions }] : [];
    const history = items.map(showItem);
    // The provider fills these into a prompt that it has stored.
    const variables = given.prompt?.variables ? [{ role: PROMPT, content: given.prompt.variables }] : [];
    const shown = [...system, ...history, ...variables];
    const passed = await this.#run.request(this.model, shown, given.signal);
    if (passed === shown) {
      if (items.length > itemsOf(given).length) this.#request = { ...given, input: items };
      return this.#request;
    }
    const [first] = passed;
    const instructions = system.length > 0 && first?.role === 'system' ? first.content : undefined;
    if (instructions !== undefined && typeof instructions !== 'string')
      throw misshapen('pre_model_call', "the system's message as text");
    const messages = passed.slice(instructions === undefined ? 0 : 1).filter(({ role }) => role !== PROMPT);
    const prompt = given.prompt && { ...given.prompt, variables: passed.find(({ role }) => role === PROMPT)?.content };
    const input = itemsFrom(messages, history, items);
    this.#request = { ...given, systemInstructions: instructions, input, prompt: prompt as ModelRequest['prompt'] };
    return this.#request;
  }

  /** For a streamed response. */
  gate(): StreamGate {
    return this.#run.stream(this.model, { signal: this.#request.signal });
  }

  /** Gives the model's own list if nothing has changed. */
  async permittedOutput(output: Item[]): Promise<Item[]> {
    const { signal, previousResponseId, conversationId } = this.#request;
    const shown = showResponse(output);
    const passed = await this.#run.response(this.model, shown, signal);
    const items = await this.#withJudgedText(passed === shown ? output : outputFrom(passed, shown, output));
    this.scope.approvals.noteCalls(items);
    if (passed === shown && items.every((item, index) => item === output[index])) return output;
    const permitted = withoutStaleState(output, items);
    // The run goes on from the response before this one, and the SDK sends nothing twice. So this turn is sent again.
    if (previousResponseId && !conversationId)
      this.scope.unsent.set(previousResponseId, [...itemsOf(this.#request), ...permitted]);
    return permitted;
  }

  /** The caller can stream the text of every step, so each is an output. */
  async #withJudgedText(items: Item[]): Promise<Item[]> {
    const { signal } = this.#request;
    if (!items.some((item) => isAnswer(item) || isCall(item))) await this.#run.output('', signal);
    const judged: Item[] = [];
    for (const item of items) {
      if (!isAnswer(item)) {
        judged.push(item);
        continue;
      }
      const content = [...item.content];
      for (const [index, part] of item.content.entries()) {
        const field = part.type === 'refusal' ? 'refusal' : 'text';
        const text: unknown = Reflect.get(part, field);
        const passed: unknown = typeof text === 'string' ? await this.#run.output(text, signal) : text;
        if (passed === text) continue;
        if (typeof passed !== 'string') throw misshapen('output', 'the content as text');
        content[index] = { ...part, [field]: passed };
      }
      judged.push(content.every((part, index) => part === item.content[index]) ? item : { ...item, content });
    }
    return judged;
  }

  /** A tool that a search loads while the run goes on is not one of its agent's, so no guard would see its calls. */
  async #refuseUnguardedTools(): Promise<void> {
    for (const tool of this.#request.tools) {
      if (tool.type !== 'function' || this.scope.toolNames.has(tool.name)) continue;
      await this.#run.refuseTool(
        '',
        qualifiedName(tool),
        "the tool is not among its agent's, so no guard would see it",
      );
    }
  }
}
