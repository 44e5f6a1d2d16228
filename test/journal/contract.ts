import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import {
  ApprovalNotPending,
  exportJournal,
  InterceptionBlocked,
  JournalError,
  Machine,
  message,
  Protocol,
  ProtocolMismatch,
  Script,
  Session,
  send,
} from '../../src/index.js';
import { approvalTrail, escalatingJob } from '../helpers/approvals.js';
import { never } from '../helpers/emitter.js';
import { CANARY } from '../helpers/records.js';
import { Client, castWith, echo, requestReply, texts, twice, Worker } from '../helpers/sessions.js';

/** What every journal owes a session. `setUp` gives a function that opens one new journal, again and again. */
export function journalContract(setUp) {
  const interrupted = async (steps = 3) => {
    const journal = setUp();
    const session = new Session(twice, castWith(undefined, [CANARY, 'é\n😀']), {
      id: 's-1',
      journal: journal(),
      limits: { steps },
    });
    await expect(session.run()).rejects.toThrow('steps');
    return journal;
  };

  test('recorded decisions are recalled without asking anyone, and the run goes on live', async () => {
    const journal = await interrupted();
    const handler = vi.fn(echo);
    const cast = castWith(new Machine({ Task: handler }), []);
    expect(texts(await new Session(twice, cast, { journal: journal() }).run())).toEqual([
      CANARY,
      CANARY,
      'é\n😀',
      'é\n😀',
    ]);
    await new Session(twice, cast, { journal: journal() }).run();
    expect(handler.mock.calls).toMatchObject([[{ text: 'é\n😀' }, { sessionId: 's-1', position: '3' }]]);
  });

  test('a decision is in the journal before it is delivered', async () => {
    const journal = setUp();
    let known = [];
    const handler = async (task) => {
      known = (await exportJournal(journal(), { redact: (payload) => payload })).decisions;
      return echo(task);
    };
    await new Session(requestReply, castWith(new Machine({ Task: handler })), { journal: journal() }).run();
    expect(known).toEqual([
      { position: '0', from: 'Client', to: 'Worker', message: 'Task', payload: { text: 'draft' } },
    ]);
  });

  test.each([
    ['another protocol', requestReply, {}, ProtocolMismatch],
    ['another id', twice, { id: 's-2' }, JournalError],
  ])('%s is refused before anyone runs, and changes nothing', async (_, protocol, options, kind) => {
    const journal = await interrupted(1);
    const [before, handler] = [await journal().read(), vi.fn(echo)];
    await expect(
      new Session(protocol, castWith(new Machine({ Task: handler })), { journal: journal(), ...options }).run(),
    ).rejects.toThrow(kind);
    expect([await journal().read(), handler.mock.calls]).toEqual([before, []]);
    expect(await new Session(twice, castWith(), { journal: journal() }).run()).toHaveLength(4);
  });

  test('a decision that no longer decodes is named by its place, without its payload, and changes nothing', async () => {
    const journal = setUp();
    const run = (accepts) => {
      const Note = message(
        'Note',
        z.object({ text: z.string().refine(accepts, { error: ({ input }) => `${input} is wrong` }) }),
      );
      const cast = { Client: new Script([Note({ text: CANARY })]), Worker: new Script([]) };
      return new Session(new Protocol(send(Client, Worker, Note)), cast, { journal: journal() }).run();
    };
    await run(() => true);
    const before = await journal().read();
    await expect(run(() => false)).rejects.toThrow(
      /, line 3: step 0 no longer decodes: the payload does not fit the schema of Note, at text$/,
    );
    expect(await journal().read()).toEqual(before);
  });

  test('a second live writer is refused, until the first has ended', async () => {
    const journal = setUp();
    const handler = vi.fn(never);
    const first = new Session(requestReply, castWith(new Machine({ Task: handler })), { journal: journal() }).start();
    await vi.waitFor(() => expect(handler).toHaveBeenCalled(), { timeout: 10_000 });
    const second = new Session(requestReply, castWith(), { journal: journal() });
    await expect(second.run()).rejects.toThrow('is in use by another run');
    first.cancel();
    await expect(first.result).rejects.toThrow('cancelled');
    expect(await second.run()).toHaveLength(2);
  });

  test("an export shows what the application's redact gives, and needs one", async () => {
    const journal = await interrupted();
    const exported = await exportJournal(journal(), {
      redact: ({ text }, { message }) => (message === 'Task' ? text.length : undefined),
    });
    expect(exported).toMatchObject({ session: 's-1', protocol: twice.id, runs: [{ at: expect.any(String) }] });
    expect(exported.decisions.map(({ payload }) => payload)).toEqual([CANARY.length, undefined, 4]);
    await expect(exportJournal(journal())).rejects.toThrow('give a `redact` function');
  });

  test.each(['pre_tool_call', 'post_tool_call'])(
    'a run waits at %s under one id, and goes on when it is approved',
    async (point) => {
      const journal = setUp();
      const { suspend, run, handler, emitter } = escalatingJob(journal, { point });
      const id = await suspend();
      expect(await suspend()).toBe(id);
      const shown = { id, point, tool: 'Worker.Task', reason: 'large', context: { target: { text: CANARY } } };
      expect(await journal().approvals.list()).toMatchObject([shown]);
      await journal().approvals.approve(id, { approver: 'u-17' });
      expect([await journal().approvals.list(), texts(await run()), handler.mock.calls.length]).toEqual([
        [],
        [CANARY, CANARY],
        1,
      ]);
      expect(approvalTrail(emitter)).toEqual([`waiting ${id}`, `waiting ${id}`, `approved ${id} u-17`]);
      expect(JSON.stringify(await journal().approvals.table.read(id.slice(0, 20)))).not.toContain(CANARY);
    },
  );

  test('of answers that race, one wins, and the run obeys that one', async () => {
    const journal = setUp();
    const { suspend, run, emitter } = escalatingJob(journal);
    const id = await suspend();
    const verbs = ['reject', 'approve', 'approve', 'reject', 'approve', 'approve'];
    const answers = await Promise.allSettled(
      verbs.map((verb, index) => journal().approvals[verb](id, { approver: `u-${index}` })),
    );
    const winner = answers.findIndex(({ status }) => status === 'fulfilled');
    expect(answers.filter(({ reason }) => reason?.state === 'settled')).toHaveLength(5);
    await run().catch(() => {});
    expect(approvalTrail(emitter).at(-1)).toBe(
      `${verbs[winner] === 'approve' ? 'approved' : 'rejected'} ${id} u-${winner}`,
    );
  });

  test('an answer to an unknown or an expired request is refused by name', async () => {
    const journal = setUp();
    const { suspend, run, handler, emitter } = escalatingJob(journal, { approval: { expires_in_ms: 60_000 } });
    const approve = (id) =>
      journal()
        .approvals.approve(id, { approver: 'late' })
        .catch((error) => error);
    expect(await approve('0'.repeat(32))).toMatchObject({
      state: 'unknown',
      message: `the approval ${'0'.repeat(32)} is unknown`,
    });
    const id = await suspend();
    vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 61_000);
    try {
      expect([await journal().approvals.list(), await approve(id)]).toEqual([[], expect.any(ApprovalNotPending)]);
      await expect(run()).rejects.toThrow(InterceptionBlocked);
    } finally {
      vi.restoreAllMocks();
    }
    expect(await approve(id)).toMatchObject({
      state: 'expired',
      message: expect.stringContaining(`${id} expired at 20`),
    });
    expect([approvalTrail(emitter), handler.mock.calls]).toEqual([[`waiting ${id}`, `expired ${id}`], []]);
  });
}
