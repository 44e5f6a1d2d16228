import { join } from 'node:path';
import { expect, test } from 'vitest';
import { blocks, project } from './helpers/docs.js';
import { ROOT } from './helpers/files.js';
import { start } from './helpers/processes.js';

const INFERENCE = `
import { Agent, AgentContextBuilder, choose, Human, InterceptionEmitter, loop, Machine, message, par, Policy, Protocol, repeat, replies, roles, Script, send, Session, transform } from 'verdictlog';
import { z } from 'zod';

const [Client, Worker, Clerk, Boss] = roles('Client', 'Worker', 'Clerk', 'Boss');
const Task = message('Task', z.object({ text: z.string(), tries: z.number().default(1) }));
const Result = message('Result', z.object({ words: z.number() }));
const Done = message('Done');
const protocol = new Protocol(par(loop(choose(Client, Worker, [Task, send(Worker, Client, Result), repeat()], Done)), send(Clerk, Boss, Done)));
const others = { Clerk: new Agent(replies([Done()]), 'brief'), Boss: new Script([]) };

const transcript = await new Session(protocol, {
  ...others,
  Client: new Policy(({ history }) => (history.some((it) => it.message === 'Result' && it.payload.words > 0) ? Done() : Task({ text: 'x' }))),
  Worker: new Machine({ Task: async ({ text, tries }, { idempotencyKey }) => Result({ words: text.length + tries + idempotencyKey.length }) }),
}).run();
for (const sent of transcript) if (sent.message === 'Result') sent.payload.words.toFixed();

const Client_ = new Human();
// @ts-expect-error: a handler's payload has its schema's type
new Session(protocol, { ...others, Client: new Human(), Worker: new Machine({ Task: ({ text }) => Result({ words: text }) }) });
// @ts-expect-error: Worker may not send Done
new Session(protocol, { ...others, Client: new Human(), Worker: new Machine({ Task: () => Done() }) });
// @ts-expect-error: Worker never receives Result
new Session(protocol, { ...others, Client: new Human(), Worker: new Machine({ Result: () => Result({ words: 1 }) }) });
// @ts-expect-error: Client may not send Result
new Session(protocol, { ...others, Client: new Script([Result({ words: 1 })]), Worker: new Human() });
// @ts-expect-error: Worker has no participant
new Session(protocol, { ...others, Client: new Human() });
// @ts-expect-error: a payload is required
Task();

// Participants that were made apart from the cast fit too.
const apart = { Client: new Script([Task({ text: 'x' }), Done()]), Worker: new Machine({ Task: ({ text }: { text: string }) => Result({ words: text.length }) }) };
new Session(protocol, { ...others, ...apart });
new Session(protocol, { ...others, ...apart, Client: Client_ });

interface Args { city: string }
const args: Args = { city: 'Bern' };
const contexts = new AgentContextBuilder({ agentId: 'a', framework: 'f', sessionId: 's' });
const emitter = new InterceptionEmitter().register({ intercept: () => transform('$target', args) });
(await emitter.emit(contexts.preToolCall('1', 'weather', args))).target.city.toUpperCase();
contexts.postModelCall('m', null, [{ id: '1', name: 'weather', args }]);

// An interceptor that is typed as the agent-hooks SDK types them, with one open context for every point.
type Value = null | boolean | number | string | Value[] | { [key: string]: Value };
interface OpenContext { interception_point: string; target: Value; [member: string]: Value | undefined }
interface OpenVerdict { decision: 'allow' | 'deny' | 'transform'; reason?: string | null; approval?: Record<string, Value>; transform?: { path: string; value: Value } }
declare const theirs: { intercept: (context: OpenContext) => OpenVerdict | Promise<OpenVerdict> };
emitter.register(theirs);
`;

const APPROVALS = `
import { Pool } from 'pg';
import { Agent, ApprovalPending, type Approvals, EncryptedJournal, type Journal, replies, tool } from 'verdictlog';
import { PostgresApprovals, PostgresJournal } from 'verdictlog/journals/postgres';
import { z } from 'zod';

const pool = new Pool();
const journal: Journal = new EncryptedJournal(new PostgresJournal(pool, 's'), { keys: [{ keyId: 'k', keyFile: 'key' }] });
const approvals: Approvals = new PostgresApprovals(pool);
for (const { id, context } of await approvals.list()) if (context?.target) await approvals.approve(id, { approver: journal.place });
(await PostgresJournal.list(pool, { ready: true }))[0]?.sessionId.trim();
declare const error: unknown;
if (error instanceof ApprovalPending) error.ids[0]?.trim();

const input = z.object({ amount: z.number() });
new Agent(replies([]), '', { tools: [tool({ name: 'refund', input, execute: ({ amount }, { idempotencyKey }) => amount.toFixed() + idempotencyKey })] });
// @ts-expect-error: the arguments have their schema's type
tool({ name: 'refund', input, execute: ({ amount }) => amount.trim() });
`;

