# What this release's chart makes of the bundled stores: helm template old --namespace installed
apiVersion: apps/v1
kind: Deployment
metadata:
  name: old-allot-nats
  namespace: installed
  labels: {app.kubernetes.io/name: allot, app.kubernetes.io/instance: old, app.kubernetes.io/component: nats, app.kubernetes.io/version: 0.1.0,
    app.kubernetes.io/managed-by: Helm}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: allot, app.kubernetes.io/instance: old, app.kubernetes.io/component: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: allot, app.kubernetes.io/instance: old, app.kubernetes.io/component: nats,
        hami.io/webhook: ignore}
      annotations: {}
    spec:
      schedulerName: default-scheduler
      priorityClassName: old-allot-critical
      enableServiceLinks: false
      nodeSelector: {}
      tolerations: []
      imagePullSecrets: []
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      containers:
      - name: nats
        image: nats:2.9.25-alpine
        env:
        - name: PASSWORD
          valueFrom:
            secretKeyRef: {name: old-allot-nats, key: password}
        - {name: QUOTED_PASSWORD, value: '''$(PASSWORD)'''}
        command: [nats-server, --config, /etc/nats/nats.conf, --jetstream, --store_dir, /data, --port, '4222']
        ports:
        - {name: nats, containerPort: 4222}
        readinessProbe:
          tcpSocket: {port: nats}
          periodSeconds: 2
        livenessProbe:
          tcpSocket: {port: nats}
          failureThreshold: 6
        resources:
          limits: {memory: 1Gi}
          requests: {cpu: 100m, ephemeral-storage: 2Gi, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: config, mountPath: /etc/nats, readOnly: true}
      volumes:
      - name: data
        emptyDir: {}
      - name: config
        configMap: {name: old-allot-nats}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: old-allot-redis
  namespace: installed
  labels: {app.kubernetes.io/name: allot, app.kubernetes.io/instance: old, app.kubernetes.io/component: redis, app.kubernetes.io/version: 0.1.0,
    app.kubernetes.io/managed-by: Helm}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: allot, app.kubernetes.io/instance: old, app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: allot, app.kubernetes.io/instance: old, app.kubernetes.io/component: redis,
        hami.io/webhook: ignore}
      annotations: {}
    spec:
      schedulerName: default-scheduler
      priorityClassName: old-allot-critical
      enableServiceLinks: false
      nodeSelector: {}
      tolerations: []
      imagePullSecrets: []
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      containers:
      - name: redis
        image: redis:8.8-alpine
        env:
        - name: PASSWORD
          valueFrom:
            secretKeyRef: {name: old-allot-redis, key: password}
        command: [redis-server, --requirepass, $(PASSWORD), --save, '', --dir, /data, --port, '6379']
        ports:
        - {name: redis, containerPort: 6379}
        readinessProbe:
          tcpSocket: {port: redis}
          periodSeconds: 2
        livenessProbe:
          tcpSocket: {port: redis}
          failureThreshold: 6
        resources:
          limits: {memory: 2Gi}
          requests: {cpu: 100m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: data, mountPath: /data}
      volumes:
      - name: data
        emptyDir: {}
