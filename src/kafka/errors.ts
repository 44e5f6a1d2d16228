import { messageOf } from '../support/errors.js';
import type { KafkaConnection } from './config.js';

/** kafkajs wraps a fault once for each of its layers that gave up on it. */
function rootOf(error: unknown): { name?: string; type?: string; message: string } {
  let root = error as Error & { type?: string };
  while (root?.cause instanceof Error) root = root.cause;
  return { name: root?.name, type: root?.type, message: messageOf(root) };
}

export function isTooLarge(error: unknown): boolean {
  const { type } = rootOf(error);
  return type === 'MESSAGE_TOO_LARGE' || type === 'RECORD_LIST_TOO_LARGE';
}

export const isDuplicateBatch = (error: unknown): boolean => rootOf(error).type === 'DUPLICATE_SEQUENCE_NUMBER';

/** The broker no longer has our sequence numbers, as after a long pause or when the topic was made again. */
export function isProducerForgotten(error: unknown): boolean {
  const { type = '' } = rootOf(error);
  return ['OUT_OF_ORDER_SEQUENCE_NUMBER', 'UNKNOWN_PRODUCER_ID', 'INVALID_PRODUCER_EPOCH'].includes(type);
}

/** The broker hung up on a request. */
export function isCutOff(error: unknown): boolean {
  const { name, message } = rootOf(error);
  return name === 'KafkaJSConnectionClosedError' || /ECONNRESET|EPIPE/.test(message);
}

/** The broker does not have this kind of request, or does not allow it to this client. */
export function isNotOffered(error: unknown): boolean {
  const { name, type = '' } = rootOf(error);
  if (name === 'KafkaJSServerDoesNotSupportApiKey' || type.endsWith('AUTHORIZATION_FAILED')) return true;
  return ['UNSUPPORTED_VERSION', 'INVALID_REQUEST', 'POLICY_VIOLATION'].includes(type);
}

export function isAuthenticationRefused(error: unknown): boolean {
  const { name, type = '' } = rootOf(error);
  return name === 'KafkaJSSASLAuthenticationError' || type.includes('SASL');
}

export function isMissingTopic(error: unknown): boolean {
  return rootOf(error).type === 'UNKNOWN_TOPIC_OR_PARTITION';
}

export const isOffsetOutOfRange = (error: unknown): boolean => rootOf(error).type === 'OFFSET_OUT_OF_RANGE';

/** The broker that was asked does not lead the partition, or not yet. */
export function isLeaderStale(error: unknown): boolean {
  const { type = '' } = rootOf(error);
  return isMissingTopic(error) || /LEADER|OFFSET_NOT_AVAILABLE|KAFKA_STORAGE_ERROR/.test(type);
}

/** The group's partitions are being shared out anew, and the member must join again. */
export function isRebalancing(error: unknown): boolean {
  const { type = '' } = rootOf(error);
  return ['REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID'].includes(type);
}

/** A broker answers so for a moment after it starts, after a leader moves, and when a cluster's first group is made. */
export function isCoordinatorNotReady(error: unknown): boolean {
  const { type, name } = rootOf(error);
  if (name === 'KafkaJSGroupCoordinatorNotFound') return true;
  return ['GROUP_LOAD_IN_PROGRESS', 'GROUP_COORDINATOR_NOT_AVAILABLE', 'NOT_COORDINATOR_FOR_GROUP'].includes(
    type ?? '',
  );
}

/** The fault in words that name its fix. kafkajs's `retriable` flag is no guide: spent retries clear it. */
export function explain(error: unknown, { brokers, sasl }: KafkaConnection, topic: string): Error {
  const { name, type, message } = rootOf(error);
  let text = message;
  if (isMissingTopic(error)) {
    text = `the topic "${topic}" does not exist, or is still being made: create it, or correct its name`;
  } else if (type?.endsWith('AUTHORIZATION_FAILED')) {
    const operations = 'WRITE on it to send, or READ on it to read, and for a receiver on its group too';
    text = `an ACL denies ${sasl && 'username' in sasl ? `"${sasl.username}"` : 'this client'} the topic "${topic}" (${type}): grant ${operations}`;
  } else if (isAuthenticationRefused(error)) {
    text = `authentication failed: check the mechanism, and the username and password or the token, under sasl (${message})`;
  } else if (name?.startsWith('KafkaJSConnection') || name === 'KafkaJSRequestTimeoutError') {
    text = `cannot reach Kafka at ${brokers.join(', ')} (${message}): check that it is up, and the settings brokers, tls and sasl`;
  }
  return new Error(text);
}
