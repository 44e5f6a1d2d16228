import type { Duties } from '../protocol/duties.js';
import type { Message } from '../protocol/message.js';
import type { Decoded } from './decode.js';
import type { Stage } from './stage.js';
import type { Envelope } from './turn.js';

/** Plays a role. It keeps no state of a run, so one serves many sessions, and a resume needs to tell it nothing. */
export interface Participant<Heard extends Message = Message, Said extends Message = Message> {
  /** A script or a person is outside the agent: what they say is its input, and what they hear is its output. */
  readonly kind: 'outside' | 'code' | 'model';
  /** Throws `ProtocolError` if it cannot play the role. Gives the names of its tools. */
  prepare?(duties: Duties): string[];
  speak(stage: Stage): Decoded | Promise<Decoded>;
  /** Gets each message to the role that is not recalled. */
  hear?(envelope: Envelope): unknown;
  /** In types alone. */
  readonly types?: { hears(message: Heard): void; says: Said };
}
