import type { Catalogue } from '../collector/declare.js';

export const BUILT_IN: Catalogue = {
  receivers: {
    file: async () => (await import('../../receivers/file/index.js')).factory,
    kafka: async () => (await import('../../receivers/kafka/index.js')).factory,
    otlp: async () => (await import('../../receivers/otlp/index.js')).factory,
  },
  processors: {
    filter: async () => (await import('../../processors/filter/index.js')).factory,
    pseudonymise: async () => (await import('../../processors/pseudonymise/index.js')).factory,
  },
  exporters: {
    archive: async () => (await import('../../exporters/archive/index.js')).factory,
    file: async () => (await import('../../exporters/file/index.js')).factory,
    kafka: async () => (await import('../../exporters/kafka/index.js')).factory,
    otlp: async () => (await import('../../exporters/otlp/index.js')).factory,
  },
};
