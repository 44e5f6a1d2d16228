# Maps the rules' fields, which are those of the encoding json, to the encoding ecs.
name: verdictlog-ecs
priority: 20
transformations:
  - type: field_name_mapping
    rule_conditions:
      - { type: logsource, product: verdictlog }
    mapping:
      id: event.id
      record.session_id: verdictlog.session_id
      record.interception_point: event.action
      record.verdict.reason: event.reason
      facts.tool: gen_ai.tool.name
      record.mode: verdictlog.mode
      record.verdict.decision: verdictlog.decision
      record.resolved_by: verdictlog.resolved_by
      record.fold_truncated: verdictlog.fold_truncated
      notice: verdictlog.notice
      next_id: verdictlog.next_id
      counts.failing_seconds: verdictlog.counts.failing_seconds
