import { type Context, context } from '@opentelemetry/api';

/** What we read of an integration of `@ai-sdk/otel`. */
interface Integration {
  onStart?(event: { callId: string }): void;
  getCallState?(callId: string): { rootContext?: Context } | undefined;
}

interface Telemetry {
  integrations?: Integration | Integration[];
}

export interface TelemetrySettings {
  telemetry?: Telemetry;
  experimental_telemetry?: object;
}

/**
 * Finds the span of a whole call. Version 6 of the SDK makes that span the active one. Version 7 does so only with the
 * spans of models and tools, so there it is taken from the integration that has made it.
 */
export class CallSpan {
  #find: () => Context | undefined = () => undefined;

  /** The settings, with one more integration that learns the id of the call. */
  settings(given: TelemetrySettings): TelemetrySettings {
    const telemetry: Telemetry | undefined = given.telemetry ?? given.experimental_telemetry;
    const registered = globalThis.AI_SDK_TELEMETRY_INTEGRATIONS as Integration[] | undefined;
    const integrations = [telemetry?.integrations ?? registered ?? []].flat();
    if (!integrations.some((integration) => integration.getCallState)) return {};
    const onStart = ({ callId }: { callId: string }): void => {
      this.#find = () => integrations.map((it) => it.getCallState?.(callId)?.rootContext).find(Boolean);
    };
    return { telemetry: { ...telemetry, integrations: [...integrations, { onStart }] } };
  }

  /** Runs `work` with the span of the call as the active one. */
  within<Result>(work: () => Result): Result {
    return context.with(this.#find() ?? context.active(), work);
  }
}
