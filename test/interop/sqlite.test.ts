import { mkdirSync, statSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Machine, Session, SqliteJournal } from '../../src/index.js';
import { expectResumeAfterKills } from '../faults/killed-session.js';
import { escalatingJob } from '../helpers/approvals.js';
import { allText, filesIn, fixture, scratch } from '../helpers/files.js';
import { cli } from '../helpers/processes.js';
import { CANARY } from '../helpers/records.js';
import { castWith, echo, requestReply, resumesFixture } from '../helpers/sessions.js';
import { journalContract } from '../journal/contract.js';
import { installed } from '../servers/installed.mjs';

const driver = installed('sqlite');
const Database = createRequire(import.meta.url)(driver);

function connect(path) {
  const connection = new Database(path);
  onTestFinished(() => connection.close());
  return connection;
}

const run = (journal, worker) => new Session(requestReply, castWith(worker, [CANARY]), { journal }).run();

describe('the journal contract, on a new connection each time', () => {
  journalContract(() => {
    const path = join(scratch(), 'run.db');
    return () => new SqliteJournal(connect(path), 's-1');
  });
});

describe('the journal contract, in memory', () => {
  journalContract(() => {
    const connection = connect(':memory:');
    return () => new SqliteJournal(connection, 's-1');
  });
});

test("sessions share a connection, which stays open and keeps the caller's tables; the files are the owner's alone", async () => {
  const folder = scratch();
  const connection = connect(join(folder, 'app.db'));
  connection.exec('CREATE TABLE mine (n); INSERT INTO mine VALUES (1)');
  await Promise.all(['a', 'b'].map((id) => run(new SqliteJournal(connection, id))));
  expect(connection.prepare('SELECT n FROM mine').all()).toEqual([{ n: 1 }]);
  expect(['journal_mode', 'synchronous'].map((name) => connection.pragma(name, { simple: true }))).toEqual(['wal', 2]);
  expect(filesIn(folder).map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600, 0o600]);
});

test("a rejected input is in none of the database's files, while the connection is still open", async () => {
  const folder = scratch();
  const journal = new SqliteJournal(connect(join(folder, 'app.db')), 's-1');
  const id = await escalatingJob(() => journal, { point: 'input' }).suspend();
  const isStored = () => allText(folder).includes(CANARY);
  expect([isStored(), await journal.approvals.reject(id, { approver: 'u-17' }).then(isStored)]).toEqual([true, false]);
});

test('with adjustsFile: false, the mode and the permissions stay', async () => {
  const path = join(scratch(), 'app.db');
  const connection = connect(path);
  const { mode } = statSync(path);
  await run(new SqliteJournal(connection, 's', { adjustsFile: false }));
  expect([connection.pragma('journal_mode', { simple: true }), statSync(path).mode]).toEqual(['delete', mode]);
});

test("an append inside the caller's transaction, or on a closed connection, stops the run", async () => {
  const connection = connect(join(scratch(), 'app.db'));
  const inTransaction = new Machine({ Task: (task) => connection.exec('BEGIN') && echo(task) });
  await expect(run(new SqliteJournal(connection, 'a'), inTransaction)).rejects.toThrow(
    'is in a transaction, so a decision would not be durable',
  );
  connection.exec('ROLLBACK');
  await expect(
    run(new SqliteJournal(connection, 'a'), new Machine({ Task: (task) => connection.close() && echo(task) })),
  ).rejects.toThrow('cannot append to');
});

test('a changed row is named, without its payload', async () => {
  const [connection, handler] = [connect(':memory:'), vi.fn(echo)];
  await run(new SqliteJournal(connection, 's'));
  connection.exec(`UPDATE verdictlog_journal SET entry = replace(entry, '${CANARY}', '${CANARY}!') WHERE line = 4`);
  await expect(run(new SqliteJournal(connection, 's'), new Machine({ Task: handler }))).rejects.toThrow(
    /^the SQLite journal of session "s", line 4: it is damaged[a-z ,]*$/,
  );
  expect(handler).not.toHaveBeenCalled();
});

test("the journal command reads a database with the project's driver or with Node's", async () => {
  const cwd = scratch();
  const connection = connect(join(cwd, 'app.db'));
  for (const id of ['a', 'b']) await run(new SqliteJournal(connection, id));
  const withNodes = await cli(['journal', 'app.db'], { cwd, node: installed('node-24') });
  expect(withNodes.stdout).toMatch(/^Session a.*2 decisions.*\n\nSession b/s);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(driver, join(cwd, 'node_modules/better-sqlite3'));
  expect((await cli(['journal', 'app.db'], { cwd })).stdout).toBe(withNodes.stdout);
  expect((await cli(['journal', 'app.db', '--session', 'b', '--payloads'], { cwd })).stdout).toMatch(
    new RegExp(`^Session b.*${CANARY}`, 's'),
  );
});

test('on better-sqlite3, SIGKILL at every step of random protocols loses no step and repeats none', () =>
  expectResumeAfterKills(
    (path) => `new verdictlog.SqliteJournal(new (require(${JSON.stringify(driver)}))(${path}), 's')`,
  ));

test('and on node:sqlite', () =>
  expectResumeAfterKills(
    (path) => `new verdictlog.SqliteJournal(new (require('node:sqlite').DatabaseSync)(${path}), 's')`,
    { node: installed('node-24') },
  ));

test('a database with a journal of format 1 is resumed', () =>
  resumesFixture(new SqliteJournal(new Database(join(fixture('journal-1'), 'run.sqlite')), 's-1')));
