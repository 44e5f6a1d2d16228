import { TimedOut } from '../support/deadline.js';
import { isError, typeOf } from '../support/errors.js';

/** No reason is reserved for a cancellation, so it is told by this message. */
export const CANCELLED = 'the emission was cancelled';

/** The reserved reasons of section 11, without their prefix. */
export type HostErrorCode =
  | 'context_invalid'
  | 'interceptor_failed'
  | 'interceptor_timeout'
  | 'verdict_invalid'
  | 'transform_invalid'
  | 'transform_target_forbidden'
  | 'transform_conflict'
  | 'composition_disagreement'
  | 'approval_resolver_failed'
  | 'approval_unresolved'
  | 'approval_identity_mismatch'
  | 'adapter_unsupported'
  | 'no_interceptor'
  | 'streaming_unsupported';

/** Why a value cannot be used, in words of ours that hold none of it. */
export class InvalidValue extends Error {
  override readonly name = 'InvalidValue';
}

/** What a record may say of an error. Anything but our own words may quote a payload. */
export function contentFree(error: unknown): string {
  return isError(error, InvalidValue) || isError(error, TimedOut) ? error.message : `${typeOf(error)} was thrown`;
}
