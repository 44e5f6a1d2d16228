import { type TLSSocket, Server as TlsServer } from 'node:tls';
import type { Intake, Receiver } from '../../src/pipeline/contracts.js';
import { ConfigError } from '../../src/support/config.js';
import { codeOf, messageOf } from '../../src/support/errors.js';
import { listen } from '../../src/support/listen.js';
import { authOf, endpointsOf, type OtlpReceiverConfig, type Protocol } from './config.js';
import { readCertificates, readTokens, tokenFilesOf, watchCredentialFiles } from './credential-files.js';
import { Requests } from './requests.js';
import { Senders } from './senders.js';
import { type OpenTransport, type Transport, tlsServerOptions } from './transport.js';

/** A receiver of HTTP alone does not load gRPC. */
const TRANSPORTS: Record<Protocol, () => Promise<OpenTransport>> = {
  grpc: async () => (await import('./grpc.js')).openGrpc,
  http: async () => (await import('./http.js')).openHttp,
};

function atStart<Result>(read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw new ConfigError(`the otlp receiver cannot use its ${messageOf(error)}`);
  }
}

export class OtlpReceiver implements Receiver {
  readonly #transports: Transport[] = [];
  /** What each file held when it was last sound. */
  readonly #tokensByFile = new Map<string, string[]>();
  #running: { intake: Intake; requests: Requests; stopWatching(): void } | undefined;

  constructor(private readonly config: OtlpReceiverConfig) {}

  async start(intake: Intake): Promise<void> {
    const { config } = this;
    for (const file of tokenFilesOf(config))
      this.#tokensByFile.set(
        file.path,
        atStart(() => readTokens(file)),
      );
    const senders = new Senders(authOf(config), this.#tokensByFile);
    if (senders.clashes[0]) throw new ConfigError(`the otlp receiver cannot use its ${senders.clashes[0]}`);
    if (senders.admitsNobody) throw new ConfigError('the tokensFile of the otlp receiver has no token');
    const certificates = atStart(() => readCertificates(config));
    const requests = new Requests(config, intake, senders);
    this.#running = { intake, requests, stopWatching: watchCredentialFiles(config, () => this.reload()) };
    try {
      for (const [protocol, endpoint] of endpointsOf(config)) {
        const open = await TRANSPORTS[protocol]();
        const transport = open(requests, certificates && tlsServerOptions(certificates, config.timeoutMs));
        await this.#listen(transport, endpoint, intake);
      }
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Each file of tokens is reloaded by itself, so that a broken file cannot keep another's revoked token alive. */
  reload(): void {
    if (!this.#running) return;
    const { intake, requests } = this.#running;
    const orKeepOld = (replace: () => void): void => {
      try {
        replace();
      } catch (error) {
        intake.warn(`keeps what it read before, since it cannot reload its ${messageOf(error)}`, 'reload_failed');
      }
    };
    for (const file of tokenFilesOf(this.config)) orKeepOld(() => this.#tokensByFile.set(file.path, readTokens(file)));
    requests.senders = new Senders(authOf(this.config), this.#tokensByFile);
    for (const clash of requests.senders.clashes)
      intake.warn(`${clash}, so that credential serves neither`, 'reload_failed');
    orKeepOld(() => {
      const certificates = readCertificates(this.config);
      for (const { server } of this.#transports)
        if (certificates && server instanceof TlsServer) server.setSecureContext(certificates);
    });
  }

  async stop(): Promise<void> {
    this.#running?.stopWatching();
    this.#running = undefined;
    await Promise.all(this.#transports.splice(0).map((transport) => transport.close()));
  }

  async #listen(transport: Transport, endpoint: string, intake: Intake): Promise<void> {
    const { server } = transport;
    server.maxConnections = this.config.maxConnections;
    server.on('drop', () =>
      intake.warn(`closed a connection, since ${server.maxConnections} are open`, 'connection_refused'),
    );
    server.on('tlsClientError', (error: Error, socket: TLSSocket) => {
      const cause = String(socket.authorizationError ?? codeOf(error));
      socket.destroy();
      // A probe of the port connects and hangs up.
      if (cause !== 'ECONNRESET')
        intake.warn(`closed a connection, since its TLS handshake failed (${cause})`, 'connection_refused');
    });
    await listen(server, endpoint);
    this.#transports.push(transport);
  }
}
