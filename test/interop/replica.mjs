// node replica.mjs URL LOG: a worker that runs whichever sessions are ready, as the guide's does. It tells LOG what it does.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import {
  Agent,
  allow,
  EncryptedJournal,
  escalate,
  InterceptionEmitter,
  Machine,
  message,
  outcomeOf,
  Protocol,
  replies,
  Script,
  Session,
  send,
  tool,
  watching,
} from 'verdictlog';
import { PostgresJournal } from 'verdictlog/journals/postgres';

export const LEASE_MS = 1500;
export const KEYS = [{ keyId: 'k1', key: 'a'.repeat(32) }];
const [Ask, Done] = [message('Ask'), message('Done')];
const protocol = new Protocol(
  send('Client', 'Support', Ask),
  send('Support', 'Bank', Ask),
  send('Bank', 'Support', Done),
  send('Support', 'Client', Done),
);

export const journalOf = (pool, id) =>
  new EncryptedJournal(new PostgresJournal(pool, id, { leaseMs: LEASE_MS }), { keys: KEYS });

/** The refund waits before it runs, and the bank's answer after. */
function sessionOf(pool, session, note) {
  const act = async (what, result) => {
    note({ began: what, session });
    await sleep(Math.random() * 40);
    return result;
  };
  const sink = (record, { approval }) =>
    note({ session, sequence: record.sequence, outcome: outcomeOf(record), approval });
  const emitter = new InterceptionEmitter({ sink }).register({
    points: ['pre_tool_call', 'post_tool_call'],
    intercept: ({ interception_point, tool_call }) =>
      ['pre_tool_call refund', 'post_tool_call Bank.Ask'].includes(`${interception_point} ${tool_call.name}`)
        ? escalate()
        : allow(),
  });
  const model = replies(({ progress: { sent, round } }) => {
    if (sent > 0) return act('3', Done());
    return round === 0 ? act('1/0', { toolCalls: [{ name: 'refund' }] }) : act('1', Ask());
  });
  const cast = {
    Client: new Script([Ask()]),
    Support: new Agent(model, '', { tools: [tool({ name: 'refund', execute: () => act('1/0.0', 'paid') })] }),
    Bank: new Machine({ Ask: () => act('2', Done()) }),
  };
  // Tells of each line once the database has acknowledged it.
  const journal = journalOf(pool, session);
  const open = async () => {
    const writer = await journal.open();
    const append = async (line) => {
      await writer.append(line);
      const { type, position, action } = JSON.parse(line);
      if (type === 'decision' || type === 'action')
        note({ journaled: action ? `${position}/${action}` : position, session });
    };
    return { ...writer, append };
  };
  const tracer = watching(({ type, run }) => type === 'session.started' && Object.assign(note, { run }));
  return new Session(protocol, cast, { journal: { ...journal, open }, emitter, tracer });
}

if (process.argv[1] === import.meta.filename) {
  const [, , connectionString, log] = process.argv;
  const pool = new pg.Pool({ connectionString, max: 4 });
  const work = async () => {
    for (;;) {
      const ready = await PostgresJournal.list(pool, { ready: true }).catch(() => []);
      if (ready.length === 0) await sleep(100);
      else {
        // The newest first, which are those of a replica that has just died or been paused.
        const { sessionId } = ready.at(-1 - Math.floor(Math.random() * Math.min(4, ready.length)));
        const note = (event) => appendFileSync(log, `${JSON.stringify({ ...event, run: note.run })}\n`);
        await sessionOf(pool, sessionId, note)
          .run()
          .catch(({ name, message }) => note({ session: sessionId, error: name, message }));
      }
    }
  };
  await Promise.all([work(), work(), work(), work()]);
}
