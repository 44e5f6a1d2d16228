import { type Message, type MessageType, ProtocolError } from '../protocol/message.js';
import type { Protocol } from '../protocol/protocol.js';
import type { Edge } from '../protocol/steps.js';
import { parseConfig } from '../support/config.js';
import { ignore } from '../support/errors.js';
import type { Signal, Tracer } from '../tracing/signals.js';
import { QueueTracer, type TracerOptions } from '../tracing/tracers.js';
import { execute, type Plan } from './execute.js';
import { type SessionOptions, sessionSchema } from './options.js';
import type { Participant } from './participant.js';
import type { Envelope } from './turn.js';

type Heard<Edges> = Edges extends { type: MessageType<infer Name, infer _, infer Output> }
  ? Message<Name, Output>
  : never;
type Said<Edges> = Edges extends { type: MessageType<infer Name, infer Input, infer _> } ? Message<Name, Input> : never;

type To<Edges, Role> = Edges extends { to: infer Name } ? (Role extends Name ? Edges : never) : never;
type From<Edges, Role> = Edges extends { from: infer Name } ? (Role extends Name ? Edges : never) : never;

/** A participant for each role. It is a plain mapped type, since TypeScript gives handlers their types through no other. */
export type Cast<Edges extends Edge> = {
  [Role in Edges['from'] | Edges['to']]: Participant<Heard<To<Edges, Role>>, Said<From<Edges, Role>>>;
};

/** Every message, in the protocol's order. It is the same whether or not the session was resumed. */
export type Transcript<Edges extends Edge = Edge> = Envelope<Heard<Edges>>[];

export interface Run<Result> {
  /** Settles as `run()` does. */
  readonly result: Promise<Result>;
  /** The run's signals from its start, for one reader, until it ends. Past 10,000 unread ones, the oldest go. */
  events(): AsyncIterable<Signal>;
  readonly eventsDropped: number;
  /** Stops the run; `result` then rejects with `Cancelled`. What the journal has stays. */
  cancel(): void;
}

/** A protocol, its cast and its options. The constructor checks all three, and nothing runs until it is told to. */
export class Session<Edges extends Edge = Edge> {
  readonly #plan: Omit<Plan, 'earlierRuns' | 'cancel'>;
  #runs = 0;

  constructor(protocol: Omit<Protocol, 'edges'> & { edges?: Edges }, cast: Cast<Edges>, options: SessionOptions = {}) {
    const settings = parseConfig(sessionSchema, options, 'Session');
    const given = new Map(Object.entries({ ...cast } as Record<string, Participant>));
    const extra = [...given.keys()].find((role) => !protocol.duties.has(role));
    if (extra !== undefined) throw new ProtocolError(`the cast has ${extra}, which is no role of the protocol`);
    const participants = new Map<string, Participant>();
    const tools = [...protocol.duties].flatMap(([role, duties]) => {
      const participant = given.get(role);
      if (typeof participant?.speak !== 'function') throw new ProtocolError(`the cast has no participant for ${role}`);
      participants.set(role, participant);
      return participant.prepare?.(duties) ?? [];
    });
    this.#plan = { protocol, cast: participants, tools, settings, tracers: [settings.tracer].flat() };
  }

  /**
   * Recalls what the journal has, and goes on live. Rejects with the first error, that of a participant included, or with
   * `ApprovalPending` if it must be run again once an approver has answered.
   */
  run({ signal }: { signal?: AbortSignal } = {}): Promise<Transcript<Edges>> {
    return this.#execute([], signal);
  }

  /** Runs in the background. `redact` lets the events carry payloads. */
  start(options: TracerOptions = {}): Run<Transcript<Edges>> {
    const [queue, cancel] = [new QueueTracer(options), new AbortController()];
    const result = this.#execute([queue], cancel.signal).finally(() => queue.close());
    // A caller may read only the events, which tell of a failure too.
    result.catch(ignore);
    return {
      result,
      events: () => queue,
      get eventsDropped() {
        return queue.dropped;
      },
      cancel: () => cancel.abort(),
    };
  }

  #execute(more: Tracer[], cancel: AbortSignal | undefined): Promise<Transcript<Edges>> {
    const earlierRuns = this.#plan.settings.id === undefined ? 0 : this.#runs++;
    return execute({ ...this.#plan, tracers: [...this.#plan.tracers, ...more], earlierRuns, cancel }) as never;
  }
}
