import type { Notice } from '../../record/notice.js';
import { decidingInterceptor, outcomeOf } from '../../record/outcome.js';
import { isoTimeOf, receiptTimeOf } from '../../record/time.js';
import { validTrace } from '../../record/trace.js';
import type { Entry } from '../../record/types.js';
import { detailsOf, noticeDetails } from './details.js';
import { OUTCOMES } from './outcomes.js';

const ECS = { version: '9.4.0' };
const CATEGORY = ['api'];

const withId = (id: string | undefined): object | undefined => (id === undefined ? undefined : { id });

/** ECS has no session id, so that stands under `verdictlog`. */
export function ecsEntry(entry: Entry): object {
  const { id, record, facts } = entry;
  const outcome = outcomeOf(record);
  const { trace_id, span_id } = validTrace(record);
  const [interceptor, version] = [decidingInterceptor(entry), facts.policy_version];
  const { agent, tool, model, service, environment } = facts;
  return {
    '@timestamp': isoTimeOf(entry),
    ecs: ECS,
    message: record.verdict.message,
    event: {
      id,
      kind: 'event',
      category: CATEGORY,
      type: OUTCOMES[outcome].ecsType,
      module: 'verdictlog',
      dataset: 'verdictlog.decision',
      action: record.interception_point,
      // Of the evaluation, as ECS asks: a deny that worked is a success.
      outcome: outcome === 'error' ? 'failure' : 'success',
      reason: record.verdict.reason,
      sequence: record.sequence,
      created: receiptTimeOf(entry),
    },
    trace: withId(trace_id),
    span: withId(span_id),
    user: withId(facts.actor),
    organization: withId(facts.tenant),
    service: (service ?? environment) === undefined ? undefined : { name: service, environment },
    rule: (interceptor ?? version) === undefined ? undefined : { name: interceptor, version },
    gen_ai:
      (agent ?? tool ?? model) === undefined
        ? undefined
        : {
            agent: withId(agent),
            tool: tool === undefined ? undefined : { name: tool },
            request: model === undefined ? undefined : { model },
          },
    verdictlog: detailsOf(entry, outcome),
  };
}

export function ecsNotice(notice: Notice): object {
  return {
    '@timestamp': notice.observed_at,
    ecs: ECS,
    event: {
      id: notice.id,
      kind: notice.notice === 'heartbeat' ? 'metric' : 'alert',
      module: 'verdictlog',
      dataset: 'verdictlog.notice',
      action: notice.notice,
    },
    trace: withId(notice.trace_id),
    verdictlog: noticeDetails(notice),
  };
}
