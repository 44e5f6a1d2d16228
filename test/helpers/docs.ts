import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, scratch } from './files.js';
import { cli, start } from './processes.js';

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
  for (const name of ['@opentelemetry', '@langchain', '@modelcontextprotocol', 'ai', 'langchain', 'zod'])
    symlinkSync(join(ROOT, 'node_modules', name), join(cwd, 'node_modules', name));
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
