import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import fc from 'fast-check';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  EncryptedJournal,
  exportJournal,
  JournalError,
  JournalInUse,
  Machine,
  Session,
  watching,
} from '../../src/index.js';
import { POSTGRES_SCHEMA, PostgresApprovals, PostgresJournal } from '../../src/journal/postgres/index.js';
import { escalatingJob, KEYS } from '../helpers/approvals.js';
import { blocks, GUIDE_ID, REFUND_GUIDE, refundProject } from '../helpers/docs.js';
import { never } from '../helpers/emitter.js';
import { filesIn, fixture, jsonLines, ROOT, readLines, scratch } from '../helpers/files.js';
import { cli, start } from '../helpers/processes.js';
import { CANARY, range } from '../helpers/records.js';
import { eventually } from '../helpers/service.js';
import { castWith, echo, requestReply, resumesFixture, twice } from '../helpers/sessions.js';
import { journalContract } from '../journal/contract.js';
import { startPooler, startPostgres } from '../servers/postgres.mjs';
import { journalOf, LEASE_MS } from './replica.mjs';

const server = await startPostgres();
const pooler = await startPooler(server.port);
let count = 0;

afterAll(async () => {
  await pooler.stop();
  await server.stop();
});

function poolAt(connectionString, options = {}) {
  const pool = new pg.Pool({ connectionString, ...options });
  onTestFinished(() => pool.end());
  return pool;
}

async function newDatabase() {
  const name = `test_${count++}`;
  const client = new pg.Client(server.url());
  await client.connect();
  await client.query(`CREATE DATABASE ${name}`).finally(() => client.end());
  return name;
}

const newPool = async (options) => poolAt(server.url(await newDatabase()), options);
const run = (journal, handler = echo) =>
  new Session(requestReply, castWith(new Machine({ Task: handler }), [CANARY]), { journal }).run();
const statuses = async (pool, filter) =>
  (await PostgresJournal.list(pool, filter)).map(
    ({ sessionId, status, isReady }) => `${sessionId} ${status} ${isReady}`,
  );

describe.each([
  ['directly', () => server, (journal) => journal],
  [
    'encrypted, behind PgBouncer in transaction mode',
    () => pooler,
    (journal) => new EncryptedJournal(journal, { keys: KEYS }),
  ],
])('the journal contract, %s', (_, via, wrap) => {
  let database = '';
  beforeAll(async () => {
    database = await newDatabase();
  });
  journalContract(() => {
    const pool = poolAt(via().url(database));
    onTestFinished(() => new PostgresJournal(pool, 's-1').delete({ force: true }));
    return () => wrap(new PostgresJournal(pool, 's-1'));
  });
});

test('replicas that start at once on an empty database make its tables, and one pool of one connection serves them all', async () => {
  const url = server.url(await newDatabase());
  const pools = range(4).map(() => poolAt(url, { max: 1 }));
  expect(await statuses(pools[0])).toEqual([]);
  await Promise.all(range(20).map((number) => run(new PostgresJournal(pools[number % 4], `s-${number}`))));
  expect(await PostgresJournal.list(pools[0], { status: 'finished' })).toHaveLength(20);
});

test('a role that may not create tables works once they exist, also with synchronous_commit off and serializable transactions', async () => {
  const database = await newDatabase();
  const owner = poolAt(server.url(database));
  await owner.query(`${POSTGRES_SCHEMA}; CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app;
    ALTER ROLE app SET synchronous_commit = off; ALTER ROLE app SET default_transaction_isolation = serializable;
    ALTER TABLE verdictlog_journal ADD setting text DEFAULT current_setting('synchronous_commit')`);
  await run(new PostgresJournal(poolAt(server.url(database).replace('postgres@', 'app@')), 's'));
  expect((await owner.query('SELECT DISTINCT setting FROM verdictlog_journal')).rows).toEqual([{ setting: 'on' }]);
});

