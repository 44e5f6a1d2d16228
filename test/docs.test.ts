import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import manifest from 'ai/package.json' with { type: 'json' };
import { expect, test } from 'vitest';
import { blocks, GUIDE_ID, project, REFUND_GUIDE, refundProject } from './helpers/docs.js';
import { filesIn, ROOT } from './helpers/files.js';
import { attributesOf, otlpServer } from './helpers/otlp.js';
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

test.each(['ai', 'langchain', 'mcp', 'openai-agents'])(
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

test("the kit's example guards a loop of its own, in one session", async () => {
  const { run, command } = project();
  const ended = await run(readFileSync(join(ROOT, 'examples/adapters/kit.mjs'), 'utf8'));
  expect(ended).toMatchObject({
    stdout: 'pre_tool_call was denied: tool_not_allowed. Write to [REDACTED:email] for help.',
    stderr: '',
  });
  const { stdout } = await command('verdictlog query .verdictlog/entries.jsonl');
  expect(stdout).toMatch(/ 0 +agent_startup.* tool_not_allowed +refund.* redacted:email.* 9 +agent_shutdown/s);
});

/** It looks up, says all that it was told, and tries the refund. It goes on only when the reader has its first words. */
const CHAT_MODEL = `
  import { MockLanguageModelV3 } from 'ai/test';
  const call = (toolName, input) => ({ type: 'tool-call', toolCallId: toolName, toolName, input });
  const calls = [call('lookup', '{"order":"4417"}'), call('refund', '{"amount":900}')];
  const write = process.stdout.write.bind(process.stdout);
  const hasBegun = new Promise((resolve) => (process.stdout.write = (text) => resolve(write(text))));
  async function* chunks(prompt) {
    if (calls.length === 1) {
      const told = prompt.filter(({ role }) => role !== 'assistant').map(({ content: [part] }) => part.text ?? JSON.stringify(part.output.value));
      yield { type: 'text-start', id: 't' };
      yield { type: 'text-delta', id: 't', delta: 'I was told: ' };
      await hasBegun;
      for (const delta of (told.join(' ') + ' Call 078-05-1120 now.').match(/.{1,3}/g)) yield { type: 'text-delta', id: 't', delta };
      yield { type: 'text-end', id: 't' };
    }
    yield calls.shift();
    yield { type: 'finish', finishReason: { unified: 'tool-calls' }, usage: { inputTokens: {}, outputTokens: {} } };
  }
  export const model = new MockLanguageModelV3({ doStream: async ({ prompt }) => ({ stream: ReadableStream.from(chunks(prompt)) }) });`;

// CI runs this on both versions of ai.
test("the developer's guide builds a chat that streams under three policies, with the wait in its trace", async () => {
  const guide = (heading, language) => blocks('docs/guides/developer.md', heading, language);
  const backend = await otlpServer();
  const { write, shell } = project({ 4318: new URL(backend.url).host });
  const [tracing, forVersion7] = guide('See the decisions in your traces', 'js');
  write('model.mjs', CHAT_MODEL);
  write('app.mjs', guide('Add the guard', 'js')[0]);
  write('tracing.mjs', manifest.version.startsWith('7') ? tracing + forVersion7 : tracing);
  const env = { OTEL_METRICS_EXPORTER: 'none', OTEL_LOGS_EXPORTER: 'none' };
  expect(await shell(guide('See the decisions in your traces', 'sh')[0], env)).toMatch(
    /^I was told: Refund 900 for order 4417 to my card \[REDACTED:card\]\. {"email":"\[REDACTED:email\]"} Call \[REDACTED:ssn\] now\.$/,
  );
  const events = backend.spans.flatMap(({ events, traceId }) =>
    events.map((event) => ({ ...attributesOf(event), traceId })),
  );
  const [deny] = events.filter((event) => event['agent_hooks.decision'] === 'deny');
  expect(deny['agent_hooks.reason']).toBe('host_error:approval_unresolved');
  expect(await shell(guide('Add the guard', 'sh')[0])).toMatch(
    new RegExp(`waiting +host_error:approval_unresolved +refund +${deny.traceId}`),
  );
  const trail = (await shell('npx verdictlog query .verdictlog/entries.jsonl')).trim().split('\n').slice(1);
  expect(trail.filter((line) => !line.includes(deny.traceId))).toEqual([]);
  expect(trail.at(-1)).toContain('agent_shutdown');
  expect(JSON.stringify(backend.spans)).not.toMatch(/4111 1111|jane/);
});

test('the examples of policies, streaming, labels and a policy that throws do what their pages say', async () => {
  const { run } = project();
  const output = async (page, heading, more = '') =>
    (await run(blocks(`docs/${page}.md`, heading, 'js')[0] + more)).stdout;
  const withRun = `const run = new (await import('verdictlog/adapters/kit')).GuardedRun({ emitter, agentId: 'a' }, 'docs');`;
  expect(await output('policies', 'Policies')).toBe(
    '[REDACTED:order], [REDACTED:email]\nredacted:email,order\nshadow:deny:tool_not_allowed\n',
  );
  expect(await output('interception', 'When a policy throws')).toMatch(/^buggy failed at input: TypeError.*\ntrue\n$/);
  const stream = `${withRun} const gate = run.stream('m');
    for (const text of 'We call it Bluebird, and it is going to be ready in the spring of next year.')
      for (const piece of await gate.write({ kind: 'text', id: 't', text })) process.stdout.write(piece.text);`;
  expect(await output('streaming', 'Streaming', stream)).toMatch(
    /^We call it \[project\], and it is going to be ready in the spring/,
  );
  const calls = `${withRun}
    for (const name of ['mail', 'browse', 'mail']) console.log(await run.tool({ id: name, name, args: {} }, () => 'ran').catch(String));`;
  expect(await output('adapters', 'Labels', calls)).toMatch(/^ran\nran\n.*denied: tainted\n$/);
});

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

test('the examples of agents, approvals and encryption run', async () => {
  const { run, write } = project();
  const example = async (page, heading) => (await run(blocks(`docs/${page}.md`, heading, 'js')[0])).stdout;
  expect([await example('sessions', 'Agents'), await example('approvals', 'Approvals')]).toEqual([
    'It has shipped.\n',
    'true\nPaid\n',
  ]);
  for (const name of ['new', 'old']) write(`${name}.key`, name.repeat(11));
  for (const [page, heading] of [
    ['journals', 'Encryption'],
    ['approvals', 'In a framework'],
  ])
    expect(await run(blocks(`docs/${page}.md`, heading, 'js')[0])).toMatchObject({ status: 0, stderr: '' });
});

test("the refund guide goes from the request to the next day's approval", async () => {
  const { shell, write, cwd } = refundProject();
  const sh = (heading, index = 0) => blocks(REFUND_GUIDE, heading, 'sh')[index];
  const [, id] = /^The model is called\.\nWaiting for (\w+)\.\n$/.exec(await shell(sh('Run it until it waits')));
  expect(await shell(sh('Run it until it waits'))).toBe(`Waiting for ${id}.\n`);
  write('tomorrow.cjs', 'const { now } = Date; Date.now = () => now() + 86_400_000;');
  const tomorrow = (lines) =>
    shell(lines.replaceAll(GUIDE_ID, id), { NODE_OPTIONS: `--require ${join(cwd, 'tomorrow.cjs')}` });
  const shape = (text) => text.replace(id, GUIDE_ID).replace(/20[\d-]+T[\d:.]+Z/g, 'TIME');
  expect(shape(await tomorrow(sh('Answer the next day')))).toBe(
    shape(blocks(REFUND_GUIDE, 'Answer the next day', 'text')[0]),
  );
  expect(await tomorrow(sh('Answer the next day', 1))).toMatch(
    /^Approved .*\nThe bank pays 250, .*\nThe model is called\.\nYour refund: paid\n$/,
  );
  const trail = await tomorrow(sh('Read the trail'));
  expect([trail.match(/,(waiting|maria|approved),/g), trail.includes('"order"')]).toEqual([
    [',waiting,', ',waiting,', ',maria,', ',approved,'],
    false,
  ]);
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
