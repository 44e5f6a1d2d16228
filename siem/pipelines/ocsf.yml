# Maps the rules' fields, which are those of the encoding json, to the encoding ocsf.
name: verdictlog-ocsf
priority: 20
transformations:
  - type: field_name_mapping
    rule_conditions:
      - { type: logsource, product: verdictlog }
    mapping:
      id: metadata.uid
      record.session_id: actor.session.uid
      record.interception_point: activity_name
      record.verdict.reason: status_code
      facts.tool: unmapped.facts.tool
      record.mode: unmapped.mode
      record.verdict.decision: unmapped.decision
      record.resolved_by: unmapped.resolved_by
      record.fold_truncated: unmapped.fold_truncated
      notice: unmapped.notice
      next_id: unmapped.next_id
      counts.failing_seconds: unmapped.counts.failing_seconds
