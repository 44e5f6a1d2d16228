import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { blocks, project } from './helpers/docs.js';
import { filesIn, ROOT } from './helpers/files.js';
import { otlpServer } from './helpers/otlp.js';
import { start } from './helpers/processes.js';
import { CANARY, record } from './helpers/records.js';

// The examples that need Kafka run in test/interop.

test("the README's first example runs, and its query finds the record", async () => {
  const { run, command } = project();
  const [[code], [query]] = ['js', 'sh'].map((language) => blocks('README.md', 'Add it to any agent', language));
  expect(await run(code)).toMatchObject({ status: 0, stdout: "{ ssn: '[redacted]' }\n", stderr: '' });
  expect((await command(query)).stdout).toMatch(/s-003 +0 +pre_tool_call +transform +pii_redacted +lookup/);
});

test.each([
  ['README.md', 'Keep prompts out of your traces', 'await sdk.shutdown();'],
  ['docs/pipeline.md', 'Spans', ''],
])('the tracing example of %s ships spans without their payloads', async (page, heading, ending) => {
  const backend = await otlpServer();
  const work = `
    const attributes = { 'gen_ai.operation.name': 'chat', 'gen_ai.input.messages': '${CANARY}' };
    (await import('@opentelemetry/api')).trace.getTracer('app').startSpan('${CANARY}', { attributes }).end();`;
  const ended = await project({ 4318: new URL(backend.url).host }).run(blocks(page, heading, 'js')[0] + work + ending);
  expect([ended.stderr, backend.spans.map(({ name }) => name)]).toEqual(['', ['chat']]);
  expect(JSON.stringify(backend.spans)).not.toContain(CANARY);
});

test('the config of the SIEM page ships', async () => {
  const { write, shell } = project();
  write('config.yaml', blocks('docs/siem.md', 'SIEM', 'yaml')[0]);
  write('pseudonym.key', 'k'.repeat(32));
  write('in.json', JSON.stringify(record()));
  expect(await shell('npx verdictlog ship in.json --config config.yaml && cat siem.jsonl')).toMatch(
    /"class_uid":6003.*"pseudonym-/,
  );
});

test.each(['ai', 'langchain', 'mcp'])(
  "the %s adapter's example runs, and leaves its deny in the trail",
  async (name) => {
    const { run, command } = project();
    const ended = await run(readFileSync(join(ROOT, `examples/adapters/${name}.mjs`), 'utf8'));
    expect(ended).toMatchObject({ stdout: 'pre_tool_call was denied: large_refund\n', stderr: '' });
    expect((await command('verdictlog query .verdictlog/entries.jsonl --decision deny')).stdout).toMatch(
      /large_refund +refund/,
    );
  },
);

test('the approval example runs', async () => {
  expect((await project().run(blocks('docs/interception.md', 'Interception', 'js')[0])).stdout).toBe('approval\n');
});

test('the session examples run, and the second run of the one with a journal recalls the first', async () => {
  const { run } = project();
  expect((await run(blocks('docs/sessions.md', 'Sessions', 'js')[0])).stdout).toBe('Draft Revise Draft Accept\n');
  const [code] = blocks('docs/sessions.md', 'Journals', 'js');
  const first = await run(code);
  expect([first.stdout, await run(code)]).toEqual([expect.stringMatching(/draft 0\.\d+/), first]);
});

test('the incident guide is true: after SIGKILL the journal, the trace and the trail each tell their part', async () => {
  const { cwd, command } = project();
  const follow = async (heading) => {
    const [example, asking] = blocks('docs/incident.md', heading, 'sh')[0].split('\n');
    const [, path, ...flags] = example.split(' ');
    return [await start(process.execPath, [join(ROOT, path), ...flags], { cwd }).ended, await command(asking)];
  };
  const [killed, journal] = await follow('A run is killed');
  expect([killed.signal, killed.stdout]).toEqual([
    'SIGKILL',
    expect.stringMatching(/the model is called.*a person is asked/s),
  ]);
  expect(journal.stdout).toContain(blocks('docs/incident.md', 'A run is killed', 'text')[0]);

  const [resumed, trail] = await follow('It is resumed');
  expect(resumed.stdout).not.toMatch(/the model|a person/);
  expect(resumed.stdout).toContain(/the bank .*/.exec(killed.stdout)[0]);
  // The first process may deliver its spans before it is killed. The second delivers what is left.
  const traceView = killed.stdout + resumed.stdout;
  expect(traceView).toContain(`${/trace \w+/.exec(journal.stdout)[0]}: step 2 began, by Bank`);
  expect(trail.stdout).toMatch(/ 4 +pre_tool_call .*\n.* 1000000000 +agent_startup /);
});

test('every link to a file of the project leads somewhere', () => {
  const pages = [
    join(ROOT, 'README.md'),
    ...['docs', 'exporters', 'processors', 'src'].flatMap((folder) => filesIn(join(ROOT, folder), '.md')),
  ];
  const targets = pages.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, link]) => join(dirname(page), link)),
  );
  expect(targets.length).toBeGreaterThan(20);
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});
