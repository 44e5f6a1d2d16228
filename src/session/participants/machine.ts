import type { Duties } from '../../protocol/duties.js';
import { type Message, ProtocolError } from '../../protocol/message.js';
import type { Decoded } from '../decode.js';
import { callHandler } from '../handler-call.js';
import type { Participant } from '../participant.js';
import type { Stage } from '../stage.js';
import type { Answer, Turn } from '../turn.js';

export type Handlers<Heard extends Message, Said extends Message> = {
  [Request in Heard as Request['message']]?: (payload: Request['payload'], turn: Turn<Heard, Said>) => Answer<Said>;
};

/** A service. When its role must speak, the handler of the latest message that it received runs, as a tool. */
// biome-ignore lint/suspicious/noExplicitAny: made apart from a cast, it fits any role, and is checked when it runs
export class Machine<Heard extends Message = Message, Said extends Message = any> implements Participant<Heard, Said> {
  readonly kind = 'code';
  declare readonly types?: Participant<Heard, Said>['types'];
  readonly #handlers: Map<string, (payload: unknown, turn: Turn) => Answer<Message>>;

  constructor(handlers: NoInfer<Handlers<Heard, Said>>) {
    this.#handlers = new Map(Object.entries(handlers));
  }

  prepare({ role, receives, answers }: Duties): string[] {
    const idle = [...receives].find((name) => this.#handlers.has(name) && !answers.has(name));
    if (idle)
      throw new ProtocolError(
        `the handler of ${role} for ${idle} would never run: the protocol needs a step in which ${role} answers it`,
      );
    return [...answers].map((request) => {
      if (request === undefined)
        throw new ProtocolError(
          `${role} may have to speak with no new message to answer, which a Machine cannot: use a Policy`,
        );
      if (typeof this.#handlers.get(request) !== 'function')
        throw new ProtocolError(`the Machine of ${role} has no handler for ${request}`);
      return `${role}.${request}`;
    });
  }

  speak(stage: Stage): Promise<Decoded> {
    const request = stage.seat.latestHeard as Decoded;
    const { name } = request.type;
    return callHandler(
      stage,
      `${stage.seat.role}.${name}`,
      request,
      (payload) => this.#handlers.get(name)?.(payload, stage.turn) as Answer<Message>,
    );
  }
}
