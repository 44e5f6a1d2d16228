// node frameworks.mjs lowest|newest: prints the packages that make up that end of what the adapters can guard.
import { readFileSync } from 'node:fs';

// Read as text, since this runs before the build.
const table = readFileSync(new URL('../../src/adapters/versions.ts', import.meta.url), 'utf8');
const frameworks = [...table.matchAll(/^ {2}'?([^\s']+?)'?: \{ lowest: '(.+?)'/gm)];

/** What the frameworks and their tests need beside them. */
const COMPANIONS = {
  lowest: ['@modelcontextprotocol/client@2.0.0'],
  newest: [
    ...['@ai-sdk/otel', '@ai-sdk/openai', '@ai-sdk/anthropic', '@modelcontextprotocol/client'],
    ...['@langchain/core', '@langchain/langgraph', '@langchain/openai', '@langchain/anthropic'],
  ].map((name) => `${name}@latest`),
};

const [, , end] = process.argv;
const packages = frameworks.map(([, name, lowest]) => `${name}@${end === 'lowest' ? lowest : 'latest'}`);
console.log([...packages, ...COMPANIONS[end]].join(' '));
