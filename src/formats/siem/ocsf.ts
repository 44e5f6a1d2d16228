import type { Notice } from '../../record/notice.js';
import { decidingInterceptor, outcomeOf } from '../../record/outcome.js';
import { receiptTimeOf, timeOf } from '../../record/time.js';
import { validTrace } from '../../record/trace.js';
import type { Entry } from '../../record/types.js';
import { detailsOf, noticeDetails } from './details.js';
import { OUTCOMES } from './outcomes.js';

const VERSION = '1.8.0';
const PRODUCT = { name: 'verdictlog' };
const PROFILES = ['security_control', 'trace', 'ai_operation'];
const OTHER = 99;

/** API Activity. `trace.span` needs an end time, which a decision does not know, so the span's id is the request's. */
export function ocsfEntry(entry: Entry): object {
  const { id, record, facts } = entry;
  const outcome = outcomeOf(record);
  const { action_id, action, disposition_id, disposition, severity } = OUTCOMES[outcome];
  const { trace_id, span_id } = validTrace(record);
  const [interceptor, version] = [decidingInterceptor(entry), facts.policy_version];
  const service = facts.service ?? 'unknown';
  return {
    class_uid: 6003,
    category_uid: 6,
    type_uid: 600399,
    activity_id: OTHER,
    activity_name: record.interception_point,
    time: timeOf(entry),
    severity_id: severity,
    action_id,
    action,
    disposition_id,
    disposition,
    status_code: record.verdict.reason,
    status_detail: record.verdict.message,
    metadata: {
      version: VERSION,
      product: PRODUCT,
      profiles: PROFILES,
      uid: id,
      sequence: record.sequence,
      logged_time: Date.parse(receiptTimeOf(entry)),
      tenant_uid: facts.tenant,
    },
    actor: {
      session: { uid: record.session_id },
      app_name: facts.agent,
      user: facts.actor === undefined ? undefined : { uid: facts.actor },
    },
    api: { operation: facts.tool ?? record.interception_point, request: span_id && { uid: span_id } },
    src_endpoint: { svc_name: service },
    trace: trace_id && { uid: trace_id },
    policy: (interceptor ?? version) === undefined ? undefined : { name: interceptor, type: 'interceptor', version },
    ai_model: facts.model === undefined ? undefined : { name: facts.model, ai_provider: 'unknown' },
    unmapped: detailsOf(entry, outcome),
  };
}

/** A Base Event, so that no query on API Activity counts it. */
export function ocsfNotice(notice: Notice): object {
  return {
    class_uid: 0,
    category_uid: 0,
    type_uid: OTHER,
    activity_id: OTHER,
    activity_name: notice.notice,
    time: Date.parse(notice.observed_at),
    severity_id: notice.notice === 'heartbeat' ? 1 : 4,
    metadata: { version: VERSION, product: PRODUCT, uid: notice.id },
    unmapped: noticeDetails(notice),
  };
}
