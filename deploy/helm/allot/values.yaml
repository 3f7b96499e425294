image:
  repository: allot # Build it with deploy/Dockerfile, and push it to your registry.
  tag: "" # If empty, the chart's appVersion.
  digest: "" # Like sha256:…, in place of the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []
commonLabels: {} # On every object and every pod.

# Allot's settings file, for every role. For example: {node_policy: spread, scheduler_name: [hami-scheduler]}
settings: {}
# The text of HAMi's device-config.yaml. Give it with --set-file hamiConfig=device-config.yaml
hamiConfig: ""
# More variables for every role, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: []

watcher:
  replicas: 2 # One is active, and the others stand by.
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

scheduler:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  autoscaling: # It needs the external metric allot_ready_shapes. `replicas` becomes the minimum.
    enabled: false
    maxReplicas: 4
    queueDepth: 20 # Shapes that await a decision, for each worker.

binder:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}
  autoscaling: # It needs the external metric allot_orders_pending. `replicas` becomes the minimum.
    enabled: false
    maxReplicas: 4
    queueDepth: 48 # Orders not yet carried out, for each binder.

# Runs `allot audit` at intervals, for the metric allot_drift.
auditor:
  enabled: true
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 256Mi}
    limits: {memory: 3Gi}

webhook:
  enabled: false
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 2Gi}
  tlsSecret: "" # A Secret with tls.crt and tls.key. If empty, a certificate is generated.
  caBundle: "" # The authority of tlsSecret, as PEM, unless `annotations` have it injected.
  annotations: {} # On the MutatingWebhookConfiguration, such as cert-manager.io/inject-ca-from.
  namespaces: ["*"] # Those whose pods are sent to the webhook. * is all, and an empty list is none.
  failurePolicy: Ignore # With Fail, no pod is created there while the webhook is down, and kube-system is left out.

extender:
  enabled: false
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  schedulerNames: [default-scheduler] # The kube-scheduler profiles that call it.
  tlsSecret: "" # A Secret with tls.crt, tls.key and the clients' authority, ca.crt. If empty, generated.

# Runs `allot dashboard`, for kubectl port-forward.
dashboard:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 256Mi}
    limits: {memory: 2Gi}
  service: false # A Service on port 80 instead, for a proxy of yours. The page has no login, and names every pod.

# The pod of `helm test`, which Allot places. It may need a nodeSelector or tolerations of its own for Allot's nodes.
test: {}

nats:
  url: "" # Your own NATS, with JetStream. If empty, one is bundled.
  streamReplicas: 1 # 3 on a cluster.
  user: ""
  passwordSecret: "" # A Secret with `password`. If empty, the bundled server gets a generated one.
  caSecret: "" # A Secret with ca.crt.
  clientSecret: "" # A Secret with tls.crt and tls.key.
  image: "" # If empty: nats:2.15-alpine. But an upgrade keeps a server without persistence, and so its history.
  persistence: # Keeps the history when the bundled server's pod is replaced.
    enabled: false
    size: 4Gi
    storageClass: "" # If empty, the cluster's default.
    existingClaim: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi, ephemeral-storage: 2Gi}
    limits: {memory: 1Gi}

redis:
  url: "" # Your own Redis, Valkey or Sentinels. If empty, a Redis is bundled.
  user: ""
  passwordSecret: "" # A Secret with `password`, and `sentinel-password` if the Sentinels have one.
  caSecret: ""
  clientSecret: ""
  image: redis:8.8-alpine
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}

# Keeps tenants from writing the annotations that assign cards. Whoever may write nodes, as device plugins may, or bind
# pods, as other schedulers may, needs no entry here.
admissionPolicy:
  enabled: true
  users: [] # Who else may write them, such as system:serviceaccount:velero:velero.
  groups: []
  annotations: [] # More annotations to guard.

crds:
  install: true # Allot's Queue and Usage. They stay when the release is uninstalled.
networkPolicy:
  enabled: true # Only Allot's pods may reach the bundled NATS and Redis.
flowSchema:
  enabled: true # Allot's API calls get kube-scheduler's priority.

monitoring:
  podMonitor: false # These two need the Prometheus Operator.
  alerts: false
  dashboard: false # A ConfigMap for Grafana's sidecar.
  labels: {} # On all three, for whatever selects them.

priorityClassName: "" # If empty, the chart creates a class above every workload.

# For every pod. Each may also stand under a role, nats, redis or test, and there replaces the one here.
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532 # On OpenShift, set these three to null: it assigns them.
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# For every role. Each may also stand under a role, and there replaces the one here.
topologySpreadConstraints: # One without a labelSelector selects its role's pods.
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}
serviceAccount:
  annotations: {}
extraVolumes: []
extraVolumeMounts: []
