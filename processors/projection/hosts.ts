/** Decides whether a span keeps the host that it called. An agent that fetches a URL takes its host from content. */
import { SpanKind } from '@opentelemetry/api';
import { GEN_AI } from '../../src/record/semconv.js';
import type { RawSpan } from '../../src/record/span.js';
import type { AttributeType } from './allow-lists.js';

const ADDRESS = 'server.address';

export const HOST_ATTRIBUTES: [string, AttributeType][] = [
  [ADDRESS, 'string'],
  ['server.port', 'int'],
];

/** A name from a fixed list tells nothing of the content, whoever chose it. */
const MODEL_PROVIDERS = [
  'api.openai.com',
  'api.anthropic.com',
  'api.mistral.ai',
  'api.cohere.com',
  'api.groq.com',
  'generativelanguage.googleapis.com',
  'openrouter.ai',
];

/** Clients of these take their server from the application's settings. A tool's span is not among them. */
const CONFIGURED_CLIENT_KEYS = ['db.system.name', 'db.system', 'messaging.system', 'rpc.system.name', 'rpc.system'];
const MODEL_OPERATIONS: unknown[] = ['chat', 'text_completion', 'generate_content', 'embeddings'];

/** A host name or an IP address, and so no URL and no path of a socket. */
const HOST = /^[\w.:-]{1,253}$/;

export class HostRule {
  readonly #listed: ReadonlySet<string>;

  constructor(hosts: readonly string[]) {
    this.#listed = new Set([...MODEL_PROVIDERS, ...hosts].map((host) => host.toLowerCase()));
  }

  keeps({ kind, attributes }: RawSpan): boolean {
    const address = attributes[ADDRESS];
    if (typeof address !== 'string' || !HOST.test(address)) return false;
    if (this.#listed.has(address.toLowerCase())) return true;
    // A server's span has the host that its caller wrote.
    if (kind === SpanKind.SERVER) return false;
    if (MODEL_OPERATIONS.includes(attributes[GEN_AI.operation])) return true;
    return CONFIGURED_CLIENT_KEYS.some((key) => typeof attributes[key] === 'string');
  }
}
