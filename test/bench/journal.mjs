// A session's step, live and resumed, in fresh processes: beside agentsparty, beside DBOS, and with encryption.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { installed, shared } from '../servers/installed.mjs';
import { startPostgres } from '../servers/postgres.mjs';
import { folder, median, round } from './measure.mjs';

const STEPS = 1000;
const TURNS = 7;
const env = { ...process.env, SQLITE_DRIVER: installed('sqlite'), NODE_NO_WARNINGS: '1' };
const postgres = await startPostgres();
let files = 0;

const newPlace = (store) => (store === 'postgres' ? postgres.url() : join(folder, `${files++}`));
const linesOf = (command, args, options) =>
  execFileSync(command, args, { encoding: 'utf8', env, ...options })
    .trim()
    .split('\n')
    .filter((line) => /^[[{]/.test(line))
    .map((line) => JSON.parse(line));
const ours = (store, runs, place = newPlace(store), steps = STEPS) =>
  linesOf(process.execPath, [
    join(import.meta.dirname, 'journal-process.mjs'),
    store,
    place,
    String(steps),
    ...runs,
  ])[0];
const medians = (turns) =>
  Object.fromEntries(Object.keys(turns[0]).map((name) => [name, median(turns.map((turn) => turn[name]))]));
const times = (count, work) => Array.from({ length: count }, work);

/** As the peer does, a process runs the session and then resumes it. A second process resumes it as its first act. */
function besideAgentsparty() {
  const turns = times(TURNS, () =>
    linesOf(installed('python'), [shared('peers/journal.py'), String(STEPS)]).map((peer) => {
      const place = newPlace(peer.journal);
      const [live, resume] = ours(peer.journal, ['plain', 'plain'], place);
      const [first] = peer.journal === 'memory' ? [Number.NaN] : ours(peer.journal, ['plain'], place);
      return { peerLive: peer.live, peerResume: peer.resume, live, resume, first };
    }),
  );
  const rows = ['memory', 'jsonl', 'sqlite'].map((store, index) => {
    const { peerLive, peerResume, live, resume, first } = medians(turns.map((turn) => turn[index]));
    const long = ours(store, ['plain', 'plain'], undefined, 100_000);
    const row = {
      'live µs': live,
      'peer ÷ live': peerLive / live,
      'resume µs': resume,
      'peer ÷ resume': peerResume / resume,
      'first act µs': first,
      'peer ÷ first act': peerResume / first,
      'live of 100,000': long[0],
      'resume of 100,000': long[1],
    };
    return [store, row];
  });
  return Object.fromEntries(rows);
}

/** The peer's script times its second workflow, so this times our second session. Then sessions and bare inserts take turns. */
function besideDbos() {
  const turns = times(TURNS, () => {
    const [peer] = linesOf(process.execPath, [shared('peers/dbos.mjs'), postgres.url(), String(STEPS)], {
      cwd: installed('dbos'),
    });
    const [, second, ...rest] = ours('postgres', ['+plain', '+plain', ...times(5, () => ['bare', '+plain']).flat()]);
    const [bare, live] = [0, 1].map((side) => median(rest.filter((_, index) => index % 2 === side)));
    return { ...peer, second, bare, live };
  });
  const { dbos, insert, second, bare, live } = medians(turns);
  return {
    'second session': {
      'live µs': second,
      'DBOS ÷ live': dbos / second,
      'insert µs': insert,
      'live ÷ insert': second / insert,
    },
    'later sessions': { 'live µs': live, 'DBOS ÷ live': dbos / live, 'insert µs': bare, 'live ÷ insert': live / bare },
  };
}

/** Plain and encrypted sessions take turns in one process, so that both meet the same disk. */
function encryption(store) {
  const pairs = 20;
  const all = ours(store, times(pairs + 1, () => ['+plain', '+encrypted']).flat()).slice(2);
  const { plain, encrypted, ratio } = medians(
    times(pairs, (_, pair) => ({
      plain: all[2 * pair],
      encrypted: all[2 * pair + 1],
      ratio: all[2 * pair + 1] / all[2 * pair],
    })),
  );
  return [store, { 'plain µs': plain, 'encrypted µs': encrypted, 'encrypted ÷ plain': ratio }];
}

function show(rows) {
  for (const row of Object.values(rows)) for (const name of Object.keys(row)) row[name] = round(row[name]);
  console.table(rows);
}

try {
  show(besideAgentsparty());
  show(besideDbos());
  show(Object.fromEntries(['jsonl', 'sqlite', 'postgres'].map(encryption)));
} finally {
  await postgres.stop();
}
