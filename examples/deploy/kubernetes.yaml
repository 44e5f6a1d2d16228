# Two collectors that take OTLP and write to Kafka. Set the image and KAFKA_BROKER below, and run:
#
#   kubectl create secret generic verdictlog --from-literal=identity.key=$(openssl rand -hex 32) \
#     --from-literal=agents.tokens=$(openssl rand -hex 32) --from-file=tls.crt --from-file=tls.key
#   kubectl apply -f kubernetes.yaml
#
# Agents then send to https://verdictlog:4317, with a token from agents.tokens. A changed token or certificate is read
# without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: verdictlog
data:
  verdictlog.yaml: |
    receivers:
      otlp:
        protocols:
          grpc: { endpoint: 0.0.0.0:4317 }
          http: { endpoint: 0.0.0.0:4318 }
        tls: { certFile: /etc/verdictlog-secrets/tls.crt, keyFile: /etc/verdictlog-secrets/tls.key }
        auth:
          senders:
            agents: { tokensFile: /etc/verdictlog-secrets/agents.tokens }
    exporters:
      kafka: { brokers: ["${env:KAFKA_BROKER}"], topic: agent-audit }
    service:
      directory: ./state
      identities: { keyFile: /etc/verdictlog-secrets/identity.key }
      telemetry: { endpoint: 0.0.0.0:9464 }
      pipelines:
        audit: { receivers: [otlp], exporters: [kafka] }
---
apiVersion: v1
kind: Service
metadata:
  name: verdictlog
spec:
  selector: { app: verdictlog }
  ports:
    - { name: grpc, port: 4317 }
    - { name: http, port: 4318 }
---
# A StatefulSet, since each collector's spool must come back with it. Before you scale down, wait until the last pod's
# verdictlog_backlog is 0: nothing delivers what stays on its volume until that pod runs again.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: verdictlog
spec:
  serviceName: verdictlog
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: verdictlog }
  template:
    metadata:
      labels: { app: verdictlog }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: verdictlog
          image: verdictlog:0.1.0
          env:
            - { name: KAFKA_BROKER, value: "kafka:9092" }
          ports:
            - { name: grpc, containerPort: 4317 }
            - { name: http, containerPort: 4318 }
            - { name: telemetry, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /readyz, port: telemetry }
          livenessProbe:
            httpGet: { path: /healthz, port: telemetry }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/verdictlog }
            - { name: config, mountPath: /etc/verdictlog, readOnly: true }
            - { name: secrets, mountPath: /etc/verdictlog-secrets, readOnly: true }
      volumes:
        - { name: config, configMap: { name: verdictlog } }
        - { name: secrets, secret: { secretName: verdictlog } }
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: verdictlog
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: verdictlog }
