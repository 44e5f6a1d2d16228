import { context } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { resourceFromAttributes } from '@opentelemetry/resources';
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import { onTestFinished } from 'vitest';

/** An application's tracing. `finished()` gives its spans as its own, unwrapped exporter gets them. */
export function tracing({ processors = [], resource = { 'service.name': 'shop' }, scope = 'app', ...config } = {}) {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  const own = new InMemorySpanExporter();
  const provider = new TracerProvider({
    resource: resourceFromAttributes(resource),
    spanProcessors: [new SimpleSpanProcessor({ exporter: own }), ...processors],
    ...config,
  });
  const tracer = provider.getTracer(scope, scope);
  const inSpan = (name, options, work = () => {}) =>
    tracer.startActiveSpan(name, options, (span) => {
      work(span);
      span.end();
      return span.spanContext();
    });
  return { provider, tracer, inSpan, finished: () => own.getFinishedSpans() };
}
