import canonicalize from 'canonicalize';
import { MalformedRecord, projectVerdict } from '../../processors/projection/record.js';
import { isObject, type Json, type JsonObject } from '../record/json.js';
import { HOST_ERROR_PREFIX } from '../record/outcome.js';
import { EVIDENCE_BYTES } from '../record/text.js';
import type { RecordedVerdict, Warning } from '../record/types.js';
import { isError } from '../support/errors.js';
import { contentFree, type HostErrorCode, InvalidValue } from './host-error.js';
import { JsonReader } from './plain-json.js';
import { isRooted, parsePath, type Step } from './transform-path.js';

/** A valid verdict that nobody else can reach, with its payloads kept apart from what a record may hold. */
export interface CheckedVerdict {
  recorded: RecordedVerdict;
  replacement?: { steps: Step[]; value: Json };
  approval?: JsonObject;
  /** What the interceptor threw. It may quote a payload, so it goes to the application alone. */
  cause?: unknown;
}

export function hostError(code: HostErrorCode, message?: string): CheckedVerdict {
  return {
    recorded: { decision: 'deny', reason: HOST_ERROR_PREFIX + code, ...(message !== undefined && { message }) },
  };
}

export const isHostError = ({ reason }: Warning): boolean => reason?.startsWith(HOST_ERROR_PREFIX) === true;
export const permits = ({ recorded }: CheckedVerdict): boolean => recorded.decision !== 'deny';

/** The verdict in a `{ verdict, extensions }` envelope, which is checked as the Python SDK 0.1.0b3 checks it. */
function unwrap(response: Json): Json | undefined {
  if (!isObject(response) || !isObject(response.verdict)) return response;
  const { verdict, extensions = {}, ...others } = response;
  if (Object.keys(others).length > 0) throw new InvalidValue('an envelope may have only verdict and extensions');
  if (!isObject(extensions) || !Object.keys(extensions).every((namespace) => /^[a-z][a-z0-9_]*$/.test(namespace)))
    throw new InvalidValue("an envelope's extensions must be an object whose keys match ^[a-z][a-z0-9_]*$");
  return verdict;
}

function check(returned: unknown): CheckedVerdict {
  const given = unwrap(new JsonReader(true).read(returned)) as JsonObject;
  const recorded = projectVerdict(given);
  const { decision, warnings, approval, transform, evidence } = recorded;
  if (isHostError(recorded) || warnings?.some(isHostError))
    throw new InvalidValue(`a reason may not start with ${HOST_ERROR_PREFIX}`);
  if (approval && decision !== 'deny') throw new InvalidValue('only a deny may have an approval');
  if (!transform === (decision === 'transform'))
    throw new InvalidValue('a transform goes with the decision transform, and no other');
  if (evidence && Buffer.byteLength(canonicalize(given.evidence) ?? '') > EVIDENCE_BYTES) {
    throw new InvalidValue(`the evidence is larger than ${EVIDENCE_BYTES} bytes`);
  }
  if (!transform) return { recorded, approval: approval && (given.approval as JsonObject) };
  if (!isRooted(transform.path)) return hostError('transform_target_forbidden', 'the path must start with $target');
  const steps = parsePath(transform.path);
  if (!steps)
    return hostError(
      'transform_invalid',
      'the path may have only .name, ["name"] and [index] steps, with names of A-Z, a-z, 0-9, _ and -',
    );
  return { recorded, replacement: { steps, value: (given.transform as JsonObject).value ?? null } };
}

/** Section 5's validation. What fails it becomes a deny with a reserved reason. */
export function checkVerdict(returned: unknown): CheckedVerdict {
  try {
    return check(returned);
  } catch (error) {
    return hostError('verdict_invalid', isError(error, MalformedRecord) ? error.message : contentFree(error));
  }
}

const hasRemarks = ({ recorded }: CheckedVerdict): boolean =>
  (recorded.warnings ?? recorded.result_labels) !== undefined;

/** The winner, with the warnings of all and, if it permits, the labels of all that permit (section 7.3). */
export function withUnions(winner: CheckedVerdict, all: readonly CheckedVerdict[]): CheckedVerdict {
  if (!hasRemarks(winner) && !all.some(hasRemarks)) return winner;
  const { warnings: own = [], result_labels: _, ...rest } = winner.recorded;
  const recorded: RecordedVerdict = rest;
  const heard = all.flatMap((verdict) => verdict.recorded.warnings ?? []);
  const distinct = new Map(heard.map((warning) => [JSON.stringify([warning.reason, warning.message]), warning]));
  // An approver's rejection is not among `all`. As in the reference SDKs, its warnings count only if there are no others.
  const warnings = distinct.size > 0 ? [...distinct.values()] : own;
  const labels = permits(winner) ? all.filter(permits).flatMap((verdict) => verdict.recorded.result_labels ?? []) : [];
  if (warnings.length > 0) recorded.warnings = warnings;
  if (labels.length > 0) recorded.result_labels = [...new Set(labels)];
  return { ...winner, recorded };
}