test('the lines of a journal of format 1 resume from its table', async () => {
  const pool = await newPool();
  const lines = readFileSync(filesIn(fixture('journal-1'), '.jsonl')[0], 'utf8')
    .trimEnd()
    .split('\n');
  const journal = new PostgresJournal(pool, JSON.parse(lines[0]).session);
  const writer = await journal.open();
  for (const line of lines) await writer.append(line);
  await writer.close();
  await resumesFixture(journal);
});

test("a session's encrypted rows do not open under another session's id", async () => {
  const pool = await newPool();
  const journal = (id) => new EncryptedJournal(new PostgresJournal(pool, id), { keys: KEYS });
  await run(journal('mine'));
  await pool.query("UPDATE verdictlog_journal SET session_id = 'theirs'");
  await expect(run(journal('theirs'))).rejects.toThrow('belongs to session "mine"');
  await expect(exportJournal(journal('theirs'), { redact() {} })).rejects.toThrow('belongs to session "mine"');
});

test('sessions are listed by how they stand, and only a finished one is deleted unforced', async () => {
  const pool = await newPool();
  const journal = (id) => new PostgresJournal(pool, id);
  await run(journal('finished'));
  await run(journal('failed'), () => Promise.reject(new Error('no'))).catch(() => {});
  const waiting = escalatingJob(() => journal('waiting'), { point: 'post_tool_call' });
  const id = await waiting.suspend();
  const yesterday = vi.spyOn(Date, 'now').mockReturnValue(Date.now() - 86_400_000);
  await escalatingJob(() => journal('expired'), { approval: { expires_in_ms: 1e6 } })
    .suspend()
    .finally(() => yesterday.mockRestore());
  const handler = vi.fn(never);
  const live = new Session(requestReply, castWith(new Machine({ Task: handler })), {
    journal: journal('live'),
  }).start();
  await eventually(() => expect(handler).toHaveBeenCalled());
  expect(await statuses(pool, { status: ['running', 'failed', 'finished'] })).toEqual([
    'finished finished false',
    'failed failed false',
    'live running false',
  ]);
  await expect(journal('live').delete({ force: true })).rejects.toThrow(JournalInUse);
  live.cancel();
  await live.result.catch(() => {});
  await expect(new Session(twice, castWith(), { journal: journal('waiting') }).run()).rejects.toThrow('protocol');
  await expect(journal('waiting').delete()).rejects.toThrow('has the status waiting');
  expect((await statuses(pool)).sort()).toEqual([
    'expired waiting true',
    'live unfinished true',
    'waiting waiting false',
  ]);
  expect(await PostgresJournal.list(pool, { ready: false })).toMatchObject([{ waitsFor: [id] }]);
  await new PostgresApprovals(pool).approve(id, { approver: 'u-17' });
  expect(await statuses(pool, { ready: false })).toEqual([]);

  expect([await journal('finished').delete(), await journal('finished').delete()]).toEqual([true, false]);
  for (const other of ['failed', 'waiting', 'expired', 'live']) await journal(other).delete({ force: true });
  for (const table of ['sessions', 'journal', 'approvals'])
    expect((await pool.query(`TABLE verdictlog_${table}`)).rows).toEqual([]);
});

test('a session whose resolver has failed waits for its request', async () => {
  const pool = await newPool();
  const resolver = { resolve: () => Promise.reject(new Error('down')) };
  await expect(escalatingJob(() => new PostgresJournal(pool, 's'), { options: { resolver } }).run()).rejects.toThrow(
    'resolver_failed',
  );
  const [{ waitsFor, isReady }] = await PostgresJournal.list(pool);
  await new PostgresApprovals(pool).approve(waitsFor[0], { approver: 'u-17' });
  expect([isReady, await statuses(pool)]).toEqual([false, ['s waiting true']]);
});

