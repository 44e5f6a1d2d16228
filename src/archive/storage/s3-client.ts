/** The AWS SDK, which only those who use S3 install, and what its errors mean. */
import type { S3 } from '@aws-sdk/client-s3';
import { ConfigError } from '../../support/config.js';
import { codeOf, messageOf } from '../../support/errors.js';

const TIMEOUTS = { connectionTimeout: 5000, socketTimeout: 25_000 } as const;

/** These stay until an operator acts, so at the start they refuse it. */
const WRONG_SETTINGS: Record<string, string> = {
  NoSuchBucket: 'the bucket does not exist',
  AccessDenied: 'the credentials may not do that. docs/archive-s3.md lists the permissions',
  InvalidAccessKeyId: 'the store does not know the access key',
  SignatureDoesNotMatch: 'the secret key is wrong',
  CredentialsProviderError: 'the AWS SDK found no credentials',
  PermanentRedirect: 'the bucket is in another region: set AWS_REGION',
  AuthorizationHeaderMalformed: 'the bucket is in another region: set AWS_REGION',
  NotImplemented: 'the store lacks a feature that an archive needs',
};

export const statusOf = (error: unknown): number | undefined =>
  (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;

/** `action` completes "cannot …". */
export function explainS3(error: unknown, action: string): Error {
  const { name } = error as Error;
  const cause = WRONG_SETTINGS[name];
  if (cause) return new ConfigError(`cannot ${action}: ${cause} (${name})`, { cause: error });
  const status = statusOf(error);
  const answer = status === undefined ? '' : ` (${name}, status ${status})`;
  return new Error(`cannot ${action}: ${messageOf(error)}${answer}`, { cause: error });
}

/** `onDate` gets the store's time with each of its answers. Rejects with `ConfigError`. */
export async function connectToS3(onDate: (ms: number) => void): Promise<S3> {
  const sdk = await import('@aws-sdk/client-s3').catch((error) => {
    if (!codeOf(error)?.endsWith('MODULE_NOT_FOUND')) throw error;
    throw new ConfigError('an archive on S3 needs the AWS SDK: npm install @aws-sdk/client-s3');
  });
  // A store that is not Amazon's seldom has a host name for each bucket.
  const forcePathStyle = Boolean(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL);
  const client = new sdk.S3({ forcePathStyle, requestHandler: TIMEOUTS });
  await client.config.region().catch(() => {
    throw new ConfigError('the AWS SDK has no region: set AWS_REGION');
  });
  client.middlewareStack.add(
    (next) => async (request) => {
      const answer = await next(request);
      const date = Date.parse((answer.response as { headers: Record<string, string> }).headers.date ?? '');
      if (date) onDate(date);
      return answer;
    },
    { step: 'deserialize', priority: 'low' },
  );
  return client;
}
