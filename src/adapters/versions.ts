import { ConfigError } from '../support/config.js';

/** For each framework, the lowest version that CI tests, and the first major version that we do not know. */
export const GUARDED_VERSIONS = {
  ai: { lowest: '6.0.0', below: 8 },
  langchain: { lowest: '1.6.5', below: 2 },
  '@modelcontextprotocol/sdk': { lowest: '1.25.0', below: 2 },
  '@modelcontextprotocol/server': { lowest: '2.0.0', below: 3 },
  '@openai/agents': { lowest: '0.16.1', below: 1 },
} as const;

type Framework = keyof typeof GUARDED_VERSIONS;

/** The error for a framework that we cannot guard. `found` says what is there instead. */
export function unsupported(found: string, ...frameworks: Framework[]): ConfigError {
  const ranges = frameworks.map((name) => {
    const { lowest, below } = GUARDED_VERSIONS[name];
    return `${name} from ${lowest} up to ${below - 1}.x`;
  });
  return new ConfigError(`verdictlog cannot guard ${found}. It can guard ${ranges.join(', and ')}`);
}

/**
 * Throws `ConfigError`. The check is here, and not in the package's peer ranges, since npm holds everyone to those,
 * also someone who has the framework and does not use its adapter.
 */
export function checkVersion(framework: Framework, version: string): void {
  const { lowest, below } = GUARDED_VERSIONS[framework];
  const isTooOld = version.localeCompare(lowest, 'en', { numeric: true }) < 0;
  if (isTooOld || !(Number.parseInt(version, 10) < below)) throw unsupported(`${framework} ${version}`, framework);
}
