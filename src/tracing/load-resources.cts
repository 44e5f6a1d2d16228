// Only `payloadFree` needs this package, so it loads at its first use, in the same way as src/record/load-luxon.cts.
export = (): typeof import('@opentelemetry/resources') => require('@opentelemetry/resources');
