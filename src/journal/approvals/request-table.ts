import { randomBytes, randomUUID } from 'node:crypto';
import { hmacWith } from '../../record/hmac.js';
import { isObject, parseJson } from '../../record/json.js';
import { ignore } from '../../support/errors.js';
import { JournalError, journalError } from '../errors.js';
import { type Keyring, needsKeys, type SealedText, type SeriesStart } from '../keyring.js';
import {
  type Answer,
  answered,
  EXPIRY,
  isOverdue,
  KEY_DIGITS,
  rowKeyOf,
  type StoredRequest,
  withoutPayloads,
} from './request.js';
import type { ApprovalStore } from './store.js';

const VERSION = 1;
/** After its answer or its expiry, a request stays this long for a run that is slow to resume. */
const KEPT_MS = 90 * 86_400_000;
const TIDY_EVERY_MS = 3_600_000;
const SALT_KEY = 'salt';

/** When this process last tidied each store, by its `home`. The second map lets a closed connection be collected. */
const tidiedFolders = new Map<string, number>();
const tidiedDatabases = new WeakMap<object, number>();

/** The requests in a store. Each change is a compare-and-swap, so of two that race, one sees the other. */
export class RequestTable {
  #salt: string | undefined;

  constructor(
    readonly store: ApprovalStore,
    private readonly keyring?: Keyring,
    private readonly acceptsClear = false,
  ) {}

  /** The key of the row for this content. It stands in the trail as part of an id, so it is keyed with the store's secret. */
  async keyFor(content: string): Promise<string> {
    while (this.#salt === undefined) {
      this.#salt = await this.#use('read', (store) => store.read(SALT_KEY));
      const row = { text: randomBytes(32).toString('hex'), keptUntil: Number.MAX_SAFE_INTEGER };
      if (this.#salt === undefined) await this.#use('write to', (store) => store.replace(SALT_KEY, undefined, row));
    }
    return hmacWith(this.#salt)(content).slice(0, KEY_DIGITS);
  }

  /** Changes nothing. */
  async read(key: string): Promise<StoredRequest | undefined> {
    return this.#decode(key, await this.#use('read', (store) => store.read(key)));
  }

  /** Gives the request as it then stands. `edit` gives `undefined` to change nothing, and may be called again. */
  async change(
    key: string,
    edit: (current: StoredRequest | undefined) => StoredRequest | undefined,
  ): Promise<StoredRequest | undefined> {
    for (;;) {
      const text = await this.#use('read', (store) => store.read(key));
      const current = this.#decode(key, text);
      const next = edit(current);
      if (!next) return current;
      const waitsUntil = next.answer || next.isSpent ? undefined : Date.parse(next.expiresAt);
      const provableUntil = next.hasProof ? Date.parse(next.expiresAt) : 0;
      const keptUntil = Math.max(waitsUntil ?? Date.now(), provableUntil) + KEPT_MS;
      const row = { text: this.#encode(key, next), session: next.session, waitsUntil, keptUntil };
      if (await this.#use('write to', (store) => store.replace(key, text, row))) return next;
    }
  }

  /** Adds the request, unless its row has it already or has another that is not spent. Gives the one that stands. */
  async add(request: StoredRequest): Promise<StoredRequest> {
    const isFree = (current: StoredRequest | undefined): boolean =>
      !current || (current.isSpent === true && current.id !== request.id);
    const stored = await this.change(rowKeyOf(request.id), (current) => (isFree(current) ? request : undefined));
    await this.#tidyIfDue();
    return stored as StoredRequest;
  }

  /** Gives the request with the answer that stands: an earlier one, its expiry, or else this one. */
  settle(id: string, answer?: Answer): Promise<StoredRequest | undefined> {
    return this.change(rowKeyOf(id), (current) => {
      if (current?.id !== id || current.answer || current.isSpent) return undefined;
      const first = isOverdue(current) ? EXPIRY : answer;
      return first && answered(current, first);
    });
  }

  /** For a request that has just been read. It goes to the store only if there is an expiry to note. */
  async withExpiryNoted(request: StoredRequest): Promise<StoredRequest | undefined> {
    return isOverdue(request) ? this.settle(request.id) : request;
  }

  /** Removes all that the request holds. Gives whether this call did, which is true for one caller alone. */
  async spend(id: string): Promise<boolean> {
    let isMine = false;
    await this.change(rowKeyOf(id), (current) => {
      isMine = current?.id === id && !current.isSpent;
      if (!current || !isMine) return undefined;
      // An approver's transform has a value.
      const answer = current.answer && { ...current.answer, verdict: { ...current.answer.verdict, transform: null } };
      return { ...withoutPayloads(current), answer, held: undefined, heldIfRefused: undefined, isSpent: true };
    });
    return isMine;
  }

  /** `onError` gets the error of each row that cannot be read. */
  async unanswered(onError: (error: JournalError) => void): Promise<StoredRequest[]> {
    const rows = await this.#use('read', (store) => store.unanswered());
    return rows.flatMap(({ key, text }) => {
      try {
        return this.#decode(key, text) ?? [];
      } catch (error) {
        onError(error as JournalError);
        return [];
      }
    });
  }

  async tidy(): Promise<void> {
    // A row under other keys is tidied by those who have them.
    for (const request of await this.unanswered(ignore)) if (isOverdue(request)) await this.settle(request.id);
    await this.#use('write to', (store) => store.prune(Date.now()));
  }

  /** A failure is left for the next time, since the caller's own request is stored. */
  async #tidyIfDue(): Promise<void> {
    const { home } = this.store;
    const lastTidied = typeof home === 'string' ? tidiedFolders.get(home) : tidiedDatabases.get(home);
    if (Date.now() < (lastTidied ?? 0) + TIDY_EVERY_MS) return;
    if (typeof home === 'string') tidiedFolders.set(home, Date.now());
    else tidiedDatabases.set(home, Date.now());
    await this.tidy().catch(ignore);
  }

  async #use<Result>(action: string, work: (store: ApprovalStore) => Promise<Result>): Promise<Result> {
    try {
      return await work(this.store);
    } catch (error) {
      throw journalError(this.store, action, error);
    }
  }

  #encode(key: string, request: StoredRequest): string {
    // The stamp makes each text unique, so a store can tell its own write from an equal one of another process.
    const text = JSON.stringify({ version: VERSION, stamp: randomUUID(), ...request });
    const series = this.keyring?.begin(`approval ${key}`);
    return series ? JSON.stringify({ ...series.start, ...series.seal(text) }) : text;
  }

  #decode(key: string, text: string | undefined): StoredRequest | undefined {
    if (text === undefined) return undefined;
    const place = `the request ${key}… among ${this.store.place}`;
    let members = parseJson(text);
    if (isObject(members) && members.sealed !== undefined) {
      if (!this.keyring) throw needsKeys(place);
      const series = this.keyring.resume(members as unknown as SeriesStart, `approval ${key}`, place);
      members = parseJson(series.open(members as unknown as SealedText) ?? '');
    } else if (isObject(members) && this.keyring && !this.acceptsClear) {
      throw new JournalError(`${place} is not encrypted`);
    }
    if (!isObject(members) || typeof members.id !== 'string' || rowKeyOf(members.id) !== key)
      throw new JournalError(`${place} is damaged or has been changed`);
    const { version, stamp: _, ...request } = members;
    if (version !== VERSION) throw new JournalError(`${place} has a format that this release cannot read`);
    return request as unknown as StoredRequest;
  }
}
