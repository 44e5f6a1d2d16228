import { copyFileSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { status as Code } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { readCertificates, readTokens } from '../../receivers/otlp/credential-files.js';
import { Senders } from '../../receivers/otlp/senders.js';
import { scratch } from '../helpers/files.js';
import { otlpServer } from '../helpers/otlp.js';
import { grpcClient } from '../helpers/otlp-client.js';
import { cli } from '../helpers/processes.js';
import { record } from '../helpers/records.js';
import { attribute, eventually, requestWith, service, spanWith } from '../helpers/service.js';
import { makeCertificate } from '../servers/certificates.mjs';

const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });

/** Claims to be the victim in every place where a fact can come from. */
function forged() {
  const span = spanWith(record(), { attributes: [attribute('tenant.id', 'victim')] });
  const claims = JSON.stringify({ tenant: 'victim', service: 'victim', sender: 'victim', tool: 'lookup' });
  span.events[0].attributes.push(attribute('verdictlog.facts', claims));
  span.events.push({
    ...span.events[0],
    attributes: [...span.events[0].attributes, { key: 'verdictlog.copy', value: { boolValue: true } }],
  });
  const resource = { attributes: [attribute('service.name', 'victim')] };
  return { resourceSpans: [{ resource, scopeSpans: [{ spans: [span] }] }] };
}

test("a token's facts overrule the claims, in entries and on spans, over both protocols", async () => {
  const backend = await otlpServer();
  const senders = { acme: { token: 'secret-a', facts: { tenant: 'acme', service: 'support' } } };
  const { post, grpcEndpoint, written, log } = await service({
    otlp: { auth: { senders, tokens: ['secret-b'] } },
    exporters: { file: { path: 'out.jsonl' }, otlp: { endpoint: backend.url } },
  });
  const call = grpcClient(grpcEndpoint);
  await post(forged(), bearer('secret-a'));
  await call(forged(), { token: 'secret-a' });
  await eventually(() => expect(backend.spans).toHaveLength(4));
  expect(JSON.stringify(backend.spans)).not.toContain('victim');

  expect((await call(forged(), { token: 'secret-c' })).code).toBe(Code.UNAUTHENTICATED);
  expect((await call(forged())).code).toBe(Code.UNAUTHENTICATED);
  await post(forged(), bearer('secret-b'));
  const bound = { tenant: 'acme', service: 'support', sender: 'acme', session_scope: 'tenant', tool: 'lookup' };
  const unnamed = { tenant: 'victim', service: 'victim', tool: 'lookup' };
  await eventually(() => expect(written().map(({ facts }) => facts)).toEqual([bound, bound, unnamed]));
  expect(log()).not.toContain('secret-');
});

test('a session that began before its token was bound is proved whole', async () => {
  const cwd = scratch();
  await cli(['keygen', 'signing.key'], { cwd });
  const { post, stop } = await service({
    cwd,
    otlp: { auth: { tokens: ['before'], senders: { acme: { token: 'after', facts: { tenant: 'acme' } } } } },
    exporters: { archive: { directory: './archive', key: './signing.key' } },
  });
  for (const [sequence, token] of ['before', 'after'].entries()) {
    const spans = [spanWith(record({ sequence }), { attributes: [attribute('tenant.id', 'acme')] })];
    await post({ resourceSpans: [{ scopeSpans: [{ spans }] }] }, bearer(token));
  }
  await stop();
  expect(JSON.parse((await cli(['prove', 'archive', '--session', 's-1'], { cwd })).stdout).entries).toHaveLength(2);
});