/** A connection to the server that a test can hold up, or break after the server has answered. */
async function relay() {
  const state = { losesAnswerTo: undefined };
  const listener = createServer((client) => {
    const upstream = connect(server.port, '127.0.0.1');
    for (const socket of [client, upstream])
      socket.on('error', () => {}).on('close', () => [client, upstream].map((it) => it.destroy()));
    client.on('data', (bytes) => {
      if (state.losesAnswerTo && bytes.includes(state.losesAnswerTo)) {
        state.losesAnswerTo = undefined;
        upstream
          .unpipe(client)
          .once('data', () => client.destroy())
          .resume();
      }
      if (state.held) state.held.push(() => upstream.write(bytes));
      else upstream.write(bytes);
    });
    upstream.pipe(client);
  }).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  onTestFinished(() => void listener.close());
  return Object.assign(state, {
    url: (database) => `postgres://postgres@127.0.0.1:${listener.address().port}/${database}`,
  });
}

test('a run keeps its session through a step that outlasts the lease', async () => {
  const pool = await newPool();
  const journal = () => new PostgresJournal(pool, 's', { leaseMs: 2000 });
  await run(journal(), async (task) => {
    await sleep(3000);
    await expect(run(journal())).rejects.toThrow(JournalInUse);
    return echo(task);
  });
});

test.each([false, true])(
  'a run that was cut off appends nothing after another has taken over (and deleted it: %s)',
  async (deletes) => {
    const [database, link] = [await newDatabase(), await relay()];
    const journal = (url) => new PostgresJournal(poolAt(url), 's', { leaseMs: 300 });
    const other = journal(server.url(database));
    const cutOff = run(journal(link.url(database)), () => {
      link.held = [];
      return echo({ text: 'from the first' });
    }).catch((error) => error);
    await eventually(() => expect(link.held.length).toBeGreaterThan(0));
    await eventually(() => run(other));
    if (deletes) await other.delete();
    const before = await other.read();
    const { held } = link;
    link.held = undefined;
    for (const send of held) send();
    expect([await cutOff, await other.read()]).toEqual([
      new JournalInUse('the PostgreSQL journal of session "s" has been taken over by another run'),
      before,
    ]);
  },
);

test('a run that wakes up after another has taken over begins no action', async () => {
  const url = server.url(await newDatabase());
  const takeOver = `
    import pg from 'pg';
    import { PostgresJournal } from 'verdictlog/journals/postgres';
    await new Promise((resolve) => setTimeout(resolve, 400));
    await new PostgresJournal(new pg.Pool({ connectionString: '${url}', allowExitOnIdle: true }), 's').open();`;
  // This process stands still meanwhile, as a paused one does.
  const tracer = watching(
    ({ type }) =>
      type === 'step.delivered' &&
      execFileSync(process.execPath, ['--input-type=module', '--eval', takeOver], { cwd: ROOT }),
  );
  const handler = vi.fn(echo);
  const journal = new PostgresJournal(poolAt(url), 's', { leaseMs: 300 });
  await expect(
    new Session(requestReply, castWith(new Machine({ Task: handler })), { journal, tracer }).run(),
  ).rejects.toThrow('taken over');
  expect(handler).not.toHaveBeenCalled();
});

test.each([
  '"decision"',
  'INSERT INTO verdictlog_sessions',
  'INSERT INTO verdictlog_approvals',
  'UPDATE verdictlog_approvals',
])('a write of %s whose answer is lost counts once', async (text) => {
  const link = await relay();
  const pool = poolAt(link.url(await newDatabase()));
  await pool.query(POSTGRES_SCHEMA);
  link.losesAnswerTo = text;
  const job = escalatingJob(() => new PostgresJournal(pool, 's'));
  await new PostgresApprovals(pool).approve(await job.suspend(), { approver: 'u-17' });
  expect([(await job.run()).length, job.handler.mock.calls.length, link.losesAnswerTo]).toEqual([2, 1, undefined]);
});

