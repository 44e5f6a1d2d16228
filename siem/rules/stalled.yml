title: Records are stuck
id: d07ce61a-2596-4bd6-bfb1-befc2bea54b4
name: stalled
status: experimental
description: >-
  A pipeline's heartbeats arrive, but one of its exporters has delivered no record for five minutes of trying.
logsource:
  product: verdictlog
detection:
  selection:
    notice: heartbeat
    counts.failing_seconds|gte: 300
  condition: selection
level: high