const ADAPTERS = `
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { type LanguageModel, tool } from 'ai';
import { createAgent } from 'langchain';
import { Agent, InterceptionEmitter } from 'verdictlog';
import { agentModel, guard } from 'verdictlog/adapters/ai';
import { guard as guardLangchain, guardMiddleware } from 'verdictlog/adapters/langchain';
import { guardServer } from 'verdictlog/adapters/mcp';
import { guard as guardAgents } from 'verdictlog/adapters/openai-agents';
import { McpServer as McpServer2 } from '@modelcontextprotocol/server';
import * as agents from '@openai/agents';
import { z } from 'zod';

declare const model: LanguageModel;
const options = { emitter: new InterceptionEmitter(), agentId: 'a' };
const tools = { count: tool({ inputSchema: z.object({ text: z.string() }), execute: ({ text }) => text.length }) };
(await guard(options).generateText({ model, tools, prompt: 'hi' })).staticToolResults[0]?.output.toFixed();
new Agent(agentModel(model));

const middleware = [guardMiddleware({ ...options, caller: ({ configurable }) => ({ conversationId: configurable?.thread_id }) })];
(await createAgent({ model: 'openai:any', middleware }).invoke({ messages: 'hi' })).messages[0]?.text.trim();

const server = guardServer(new McpServer({ name: 'n', version: '1' }), { ...options, caller: ({ authInfo }) => ({ tenantId: authInfo?.clientId }) });
server.registerTool('t', {}, () => ({ content: [] }));
guardServer(new McpServer2({ name: 'n', version: '1' }), options).registerTool('t', {}, () => ({ content: [] }));

const responseFormat = z.object({ words: z.number() });
(await guardLangchain(options).createAgent({ model: 'openai:any', responseFormat }).invoke({ messages: 'hi' })).structuredResponse.words.toFixed();
(await guardAgents(options).run(new agents.Agent({ name: 'a', outputType: responseFormat }), 'hi')).finalOutput?.words.toFixed();
`;

function compile(sources, options) {
  const { cwd, write } = project({ 9092: '127.0.0.1:1', 4318: '127.0.0.1:1' });
  for (const [index, source] of sources.entries()) write(`example-${index}.mts`, source);
  const typeRoots = [join(ROOT, 'node_modules/@types')];
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
    typeRoots,
    ...options,
  };
  write('tsconfig.json', JSON.stringify({ compilerOptions }));
  return start(process.execPath, [join(ROOT, 'node_modules/typescript/bin/tsc')], { cwd }).ended;
}

test("payload types reach handlers by inference, and the docs' examples compile in a strict project", async () => {
  const examples = [
    ['README.md', 'Add it to any agent'],
    ['README.md', 'Keep prompts out of your traces'],
    ['docs/interception.md', 'Interception'],
    ['docs/interception.md', 'When a policy throws'],
    ['docs/policies.md', 'Policies'],
    ['docs/streaming.md', 'Streaming'],
    ['docs/pipeline.md', 'Exporters'],
    ['docs/pipeline.md', 'Spans'],
    ['docs/sessions.md', 'Journals'],
    ['docs/sessions.md', 'Sessions'],
    ['docs/sessions.md', 'Agents'],
    ['docs/approvals.md', 'Approvals'],
    ['docs/journals.md', 'PostgreSQL'],
  ].map(([page, heading]) => blocks(page, heading, 'js')[0]);
  expect(await compile([INFERENCE, APPROVALS, ...examples])).toMatchObject({ stdout: '', status: 0 });
});

// The frameworks' own declarations need types that a project on Node alone lacks.
test("the adapters keep their frameworks' types", async () => {
  expect(await compile([ADAPTERS], { skipLibCheck: true })).toMatchObject({ stdout: '', status: 0 });
});
