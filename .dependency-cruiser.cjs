/** For each folder, the others that it may import. docs/architecture.md gives the reasons. */
const BASE = ['src/record', 'src/support'];
const PLUGIN = [...BASE, 'src/pipeline/contracts.ts', 'src/formats', 'src/kafka'];
const MAY_IMPORT = {
  'src/support': [],
  'src/record': [],
  'src/formats': [...BASE, 'processors/projection/record.ts'],
  'src/kafka': [...BASE, 'src/formats'],
  'src/query': BASE,
  'processors/[^/]+': PLUGIN,
  'src/archive': [
    ...BASE,
    'processors/projection/record.ts',
    'src/formats',
    'src/kafka',
    'src/query',
    'src/pipeline/contracts.ts',
  ],
  'exporters/[^/]+': [...PLUGIN, 'src/archive', 'exporters/[^/]+.ts', 'src/pipeline/delivery/exported-batch.ts'],
  'src/intercept': [...BASE, 'processors/projection/record.ts'],
  'src/policies': [...BASE, 'src/intercept'],
  'receivers/[^/]+': [...PLUGIN, 'receivers/[^/]+.ts'],
  'src/protocol': BASE,
  'src/journal': [...BASE, 'src/intercept'],
  'src/session': [...BASE, 'src/protocol', 'src/journal', 'src/intercept', 'src/tracing'],
  'src/pipeline': [...BASE, 'src/formats', 'processors/projection', 'processors/truncation'],
  'src/tracing': [...BASE, 'src/pipeline', 'processors/projection', 'src/intercept/errors.ts'],
  'src/adapters': [
    ...BASE,
    'src/intercept',
    'src/journal/approvals',
    'src/session/model.ts',
    'src/tracing/session-spans.ts',
  ],
  'src/collector': [...BASE, 'src/pipeline', 'src/formats', 'receivers/otlp/arrival.ts', 'processors/projection'],
};

module.exports = {
  forbidden: [
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
    ...Object.entries(MAY_IMPORT).map(([folder, others]) => ({
      name: `imports-of-${folder}`,
      severity: 'error',
      from: { path: `^(${folder})/` },
      to: { path: '^(src|receivers|processors|exporters)/', pathNot: ['^$1/', ...others.map((other) => `^${other}`)] },
    })),
    {
      name: 'records-and-protocols-do-no-io',
      severity: 'error',
      from: { path: '^src/(record|protocol)/' },
      to: { dependencyTypes: ['core'], pathNot: '^(node:)?crypto$' },
    },
    {
      name: 'the-library-loads-no-kafka-client-or-cli',
      severity: 'error',
      from: { path: '^src/index.ts$' },
      to: { path: '^src/(adapters|cli|kafka)/|node_modules/(kafkajs|commander|yaml|cli-progress)/', reachable: true },
    },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default'] },
  },
};
