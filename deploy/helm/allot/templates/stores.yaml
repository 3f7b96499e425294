{{- /* Neither store needs a volume that lasts: Allot rebuilds all but the history from Kubernetes. */}}
{{- range $name, $port := dict "nats" 4222 "redis" 6379 }}
{{- $self := list $ $name }}
{{- $store := get $.Values $name }}
{{- $pod := include "allot.podValues" $self | fromJson }}
{{- $volume := dict "emptyDir" (dict) }}
{{- if regexMatch "@|password=" $store.url }}
{{- fail (printf "%s.url has a login, which would show in every pod's spec. Use %s.user and %s.passwordSecret" $name $name $name) }}
{{- end }}
{{- if and $store.url ($store.persistence).enabled }}
{{- fail "nats.persistence is for the bundled server. Remove it, or nats.url" }}
{{- end }}
{{- if not $store.url }}
{{- if or $store.user $store.caSecret $store.clientSecret (gt (int $store.streamReplicas) 1) }}
{{- fail (printf "%s has a user, TLS or streamReplicas, but the bundled server takes none. Set %s.url too" $name $name) }}
{{- end }}
{{- if not $store.passwordSecret }}
{{- $kept := (lookup "v1" "Secret" $.Release.Namespace (include "allot.name" $self)).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "allot.metadata" $self | nindent 2 }}
data:
  password: {{ $kept.password | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
{{- if eq $name "nats" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "allot.metadata" $self | nindent 2 }}
data:
  nats.conf: |
    authorization { token: $QUOTED_PASSWORD }
{{- with $store.persistence }}
{{- if .enabled }}
{{- $volume = dict "persistentVolumeClaim" (dict "claimName" (.existingClaim | default (include "allot.name" $self))) }}
{{- if not .existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "allot.metadata" $self | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .size | default "4Gi" | quote }}}}
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "allot.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate} # Two at once would each get some of the clients.
  selector:
    matchLabels: {{- include "allot.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "allot.podLabels" $self | nindent 8 }}
      annotations: {{ toJson $pod.podAnnotations }}
    spec:
      {{- include "allot.podSpec" $self | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: {{ $name }}
          image: {{ $store.image | default (include "allot.natsImage" $) | quote }}
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "allot.passwordSecret" $self | quote }}, key: password}}
          {{- if eq $name "nats" }}
            # NATS parses a variable as configuration, and would take some passwords for numbers.
            - {name: QUOTED_PASSWORD, value: "'$(PASSWORD)'"}
          command: [nats-server, --config, /etc/nats/nats.conf, --jetstream, --store_dir, /data, --port, "{{ $port }}"]
          {{- else }}
          command: [redis-server, --requirepass, $(PASSWORD), --save, "", --dir, /data, --port, "{{ $port }}"]
          {{- end }}
          ports:
            - {name: {{ $name }}, containerPort: {{ $port }}}
          readinessProbe: {tcpSocket: {port: {{ $name }}}, periodSeconds: 2}
          livenessProbe: {tcpSocket: {port: {{ $name }}}, failureThreshold: 6}
          resources: {{ toJson $store.resources }}
          securityContext: {{ toJson $pod.securityContext }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- if eq $name "nats" }}
            - {name: config, mountPath: /etc/nats, readOnly: true}
            {{- end }}
      volumes:
        - {{ merge (dict "name" "data") $volume | toJson }}
        {{- if eq $name "nats" }}
        - {name: config, configMap: {name: {{ include "allot.name" $self }}}}
        {{- end }}
---
{{ include "allot.service" (list $ $name $port) }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "allot.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "allot.selector" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ $port }}}]
      from:
        {{- range $role, $peers := include "allot.roles" $ | fromYaml }}
        {{- if has $name $peers }}
        - podSelector:
            matchLabels: {{- include "allot.selector" (list $ $role) | nindent 14 }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
