# The proxy as a sidecar of vLLM, for Kubernetes 1.30 or later. Clients use the
# Service. No image of otelllm is published; this Dockerfile makes one:
#
#   FROM gcr.io/distroless/static:nonroot
#   COPY otelllm /otelllm
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm
spec:
  selector:
    matchLabels: {app: llm}
  template:
    metadata:
      labels: {app: llm}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # The pause before the stop, the drain, the last flush, and the engine's own stop.
      terminationGracePeriodSeconds: 360
      # An init container that always restarts runs for the pod's whole life, and is
      # stopped only after the others. So the engine outlives the proxy's drain.
      initContainers:
        - name: engine
          restartPolicy: Always
          image: vllm/vllm-openai:v0.10.2
          args: [--model, Qwen/Qwen2.5-0.5B-Instruct, --host, 127.0.0.1, --port, "8000"]
          readinessProbe: # through the proxy, since the engine listens on loopback
            httpGet: {path: /health, port: 8400}
          resources:
            limits: {nvidia.com/gpu: 1}
      containers:
        - name: otelllm
          image: otelllm:local
          command: [/otelllm]
          args:
            - proxy
            - --upstream=http://127.0.0.1:8000
            - --listen=:8400
            - --metrics-addr=:9464
            - --history=/history
            - --drain-timeout=5m
          ports:
            - {name: http, containerPort: 8400}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe: # not /healthz, which fails throughout a drain
            tcpSocket: {port: metrics}
          lifecycle:
            preStop: # new requests still come until the Service has dropped the pod
              sleep: {seconds: 10}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: history, mountPath: /history}
      volumes:
        - name: history
          emptyDir: {sizeLimit: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: llm
spec:
  selector: {app: llm}
  ports:
    - {name: http, port: 80, targetPort: http}
