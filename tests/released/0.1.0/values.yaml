# Between them, the two documents set every value of the chart, each to something that can be told apart.
# First with the bundled servers and generated certificates, then with the user's own.
image: {repository: my-repository, tag: my-tag, pullPolicy: Never}
imagePullSecrets:
- {name: my-pull-secret}
settings: {sla_waiting_time: 7001s}
hamiConfig: my-hami-config
env:
- {name: MY_VARIABLE, value: my-value}
watcher:
  replicas: 7101
  resources:
    requests: {cpu: 7102m, memory: 7103Ki}
    limits: {memory: 7104Mi}
scheduler:
  replicas: 7107
  resources:
    requests: {cpu: 7108m, memory: 7109Ki}
    limits: {memory: 7110Mi}
  autoscaling: {enabled: true, maxReplicas: 8105, queueDepth: 7106}
binder:
  replicas: 7113
  resources:
    requests: {cpu: 7114m, memory: 7115Ki}
    limits: {memory: 7116Mi}
  autoscaling: {enabled: true, maxReplicas: 8111, queueDepth: 7112}
auditor:
  replicas: 7117
  resources:
    requests: {cpu: 7118m, memory: 7119Ki}
    limits: {memory: 7120Mi}
  enabled: true
webhook:
  replicas: 7121
  resources:
    requests: {cpu: 7122m, memory: 7123Ki}
    limits: {memory: 7124Mi}
  enabled: true
  annotations: {note: my-webhook-note}
  namespaces: [my-namespace]
extender:
  replicas: 7125
  resources:
    requests: {cpu: 7126m, memory: 7127Ki}
    limits: {memory: 7128Mi}
  enabled: true
  schedulerNames: [my-profile]
nats:
  image: my-nats-image
  resources:
    requests: {cpu: 7129m, memory: 7130Ki, ephemeral-storage: 7131Mi}
    limits: {memory: 7132Mi}
redis:
  image: my-redis-image
  resources:
    requests: {cpu: 7133m, memory: 7134Ki}
    limits: {memory: 7135Mi}
networkPolicy: {enabled: true}
flowSchema: {enabled: true}
monitoring:
  podMonitor: true
  alerts: true
  dashboard: true
  labels: {team: my-team}
nodeSelector: {pool: my-pool}
tolerations:
- {key: my-taint}
podAnnotations: {note: my-pod-note}
---
nats: {url: 'nats://my-nats-host', user: my-nats-user, passwordSecret: my-nats-password, caSecret: my-nats-ca, clientSecret: my-nats-client,
  streamReplicas: 5}
redis: {url: 'redis://my-redis-host', user: my-redis-user, passwordSecret: my-redis-password, caSecret: my-redis-ca,
  clientSecret: my-redis-client}
priorityClassName: my-class
webhook: {enabled: true, tlsSecret: my-webhook-tls, caBundle: my-authority}
extender: {enabled: true, tlsSecret: my-extender-tls}
