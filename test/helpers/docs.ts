import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ROOT, scratch } from './files.js';
import { CLI, cli, start } from './processes.js';

/** The code blocks of one language under a heading of a page. */
export function blocks(page, heading, language) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  const section = text.split(/^(?=#+ [A-Za-z])/m).find((part) => part.replace(/^#+ /, '').startsWith(`${heading}\n`));
  return [...section.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map(([, code]) => code);
}

/** A project that has the package installed. `addresses` maps those in the docs to the test's own servers. */
export function project(addresses = {}) {
  const cwd = scratch();
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/verdictlog'));
  for (const name of [
    '@opentelemetry',
    '@ai-sdk',
    '@langchain',
    '@modelcontextprotocol',
    '@openai',
    'ai',
    'langchain',
    'pg',
    '@types',
    'zod',
  ])
    symlinkSync(join(ROOT, 'node_modules', name), join(cwd, 'node_modules', name));
  mkdirSync(join(cwd, 'node_modules/.bin'));
  writeFileSync(join(cwd, 'node_modules/.bin/verdictlog'), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, {
    mode: 0o755,
  });
  return projectIn(cwd, addresses);
}

export function projectIn(cwd, addresses) {
  const local = (text) => text.replace(/127\.0\.0\.1:(\d+)/g, (_, port) => addresses[port]);
  const write = (name, text) => writeFileSync(join(cwd, name), local(text));
  return {
    cwd,
    write,
    run(code) {
      write('app.mjs', code);
      return start(process.execPath, ['app.mjs'], {
        cwd,
        env: { OTEL_METRICS_EXPORTER: 'none', OTEL_LOGS_EXPORTER: 'none' },
      }).ended;
    },
    /** Gives the output of shell commands that must succeed. */
    async shell(lines, env) {
      const { status, stdout, stderr } = await start('sh', ['-ec', local(lines)], { cwd, env }).ended;
      expect(status, lines + stdout + stderr).toBe(0);
      return stdout;
    },
    command: (line) =>
      cli(
        local(line)
          .trim()
          .replace(/^(npx )?verdictlog /, '')
          .split(' '),
        { cwd },
      ),
  };
}

export const REFUND_GUIDE = 'docs/guides/refund.md';
/** Stands in that guide for the id that its reader is shown. */
export const GUIDE_ID = '3f9c0e5a7d21b4c86e0a91d5c2f7b843';

export function refundProject() {
  const made = project();
  const files = { refund: 'Describe the work', app: 'Run it until it waits', worker: 'On several replicas' };
  for (const [name, heading] of Object.entries(files))
    made.write(`${name}.mjs`, blocks(REFUND_GUIDE, heading, 'js')[0]);
  return made;
}
