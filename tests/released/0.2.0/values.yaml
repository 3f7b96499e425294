# The values that 0.2.0 added, each set to something that can be told apart.
image: {digest: 'sha256:7201720172017201720172017201720172017201720172017201720172017201'}
commonLabels: {owner: my-common-label}
webhook: {enabled: true, failurePolicy: Fail}
dashboard:
  enabled: true
  replicas: 7202
  resources:
    requests: {cpu: 7203m, memory: 7204Ki}
    limits: {memory: 7205Mi}
  service: true
test:
  nodeSelector: {pool: my-test-pool}
nats:
  persistence: {enabled: true, size: 7206Mi, storageClass: my-storage-class}
admissionPolicy: {enabled: true, users: [my-user], groups: [my-group], annotations: [example.com/my-guarded]}
crds: {install: true}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions: [{key: my-affinity, operator: Exists}]
podLabels: {note: my-pod-label}
podSecurityContext: {runAsUser: 7207}
securityContext: {runAsGroup: 7208}
topologySpreadConstraints:
- {maxSkew: 7209, topologyKey: my-topology, whenUnsatisfiable: DoNotSchedule}
serviceAccount:
  annotations: {note: my-account-note}
extraVolumes:
- {name: my-volume, secret: {secretName: my-secret}}
extraVolumeMounts:
- {name: my-volume, mountPath: /my-mount}
