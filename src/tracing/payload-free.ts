import { ExportResultCode } from '@opentelemetry/core';
import type { ReadableSpan, SpanExporter } from '@opentelemetry/sdk-trace-base';
import type { z } from 'zod';
import { givenOrProcessKey, identitiesSchema } from '../pipeline/admit/identities.js';
import { Sanitizer } from '../pipeline/admit/sanitizer.js';
import { sanitizerSchema } from '../pipeline/admit/sanitizer-schema.js';
import { fromSdkSpan, toSdkSpans } from '../record/sdk-span.js';
import { lendRequire } from '../support/bundled-require.js';
import { parseConfig } from '../support/config.js';
import { typeOf } from '../support/errors.js';
import { Log } from '../support/log.js';
import loadResources from './load-resources.cjs';

const optionsSchema = sanitizerSchema.extend({ identities: identitiesSchema });

export type PayloadFreeOptions = z.input<typeof optionsSchema>;

/** Gives `exporter` rebuilt spans, as a pipeline would ship them. The application's own spans are not changed. */
export function payloadFree(exporter: SpanExporter, options: PayloadFreeOptions = {}): SpanExporter {
  const settings = parseConfig(optionsSchema, options, 'payloadFree');
  const log = new Log();
  const sanitizer = new Sanitizer(settings, givenOrProcessKey(settings.identities, log), log);
  lendRequire();
  const { resourceFromAttributes } = loadResources();
  return {
    export(spans, done) {
      let clean: ReadableSpan[];
      try {
        const sanitized = spans.map((span) => sanitizer.span(fromSdkSpan(span)));
        clean = toSdkSpans(sanitized, resourceFromAttributes);
      } catch (error) {
        done({ code: ExportResultCode.FAILED, error: new Error(`payloadFree cannot read a span (${typeOf(error)})`) });
        return;
      }
      exporter.export(clean, done);
    },
    shutdown: () => exporter.shutdown(),
    forceFlush: async () => exporter.forceFlush?.(),
  };
}
