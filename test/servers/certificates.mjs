import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

/** One self-signed certificate for 127.0.0.1, which serves as authority, server and client. */
export function makeCertificate(folder, name = 'tester') {
  const [certFile, keyFile] = ['cert.pem', 'key.pem'].map((name) => join(folder, name));
  const request = `req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1,DNS:localhost,URI:spiffe://test/${name}`;
  execFileSync('openssl', [...request.split(' '), '-out', certFile, '-keyout', keyFile], { stdio: 'ignore' });
  return { caFile: certFile, certFile, keyFile };
}
