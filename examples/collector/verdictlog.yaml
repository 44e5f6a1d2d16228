# yaml-language-server: $schema=../../schemas/config.schema.json
receivers:
  otlp:
    protocols:
      grpc: { endpoint: 127.0.0.1:4317 }
      http: { endpoint: 127.0.0.1:4318 }
processors:
  filter/denies: { decisions: [deny] }
exporters:
  kafka: { brokers: [127.0.0.1:9092], topic: agent-audit, createTopic: true }
  file/denies: { path: ./denies.jsonl }
service:
  directory: ./state
  telemetry: { endpoint: 127.0.0.1:9464 }
  pipelines:
    audit: { receivers: [otlp], exporters: [kafka] }
    denies: { receivers: [otlp], processors: [filter/denies], exporters: [file/denies] }