test('two tenants with one session id have two sessions, live and in the archive', async () => {
  const cwd = scratch();
  await cli(['keygen', 'signing.key'], { cwd });
  const senders = Object.fromEntries(
    ['acme', 'globex'].map((tenant) => [tenant, { token: tenant, facts: { tenant } }]),
  );
  const audit = { receivers: ['otlp'], exporters: ['archive'], watch: { wholeSessions: true, lateMs: 50 } };
  const { post, metric, stop } = await service({
    cwd,
    otlp: { auth: { senders } },
    exporters: { archive: { directory: './archive', key: './signing.key' } },
    settings: { pipelines: { audit } },
  });
  const send = (tenant, ...numbers) =>
    post(
      requestWith(numbers.map((sequence) => record({ sequence, verdict: { decision: 'deny', reason: tenant } }))),
      bearer(tenant),
    );
  await send('acme', 0, 2);
  await send('globex', 0, 1, 2);
  await eventually(async () => expect(await metric('gaps_total')).toBe(1));
  expect(await metric('conflicts_total')).toBe(0);
  await stop();

  const run = (...args) => cli(args, { cwd });
  const verified = await run('verify', 'archive', '--key', 'signing.key.pub');
  expect(verified.stdout).toContain('gaps 1, conflicts 0, duplicates 0');
  const gap = 'Gap before sequence 2 of session s-1 of the tenant acme';
  expect(verified.stdout).toContain(gap);
  const reportFor = (tenant) => run('report', 'archive', '--key', 'signing.key.pub', '--fact', `tenant=${tenant}`);
  expect((await reportFor('acme')).stdout).toContain(gap);
  expect((await reportFor('globex')).stdout).not.toContain('Gap before');
  const prove = ['prove', 'archive', '--session', record().session_id];
  expect((await run(...prove)).stderr).toContain('2 tenants have a session of this id');
  expect(JSON.parse((await run(...prove, '--fact', 'tenant=acme')).stdout).entries).toHaveLength(2);
  expect((await run('report', 'archive')).stdout.match(/<summary>\S+ of \w+/g)).toHaveLength(2);
});

const pem = ({ certFile, keyFile }) => ({ cert: readFileSync(certFile), key: readFileSync(keyFile) });

/** Sends one record over each protocol, on new connections, and gives whether each was taken. */
async function overTls({ endpoint, grpcEndpoint }, tls, token) {
  const headers = { 'content-type': 'application/json', ...(token && bearer(token).headers) };
  const overHttp = await new Promise((resolve) => {
    request(`https://${endpoint}/v1/traces`, { method: 'POST', agent: false, headers, ...tls }, (response) =>
      resolve(response.resume().statusCode === 200),
    )
      .on('error', () => resolve(false))
      .end(JSON.stringify(requestWith([record()])));
  });
  const options = { 'grpc.ssl_target_name_override': 'localhost' };
  const { code } = await grpcClient(grpcEndpoint, { tls, options })(requestWith([record()]), { token });
  return [overHttp, code === 0];
}

test('a client certificate names its sender, and a sender with a token as well needs both', async () => {
  const [server, acme, beta, stranger, outsider] = ['server', 'acme', 'beta', 'stranger', 'acme'].map((name) =>
    makeCertificate(scratch(), name),
  );
  const clientCaFile = join(scratch(), 'ca.pem');
  writeFileSync(clientCaFile, [acme, beta, stranger].map((it) => pem(it).cert).join(''));
  const senders = {
    acme: { certificate: 'spiffe://test/acme', facts: { tenant: 'a' } },
    beta: { certificate: 'beta', token: 'secret-b' },
  };
  const tls = { certFile: server.certFile, keyFile: server.keyFile, clientCaFile };
  const running = await service({ otlp: { tls, auth: { senders, tokens: ['shared'] } } });
  const as = (client, token) => overTls(running, { ca: pem(server).cert, ...(client && pem(client)) }, token);
  for (const [client, token] of [[], [outsider], [stranger], [beta], [stranger, 'secret-b']])
    expect(await as(client, token)).toEqual([false, false]);
  for (const [client, token] of [
    [acme, 'shared'],
    [beta, 'secret-b'],
    [stranger, 'shared'],
  ])
    expect(await as(client, token)).toEqual([true, true]);
  await eventually(() =>
    expect(running.written().map(({ facts }) => `${facts.sender} ${facts.tenant}`)).toEqual(
      ['acme a', 'beta undefined', 'CN=stranger undefined'].flatMap((it) => [it, it]),
    ),
  );
});

