title: A heartbeat announces another
id: 91374ee0-d135-4a2f-85d9-707bdf26696e
name: announced
logsource:
  product: verdictlog
detection:
  selection:
    notice: heartbeat
    next_id|exists: true
  condition: selection
---
title: A heartbeat
id: 5e93db04-4675-4218-8996-0e343cc47a79
name: arrived
logsource:
  product: verdictlog
detection:
  selection:
    notice: heartbeat
  condition: selection
---
title: A heartbeat is missing
id: 9e74a9fe-d276-4999-a94b-113328f89e1a
status: experimental
description: >-
  A pipeline has died, or cannot deliver. One that is shut down announces no further heartbeat.
correlation:
  type: temporal
  rules: [announced, arrived]
  aliases:
    beat: { announced: next_id, arrived: id }
  group-by: [beat]
  timespan: 5m
  condition: announced and not arrived
level: high
