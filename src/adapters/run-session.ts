import { randomUUID } from 'node:crypto';
import { context } from '@opentelemetry/api';
import { AgentContextBuilder } from '../intercept/builder.js';
import type { Envelope, Summary } from '../intercept/context.js';
import { type EmitOptions, forLastWord } from '../intercept/emission.js';
import type { JsonObject } from '../record/json.js';
import type { InterceptionPoint, TraceIds } from '../record/types.js';
import { ignore } from '../support/errors.js';
import { JsonView } from './json-view.js';
import type { GuardOptions } from './options.js';

export interface SessionSettings {
  options: GuardOptions;
  framework: string;
  labels: Set<string>;
  trace: TraceIds | undefined;
  /** Nobody waits for the run any more. */
  isAbandoned: boolean;
}

/** The emissions of one session. It keeps `agent_startup` first, and `agent_shutdown` after all that is under way. */
export class RunSession {
  readonly contexts: AgentContextBuilder;
  /** Emissions that must come before the shutdown, unless they are taken back. None rejects. */
  readonly owed = new Set<() => Promise<void>>();
  /** The emission of `agent_startup`, until it has passed. If it is denied, so is all that waits for it. */
  #starting: Promise<void> | undefined;
  /** The shutdown may come from outside the framework's spans, and still belongs to their trace. */
  readonly #spanContext = context.active();
  #underWay = 0;
  #shutdown: Promise<unknown> | undefined;
  #ending: Summary['reason'] | undefined;

  constructor(
    private readonly settings: SessionSettings,
    tools: readonly string[],
    signal: AbortSignal | undefined,
  ) {
    const { options, framework } = settings;
    const { agentId, conversationId, tenantId, actor } = options;
    const sessionId = randomUUID();
    this.contexts = new AgentContextBuilder({ agentId, conversationId, tenantId, actor, framework, sessionId });
    this.#starting = this.emit(this.contexts.agentStartup(tools), { signal }).then(() => {
      this.#starting = undefined;
    });
  }

  get options(): GuardOptions {
    return this.settings.options;
  }

  get hasShutDown(): boolean {
    return this.#shutdown !== undefined;
  }

  /** Runs `work` after the startup, and keeps the session open until it has settled. Call it as soon as the session is made. */
  async during<Result>(work: (session: RunSession) => PromiseLike<Result>): Promise<Result> {
    this.#underWay++;
    try {
      if (this.#starting) await this.#starting;
      return await work(this);
    } finally {
      if (--this.#underWay === 0 && this.#ending) await this.end(this.#ending);
      else this.endIfAbandoned();
    }
  }

  /** The framework may still act on what it has been given, such as a tool call. So this waits until it has gone quiet. */
  endIfAbandoned(): void {
    if (!this.settings.isAbandoned) return;
    setImmediate(() => {
      if (this.settings.isAbandoned && this.#underWay === 0) void this.end('cancelled');
    });
  }

  /** Never rejects, and is safe twice. The first reason counts. */
  async end(reason: Summary['reason']): Promise<void> {
    this.#ending ??= reason;
    if (this.#underWay > 0) return;
    const summary = this.#ending;
    // Nothing is left to prevent, so neither a deny nor a failing sink matters.
    this.#shutdown ??= context.with(this.#spanContext, async () => {
      for (const emit of this.owed) await emit();
      await this.emit(this.contexts.agentShutdown(summary)).catch(ignore);
    });
    await this.#shutdown;
  }

  /** Emits a context of a framework's values, and gives what passed as such values. */
  async pass<Target>(built: Envelope<InterceptionPoint, Target>, options: EmitOptions): Promise<Target> {
    const view = new JsonView(built.target);
    return view.restore(await this.emit(built, { ...options, reader: view }));
  }

  /** Gives the target that passed. Rejects on a deny, and with the signal's reason if that has aborted. */
  async emit(built: Envelope<InterceptionPoint, unknown>, options: EmitOptions = {}): Promise<unknown> {
    const { labels, trace } = this.settings;
    const { emitter } = this.settings.options;
    const { signal, reader, facts, denial, desk } = options;
    if (trace) built.trace = trace;
    built.extensions = { verdictlog: { ...(built.extensions?.verdictlog as JsonObject), source_labels: [...labels] } };
    try {
      const { record, target } = await emitter.emit(built, {
        signal: signal && forLastWord(signal),
        reader,
        facts,
        denial,
        desk,
      });
      for (const label of record.verdict.result_labels ?? []) labels.add(label);
      return target;
    } finally {
      signal?.throwIfAborted();
    }
  }
}