test('tokens follow their file, also through a swapped link; a broken file changes nothing', async () => {
  const cwd = scratch();
  const replace = (name, text) => {
    writeFileSync(join(cwd, name), text);
    symlinkSync(name, join(cwd, 'next'));
    renameSync(join(cwd, 'next'), join(cwd, 'tokens'));
  };
  replace('first', 'old\n');
  const { post, log } = await service({ cwd, otlp: { auth: { senders: { acme: { tokensFile: 'tokens' } } } } });
  const statuses = async () => [(await post({}, bearer('old'))).status, (await post({}, bearer('new'))).status];
  expect(await statuses()).toEqual([200, 401]);
  replace('second', '\ufeffnew\r\n');
  await eventually(async () => expect(await statuses()).toEqual([401, 200]));
  replace('third', 'two words\n');
  await eventually(() => expect(log()).toContain('cannot reload its auth.senders.acme.tokensFile: line 1'));
  expect(await statuses()).toEqual([401, 200]);
  writeFileSync(join(cwd, 'third'), '# all are revoked\n');
  await eventually(async () => expect(await statuses()).toEqual([401, 401]));
});

test('SIGHUP loads a new certificate at once, for both protocols, and the service runs on', async () => {
  const [first, second] = [makeCertificate(scratch()), makeCertificate(scratch())];
  const oldAuthority = pem(first).cert;
  const running = await service({ otlp: { tls: { certFile: first.certFile, keyFile: first.keyFile } } });
  expect(await overTls(running, { ca: oldAuthority })).toEqual([true, true]);
  copyFileSync(second.certFile, first.certFile);
  copyFileSync(second.keyFile, first.keyFile);
  running.child.kill('SIGHUP');
  await eventually(() => expect(running.log()).toContain('reloading credentials'));
  expect(await overTls(running, { ca: pem(second).cert })).toEqual([true, true]);
  expect(await overTls(running, { ca: oldAuthority })).toEqual([false, false]);
});

test.each([
  ['a label', 'billing secret-b\n'],
  ['UTF-16', Buffer.from('\ufeffsecret-b\r\n', 'utf16le')],
])('a file of tokens with %s is refused by its line', (_, content) => {
  const tokensFile = join(scratch(), 'tokens');
  writeFileSync(tokensFile, content);
  expect(() => readTokens({ setting: 'auth.tokensFile', path: tokensFile })).toThrow('line 1 must be one token');
});

test('a token that two senders have admits neither', () => {
  const both = { a: { token: 'secret', facts: {} }, b: { token: 'secret', facts: {} } };
  const senders = new Senders({ tokens: [], senders: both }, new Map());
  expect(senders.clashes).toEqual(['auth.senders.b: another sender has its token']);
  expect(() => senders.boundFacts('Bearer secret', {})).toThrow('give a known token');
});

test("one sender's missing file does not keep another's token from being replaced", async () => {
  const cwd = scratch();
  for (const name of ['a', 'b']) writeFileSync(join(cwd, name), `old-${name}`);
  const senders = { b: { tokensFile: 'b' }, a: { tokensFile: 'a' } };
  const { post } = await service({ cwd, otlp: { auth: { senders } } });
  rmSync(join(cwd, 'b'));
  writeFileSync(join(cwd, 'a'), 'new-a');
  const statuses = () => Promise.all(['old-a', 'new-a'].map(async (token) => (await post({}, bearer(token))).status));
  await eventually(async () => expect(await statuses()).toEqual([401, 200]));
});

test.each([0, 300])('a file of authorities that is cut after %i bytes is refused', (length) => {
  const tls = { ...makeCertificate(scratch()), clientCaFile: join(scratch(), 'ca.pem') };
  writeFileSync(tls.clientCaFile, pem(tls).cert.subarray(0, length));
  expect(() => readCertificates({ tls })).toThrow(/^tls: /);
});