test('while the database is down, no step is delivered, and no error quotes a payload or a password', async () => {
  const url = server.url(await newDatabase()).replace('postgres@', 'postgres:hunter2@');
  const pool = poolAt(url);
  const journal = () => new PostgresJournal(pool, 's', { leaseMs: 2000 });
  const [hear, errors] = [vi.fn(), []];
  const cast = castWith(new Machine({ Task: (task) => server.crash().then(() => echo(task)) }), [CANARY]);
  try {
    errors.push(
      await new Session(requestReply, { ...cast, Client: Object.assign(cast.Client, { hear }) }, { journal: journal() })
        .run()
        .catch((error) => error),
    );
    const commands = [
      ['journal', url],
      ['approvals', url],
      ['journal', url.replace('hunter2', 'hunter2/x')],
      ['journal', url.replace('postgres:', 'mysql:')],
    ];
    const ended = await Promise.all(commands.map((args) => cli(args)));
    expect(ended.map(({ status }) => status)).toEqual([1, 1, 2, 2]);
    errors.push(ended);
  } finally {
    await server.start();
  }
  expect([errors[0] instanceof JournalError, errors[0].message, hear.mock.calls]).toEqual([
    true,
    expect.stringContaining('cannot append to the PostgreSQL journal'),
    [],
  ]);
  await pool.query('ALTER TABLE verdictlog_journal ADD CHECK (line < 5)');
  errors.push(await run(journal()).catch((error) => error));
  expect(errors.at(-1).message).toContain('violates check constraint');
  expect(inspect(errors, { depth: 9 })).not.toMatch(new RegExp(`${CANARY}|hunter2`));
});

test('a client in place of a pool, and an id that the database cannot hold, are refused', () => {
  expect(() => new PostgresJournal(new pg.Client(server.url()), 's')).toThrow('give a Pool');
  for (const id of [undefined, '', 'a\0'])
    expect(() => new PostgresJournal(poolAt(server.url()), id)).toThrow('sessionId');
});

test('the commands read the journals, and answer what waits', async () => {
  const url = server.url(await newDatabase());
  const pool = poolAt(url);
  expect(await cli(['approvals', url])).toMatchObject({ status: 0, stdout: 'No approval waits.\n' });
  await run(new PostgresJournal(pool, 'a'));
  const job = escalatingJob(() => new PostgresJournal(pool, 'b'));
  const id = await job.suspend();
  const { stdout } = await cli(['journal', url]);
  expect([stdout.match(/Session.*/g), stdout.includes(CANARY)]).toEqual([
    [expect.stringMatching(/a, .*finished/), expect.stringMatching(/b, .*waiting/)],
    false,
  ]);
  expect(jsonLines((await cli(['journal', url, '--session', 'b', '--format', 'jsonl'])).stdout)).toMatchObject([
    { waiting: [{ id }] },
  ]);
  expect((await cli(['approvals', url, '--approve', id, '--approver', 'u-17'])).status).toBe(0);
  expect(await job.run()).toHaveLength(2);
});

test("the refund guide's worker begins a session, and resumes it once it is approved", async () => {
  const { shell, write } = refundProject();
  const env = { DATABASE_URL: pooler.url(await newDatabase()) };
  const [begin, resume] = blocks(REFUND_GUIDE, 'On several replicas', 'sh');
  const [, id] = /Waiting for (\w+)/.exec(await shell(begin, env));
  expect(await shell('node worker.mjs', env)).toBe('');
  expect(await shell(resume.replace(GUIDE_ID, id), env)).toMatch(/The bank pays 250.*Your refund: paid\n$/s);
  write('clean.mjs', blocks('docs/journals.md', 'PostgreSQL', 'js')[0]);
  await shell('node clean.mjs', env);
  expect((await poolAt(env.DATABASE_URL).query('TABLE verdictlog_journal')).rows).toEqual([]);
});

