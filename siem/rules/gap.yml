title: Records of a session are missing
id: f2245a18-d41e-48d4-adb4-c6790b73264c
name: gap
status: experimental
description: >-
  A pipeline that sees whole sessions has waited in vain for a sequence number.
logsource:
  product: verdictlog
detection:
  selection:
    notice: gap
  condition: selection
level: high
