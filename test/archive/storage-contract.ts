import { expect, test } from 'vitest';
import { range } from '../helpers/records.js';

const bytes = (text) => Buffer.from(text);

/** What every storage owes an archive. `open` gives handles on one new, empty place. */
export function storageContract(setUp) {
  const namesIn = async (storage, ...given) => {
    const names = [];
    for await (const { name } of storage.list(...given)) names.push(name);
    return names;
  };

  test('a file is read whole or in part, with its size, and one that is missing is no error', async () => {
    const storage = await setUp()();
    await storage.put('segments/a', bytes('0123456789'));
    const read = async (range) => {
      const { bytes: part, size } = await storage.get('segments/a', { range });
      return [part.toString(), size];
    };
    expect([await read(), await read([2, 5]), await read([8, 50]), await read([20, 30])]).toEqual([
      ['0123456789', 10],
      ['234', 10],
      ['89', 10],
      ['', 10],
    ]);
    expect([await storage.get('segments/b'), await storage.get('nowhere/b')]).toEqual([undefined, undefined]);
  });

  test('of writers that race for one name, one wins, and its content stays', async () => {
    const open = setUp();
    const storages = await Promise.all(range(3).map(open));
    const race = (storage, at) => storage.exclusively(() => storage.create('ledger/next', bytes(`${at}`)));
    const results = await Promise.all(storages.map(race));
    expect(results.filter(Boolean)).toHaveLength(1);
    expect((await storages[0].get('ledger/next')).bytes.toString()).toBe(`${results.indexOf(true)}`);
  });

  test('a listing is in order, keeps to its prefix, starts after a name, and lacks what was removed', async () => {
    const storage = await setUp()();
    for (const name of ['ledger/2', 'ledger/10', 'ledger/1', 'ledger/3', 'pages/1'])
      await storage.put(name, bytes(name));
    await storage.put('ledger/3', bytes('again'));
    expect(await namesIn(storage, 'ledger/')).toEqual(['ledger/1', 'ledger/10', 'ledger/2', 'ledger/3']);
    expect(await namesIn(storage, 'ledger/', 'ledger/10')).toEqual(['ledger/2', 'ledger/3']);
    expect([
      await storage.remove('ledger/1'),
      await storage.remove('ledger/3'),
      await storage.remove('ledger/9'),
    ]).toEqual([true, true, true]);
    expect([await namesIn(storage, 'ledger/'), await namesIn(storage, 'nowhere/')]).toEqual([
      ['ledger/10', 'ledger/2'],
      [],
    ]);
  });

  test('its clock is near ours', async () => {
    const storage = await setUp()();
    expect(Math.abs((await storage.exclusively(() => storage.now())) - Date.now())).toBeLessThan(60_000);
  });
}