test('three replicas work through 200 sessions while they are killed and paused, and the database is restarted', async () => {
  const url = server.url(await newDatabase());
  const [pool, log] = [poolAt(url), join(scratch(), 'log')];
  const ids = range(200).map((number) => `s-${number}`);
  for (const id of ids)
    await (await new PostgresJournal(pool, id).open()).close({ status: 'unfinished', waitsFor: [] });
  const replica = () => start(process.execPath, [join(ROOT, 'test/interop/replica.mjs'), url, log]);
  const replicas = range(3).map(replica);
  const faults = { kills: 0, pauses: 0, restarts: 0 };
  const answered = [];
  let finished = 0;

  // Two approvers race for every request.
  async function approve(approver) {
    const { approvals } = journalOf(pool, 'any');
    while (finished < ids.length) {
      // However fast the machine is, the work does not end before each kind of fault has come.
      const holdsBack = answered.length > ids.length && Object.values(faults).includes(0);
      for (const { id } of holdsBack ? [] : await approvals.list().catch(() => []))
        await approvals.approve(id, { approver }).then(
          () => answered.push(id),
          () => {},
        );
      finished = (await PostgresJournal.list(pool, { status: 'finished' }).catch(() => [])).length;
      await sleep(50);
    }
  }
  async function disturb() {
    const plan = fc.sample(fc.tuple(fc.nat(2), fc.integer({ min: 300, max: 900 })), 1000);
    for (const [turn, [index, waitMs]] of plan.entries()) {
      await sleep(waitMs);
      if (finished === ids.length) return;
      if (turn % 7 === 2) {
        await server.crash();
        await server.start();
        faults.restarts++;
      } else if (turn % 2 === 0) {
        expect(replicas[index].output.stderr).toBe('');
        replicas[index].child.kill('SIGKILL');
        replicas[index] = replica();
        faults.kills++;
      } else {
        const { child } = replicas[index];
        child.kill('SIGSTOP');
        await sleep(LEASE_MS + 600);
        child.kill('SIGCONT');
        faults.pauses++;
      }
    }
  }
  await Promise.all([approve('ann'), approve('bo'), disturb()]);
  for (const { child } of replicas) child.kill('SIGKILL');
  await Promise.all(replicas.map(({ ended }) => ended));

  const events = readLines(log);
  const errors = new Set(events.flatMap(({ error }) => error ?? []));
  console.log({ ...faults, takeovers: events.filter(({ message }) => message?.includes('taken over')).length, errors });
  expect([...errors].filter((name) => !/^(ApprovalPending|JournalInUse|JournalError)$/.test(name))).toEqual([]);
  const spent = [];
  for (const session of ids) {
    const own = events.filter((event) => event.session === session);
    const lines = (await journalOf(pool, session).read()).map((line) => JSON.parse(line));
    // The journal says in which run each step ended. No later run may have begun it, and no other run may claim its line.
    const endedIn = new Map();
    let runs = 0;
    for (const { type, position, action } of lines) {
      if (type === 'run') runs++;
      if (type !== 'decision' && type !== 'action') continue;
      const step = action ? `${position}/${action}` : position;
      expect(endedIn.has(step)).toBe(false);
      endedIn.set(step, runs - 1);
    }
    expect([...endedIn.keys()]).toEqual(['0', '1/0', '1/0.0', '1', '2', '3']);
    expect(own.filter(({ began, run }) => began && run > endedIn.get(began))).toEqual([]);
    expect(own.filter(({ journaled, run }) => journaled && run !== endedIn.get(journaled))).toEqual([]);
    const numbers = own.flatMap(({ sequence }) => sequence ?? []);
    expect(new Set(numbers).size).toBe(numbers.length);
    const approvals = lines.filter(({ type }) => type === 'approval');
    expect(approvals.map(({ position }) => position)).toEqual(['1', '2']);
    expect(new Set(own.flatMap(({ outcome, approval }) => (outcome === 'approved' ? approval : [])))).toEqual(
      new Set(approvals.map(({ id }) => id)),
    );
    spent.push(...approvals.map(({ id }) => id));
  }
  expect([new Set(spent).size, new Set(answered).size]).toEqual([400, answered.length]);
  expect(spent).toEqual(expect.arrayContaining(answered));
  const table = journalOf(pool, 'any').approvals.table;
  for (const id of spent)
    expect(await table.read(id.slice(0, 20))).toSatisfy(({ isSpent, held, context }) => isSpent && !held && !context);
});
