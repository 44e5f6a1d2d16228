import { z } from 'zod';

const text = z.string().min(1).optional();

/** Each of `ca`, `cert` and `key` is given as PEM text, or as the path of a PEM file. */
export const tlsSchema = z
  .strictObject({
    ca: text,
    caFile: text,
    cert: text,
    certFile: text,
    key: text,
    keyFile: text,
    passphrase: text,
    servername: text,
  })
  .refine((tls) => !(tls.cert ?? tls.certFile) === !(tls.key ?? tls.keyFile), 'a certificate and its key go together');

export type TlsConfig = z.output<typeof tlsSchema>;
