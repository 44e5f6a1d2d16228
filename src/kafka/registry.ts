/** A client of Confluent's schema registry API, and its framing: a zero, the schema's id in four bytes, the body. */
import { isObject, parseJson } from '../record/json.js';
import { messageOf } from '../support/errors.js';
import { HttpClient } from '../support/http.js';
import { readSecret } from '../support/secret.js';
import { tlsOptions } from '../support/tls.js';
import type { RegistryConfig } from './config.js';

export const FRAME_BYTES = 5;
export const isFramed = (message: Buffer): boolean => message.length > FRAME_BYTES && message[0] === 0;
export const framedId = (message: Buffer): number => message.readUInt32BE(1);

export function frameFor(id: number): Buffer {
  const frame = Buffer.alloc(FRAME_BYTES);
  frame.writeUInt32BE(id, 1);
  return frame;
}

const TIMEOUT_MS = 10_000;
const MEDIA_TYPE = 'application/vnd.schemaregistry.v1+json';
const FIXES: Record<number, string> = {
  401: 'check the credentials under registry',
  403: 'grant these credentials the subject, or register the schema with others',
  404: 'check registry.url',
  409: 'the subject has a schema that ours is incompatible with, so use another topic or registry.subject',
};

interface Answer {
  status: number;
  body: Record<string, unknown>;
}

/** Every failure rejects with an error that names the fix. The server's own words are never quoted. */
export class SchemaRegistry {
  constructor(private readonly config: RegistryConfig) {}

  /** Registers the schema only if the subject lacks it, so credentials that may only read serve once it is there. */
  async idOf(subject: string, schema: string): Promise<number> {
    const path = `subjects/${encodeURIComponent(subject)}`;
    let answer = await this.#ask(path, { schema });
    if (answer.status === 404) answer = await this.#ask(`${path}/versions`, { schema });
    const { id } = answer.body;
    if (answer.status === 200 && typeof id === 'number') return id;
    throw this.#failure(answer, `the subject "${subject}"`);
  }

  /** `undefined` if the registry has no such id. */
  async schemaOf(id: number): Promise<string | undefined> {
    const answer = await this.#ask(`schemas/ids/${id}`);
    const { schema } = answer.body;
    if (answer.status === 200 && typeof schema === 'string') return schema;
    if (answer.status === 404) return undefined;
    throw this.#failure(answer, `the schema ${id}`);
  }

  #failure({ status }: Answer, what: string): Error {
    const fix = FIXES[status === 200 ? 404 : status];
    return new Error(
      `the schema registry at ${this.config.url} answered ${status} for ${what}${fix ? `: ${fix}` : ''}`,
    );
  }

  async #ask(path: string, body?: object): Promise<Answer> {
    const { url, headers, tls = {} } = this.config;
    let client: HttpClient | undefined;
    try {
      client = new HttpClient(tlsOptions(tls), TIMEOUT_MS);
      const answer = await client.send(new URL(`${url.replace(/\/+$/, '')}/${path}`), {
        body: body && JSON.stringify(body),
        headers: { accept: MEDIA_TYPE, 'content-type': MEDIA_TYPE },
        privateHeaders: { ...headers, ...this.#credentials() },
      });
      const parsed = parseJson(answer.body.toString());
      return { status: answer.status, body: isObject(parsed) ? parsed : {} };
    } catch (error) {
      throw new Error(`cannot reach the schema registry at ${url}: ${messageOf(error)}`);
    } finally {
      client?.close();
    }
  }

  #credentials(): { authorization?: string } {
    const { username, password, passwordFile, token, tokenFile } = this.config;
    const secretIn = (path: string | undefined): string | undefined => path && readSecret(path);
    if (username) {
      return {
        authorization: `Basic ${Buffer.from(`${username}:${password ?? secretIn(passwordFile)}`).toString('base64')}`,
      };
    }
    const bearer = token ?? secretIn(tokenFile);
    return bearer ? { authorization: `Bearer ${bearer}` } : {};
  }
}
