# vLLM with the plugin, and a history that outlives its pod, for Kubernetes 1.30 or
# later. `make dist` writes the wheel, and this Dockerfile puts it in vLLM's image:
#
#   FROM vllm/vllm-openai:v0.36.0
#   COPY dist/otelllm-*linux*x86_64.whl /tmp/
#   RUN python3 -m pip install /tmp/otelllm-*.whl
#
# Then, also after a crash: kubectl exec llm-0 -- otelllm explain --since 1h
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: llm
spec:
  serviceName: llm
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: llm}
  template:
    metadata:
      labels: {app: llm}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # The pause before the stop, vLLM's own stop, and the last flush.
      terminationGracePeriodSeconds: 90
      containers:
        - name: engine
          image: vllm-otelllm:local
          command: [otelllm]
          args: [run, "--metrics-addr=:9464", --, vllm, serve, Qwen/Qwen2.5-0.5B-Instruct, --port, "8000"]
          env:
            # Unlike --history, this also tells the commands of `kubectl exec` where to read.
            - {name: XDG_STATE_HOME, value: /state}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: OTEL_RESOURCE_ATTRIBUTES, value: k8s.pod.name=$(POD)}
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /health, port: http}
          lifecycle:
            preStop: # new requests still come until the Service has dropped the pod
              sleep: {seconds: 10}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shm # vLLM's workers talk through shared memory
          emptyDir: {medium: Memory}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: llm
spec:
  selector: {app: llm}
  ports:
    - {name: http, port: 80, targetPort: http}
