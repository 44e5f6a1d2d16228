receivers:
  otlp:
    protocols:
      http: { endpoint: "${env:LISTEN}" }
      grpc: { endpoint: "${env:LISTEN_GRPC:-127.0.0.1:0}" }
exporters:
  kafka: { brokers: ["${env:BROKER}"], topic: "${env:TOPIC}" }
service:
  directory: ${env:STATE}
  pipelines:
    audit: { receivers: [otlp], exporters: [kafka] }
