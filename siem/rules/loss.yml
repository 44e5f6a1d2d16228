title: Records were dropped, refused or contradicted
id: 04e7fd5a-a3f6-4fac-8d8b-d744121b0fa7
name: loss
status: experimental
description: >-
  A pipeline lost records, could not read them, or saw two under one sequence number.
logsource:
  product: verdictlog
detection:
  selection:
    notice: [dropped, refused, conflict]
  condition: selection
level: medium
