import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { S3 } from '@aws-sdk/client-s3';
import { shared } from './installed.mjs';
import { freePorts } from './ports.mjs';

/** What the AWS SDK needs to reach this endpoint, and nothing else. `user` is `admin` or `writer`. */
export const s3Environment = (endpoint, user = 'writer') => ({
  AWS_ENDPOINT_URL: endpoint,
  AWS_ENDPOINT_URL_S3: endpoint,
  AWS_REGION: 'us-east-1',
  AWS_ACCESS_KEY_ID: user,
  AWS_SECRET_ACCESS_KEY: `${user}-secret`,
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
});

/** SeaweedFS, with Object Lock and conditional writes. */
export async function startS3() {
  const folder = mkdtempSync(join(tmpdir(), 'verdictlog-s3-'));
  const port = await freePorts(8);
  const child = spawn(shared('peers/s3'), [folder, String(port)], { stdio: ['ignore', 'pipe', 'inherit'] });
  const [said] = await Promise.race([once(child.stdout, 'data'), once(child, 'exit')]);
  if (!String(said).includes('ready')) throw new Error('SeaweedFS did not start');
  const endpoint = `http://127.0.0.1:${port}`;
  Object.assign(process.env, s3Environment(endpoint));
  const admin = new S3({
    forcePathStyle: true,
    credentials: { accessKeyId: 'admin', secretAccessKey: 'admin-secret' },
  });
  // Each bucket takes volumes of its own, of which the server has few.
  await admin.createBucket({ Bucket: 'locked', ObjectLockEnabledForBucket: true });
  await admin.createBucket({ Bucket: 'plain' });
  // In its first 20 seconds, the server holds up all but the first conditional write.
  for (const Key of ['first', 'second']) await admin.putObject({ Bucket: 'plain', Key, Body: 'x', IfNoneMatch: '*' });
  let made = 0;

  async function versionsAt(url) {
    const [, Bucket, Prefix] = /^s3:\/\/(\w+)\/(.*)$/.exec(url);
    const all = [];
    for (let page = { IsTruncated: true }; page.IsTruncated; ) {
      const from = { KeyMarker: page.NextKeyMarker, VersionIdMarker: page.NextVersionIdMarker };
      page = await admin.listObjectVersions({ Bucket, Prefix: `${Prefix}/`, ...from });
      for (const { Key, VersionId } of page.Versions ?? [])
        all.push({ name: Key.slice(Prefix.length + 1), at: { Bucket, Key, VersionId } });
    }
    return all;
  }

  return {
    endpoint,
    admin,
    versionsAt,
    newUrl: (bucket = 'locked') => `s3://${bucket}/trail-${made++}`,
    /** Deletes every version that no lock keeps, and hides the others under delete markers. Gives what it has deleted. */
    async deleteAllThatItMay(url) {
      const deleted = [];
      for (const { name, at } of await versionsAt(url)) {
        await admin.deleteObject({ ...at, BypassGovernanceRetention: true }).then(
          () => deleted.push(name),
          () => admin.deleteObject({ ...at, VersionId: undefined }),
        );
      }
      return deleted;
    },
    async stop() {
      admin.destroy();
      child.kill();
      await once(child, 'exit');
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

/**
 * Stands before a store, and keeps `METHOD PATH` of each request. `decide` may give `refuse` (an answer of 500),
 * `forget` (the store gets the request, and its answer is lost), or a function that answers in the store's place.
 */
export async function startS3Proxy(endpoint) {
  const proxy = { requests: [], decide: () => undefined };
  const server = createServer((incoming, outgoing) => {
    const { method, url, headers } = incoming;
    proxy.requests.push(`${method} ${url}`);
    const fate = proxy.decide(incoming);
    if (fate === 'refuse') return void incoming.resume().on('end', () => outgoing.writeHead(500).end());
    if (typeof fate === 'function') return void incoming.resume().on('end', () => fate(outgoing));
    const onward = request(endpoint, { method, path: url, headers }, (answer) => {
      if (fate === 'forget') answer.resume().on('end', () => outgoing.destroy());
      else answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    });
    incoming.on('error', () => onward.destroy()).pipe(onward.on('error', () => outgoing.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.endpoint = `http://127.0.0.1:${server.address().port}`;
  proxy.stop = () => server.close().closeAllConnections();
  return proxy;
}
