// node journal-process.mjs STORE PLACE STEPS RUN...: times runs of one session, and prints the microseconds a step of each.
// A run is "plain" or "encrypted", which resume what an earlier run of that name recorded; "+" before it begins a new session.
// "bare" is as many plain inserts into PostgreSQL.
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import {
  EncryptedJournal,
  JsonlJournal,
  MemoryJournal,
  message,
  Protocol,
  Script,
  Session,
  SqliteJournal,
  send,
} from 'verdictlog';
import { z } from 'zod';

const [, , store, place, count, ...runs] = process.argv;
const require = createRequire(import.meta.url);
const steps = Number(count);
const Note = message('Note', z.object({ text: z.string() }));
const protocol = new Protocol(Array.from({ length: steps }, () => send('Left', 'Right', Note)));
const cast = { Left: new Script(new Array(steps).fill(Note({ text: 'x'.repeat(200) }))), Right: new Script([]) };
const keys = [{ keyId: 'k1', key: 'a'.repeat(32) }];

const OPENERS = {
  memory(journals = new Map()) {
    return (id) => journals.get(id) ?? journals.set(id, new MemoryJournal()).get(id);
  },
  jsonl: () => (id) => new JsonlJournal(`${place}-${id}`),
  sqlite(Database = require(process.env.SQLITE_DRIVER)) {
    // The driver loads its addon here, as the peer has when it is imported.
    new Database(':memory:').close();
    return (id) => new SqliteJournal(new Database(`${place}-${id}`), id);
  },
  async postgres() {
    const { PostgresJournal } = await import('verdictlog/journals/postgres');
    const pool = new (require('pg').Pool)({ connectionString: place, allowExitOnIdle: true });
    return (id) => new PostgresJournal(pool, id);
  },
};

/** The insert of the peer's script: a prepared statement on a connection of its own. */
async function bareInserts() {
  const client = new (require('pg').Client)(place);
  await client.connect();
  const insert = { name: 'add', text: 'insert into bare_inserts (line) values ($1)', values: ['x'.repeat(200)] };
  const began = performance.now();
  for (let step = 0; step < steps; step++) await client.query(insert);
  const took = performance.now() - began;
  await client.end();
  return (took * 1000) / steps;
}

const open = await OPENERS[store]();
const times = [];
for (const run of runs) {
  if (run === 'bare') {
    times.push(await bareInserts());
    continue;
  }
  const began = performance.now();
  const stored = open(run.startsWith('+') ? randomUUID() : run);
  const journal = run.endsWith('encrypted') ? new EncryptedJournal(stored, { keys }) : stored;
  await new Session(protocol, cast, { journal }).run();
  times.push(((performance.now() - began) * 1000) / steps);
}
console.log(JSON.stringify(times));
