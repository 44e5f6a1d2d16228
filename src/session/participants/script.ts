import type { Duties } from '../../protocol/duties.js';
import { type Message, ProtocolError } from '../../protocol/message.js';
import type { Decoded } from '../decode.js';
import { SessionError } from '../errors.js';
import type { Participant } from '../participant.js';
import type { Stage } from '../stage.js';

/** Says these messages in order, once each. A resumed run goes on after those that were recalled. */
export class Script<Said extends Message = Message> implements Participant<Message, Said> {
  readonly kind = 'outside';
  declare readonly types?: Participant<Message, Said>['types'];
  readonly #lines: readonly Said[];

  constructor(lines: readonly Said[]) {
    this.#lines = [...lines];
  }

  prepare({ role, sends }: Duties): string[] {
    const index = this.#lines.findIndex((line) => !sends.has(line?.message));
    if (index >= 0)
      throw new ProtocolError(`line ${index + 1} of the script of ${role} is no message that ${role} may send`);
    return [];
  }

  speak(stage: Stage): Decoded | Promise<Decoded> {
    const { role, spoken } = stage.seat;
    const line = this.#lines[spoken];
    if (!line)
      throw new SessionError(`step ${stage.place.position}: the script of ${role} has no more than ${spoken} lines`);
    return stage.input(line, 'user');
  }
}
