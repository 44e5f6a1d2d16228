/** While a tool runs, it can send its client logs, progress and requests. Each of those is judged as an `output`. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { isObject } from '../../record/json.js';
import { ignore } from '../../support/errors.js';
import type { GuardedRun } from '../guarded-run.js';
import { isStop, misshapen } from '../stops.js';

interface Message {
  id?: unknown;
  method?: string;
  params?: Record<string, unknown>;
}

export interface Transport {
  send(message: Message, options?: unknown): Promise<void>;
}

const WITH_CONTENT = new Set(['notifications/message', 'sampling/createMessage', 'elicitation/create']);

const hasContent = ({ method = '', params }: Message): boolean =>
  WITH_CONTENT.has(method) || (method === 'notifications/progress' && params?.message !== undefined);

/** The messages of one tool call. They leave in their order, and before its result. */
export class SideMessages {
  #sent: Promise<unknown> = Promise.resolve();
  #isOver = false;

  constructor(private readonly run: GuardedRun) {}

  /** Runs the tool's handler, and settles when its messages have left too. */
  async during<Result>(handler: () => Result | Promise<Result>): Promise<Result> {
    try {
      return await currentCall.run(this, handler);
    } finally {
      await this.#sent;
      this.#isOver = true;
    }
  }

  send(message: Message, send: (passed: Message) => Promise<void>): Promise<void> {
    const sent = this.#sent.then(async () => {
      const passed = hasContent(message) ? await this.#passed(message) : message;
      if (passed) await send(passed);
    });
    this.#sent = sent.catch(ignore);
    return sent;
  }

  /** A denied request rejects. A denied notification is left out, since its sender often does not wait for it. */
  async #passed(message: Message): Promise<Message | undefined> {
    const { progressToken, ...content } = message.params ?? {};
    const isLate = this.#isOver;
    try {
      const passed: unknown = await this.run.output(content);
      if (passed === content) return message;
      if (!isObject(passed)) throw misshapen('output', "a message's parameters as an object");
      return { ...message, params: progressToken === undefined ? passed : { ...passed, progressToken } };
    } catch (error) {
      if (message.id === undefined && (isStop(error) || error instanceof TypeError)) return undefined;
      throw error;
    } finally {
      // Work that a tool has left running sends this after the call's session has ended, and so has opened another.
      if (isLate) await this.run.end('completed');
    }
  }
}

const currentCall = new AsyncLocalStorage<SideMessages>();
const guardedTransports = new WeakSet<Transport>();

/** Every way in which a handler can send ends at the transport. Safe twice. */
export function guardSideMessages(transport: Transport): void {
  if (guardedTransports.has(transport)) return;
  guardedTransports.add(transport);
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    const call = message.method === undefined ? undefined : currentCall.getStore();
    // A client in the same process answers on this stack, and its messages belong to no call.
    const deliver = (passed: Message): Promise<void> => currentCall.exit(() => send(passed, options));
    return call ? call.send(message, deliver) : send(message, options);
  };
}
