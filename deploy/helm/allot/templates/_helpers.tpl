{{/* Most templates take a list: the root context, then a component such as "watcher" or "nats". */}}

{{- define "allot.prefix" -}}
{{ ternary .Release.Name (printf "%s-allot" .Release.Name) (contains "allot" .Release.Name) | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "allot.name" -}}
{{ include "allot.prefix" (first .) }}-{{ last . }}
{{- end }}

{{- define "allot.selector" -}}
app.kubernetes.io/name: allot
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "allot.labels" -}}
{{ include "allot.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "allot.metadata" -}}
name: {{ include "allot.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "allot.labels" . | nindent 2 }}
{{- end }}

{{- define "allot.clusterMetadata" -}}
name: {{ include "allot.name" . }}
labels: {{- include "allot.labels" . | nindent 2 }}
{{- end }}

{{/* What each role that is switched on talks to. Credentials, tokens and network policies follow from it. */}}
{{- define "allot.roles" -}}
watcher: [kubernetes, nats]
scheduler: [nats, redis]
binder: [kubernetes, nats]
{{- if .Values.auditor.enabled }}
auditor: [kubernetes, redis]
{{- end }}
{{- if .Values.webhook.enabled }}
webhook: [redis]
{{- end }}
{{- if .Values.extender.enabled }}
extender: [nats, redis]
{{- end }}
{{- end }}

{{/* Without the version, which would restart the stores at each upgrade and so lose the history. */}}
{{- define "allot.podLabels" -}}
{{ include "allot.selector" . }}
hami.io/webhook: ignore
{{- end }}

{{- define "allot.podSpec" -}}
{{- $values := (first .).Values -}}
schedulerName: default-scheduler
priorityClassName: {{ $values.priorityClassName | default (include "allot.name" (list (first .) "critical")) }}
enableServiceLinks: false
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "allot.containerSecurity" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* The Secret with a store's password. Empty if the store is the user's own and has none. */}}
{{- define "allot.passwordSecret" -}}
{{- $store := get (first .).Values (last .) -}}
{{ $store.passwordSecret | default (ternary (include "allot.name" .) "" (empty $store.url)) }}
{{- end }}

{{- define "allot.storeEnv" -}}
{{- $name := last . }}
{{- $store := get (first .).Values $name }}
{{- $prefix := printf "ALLOT_%s" (upper $name) }}
{{- $bundled := printf "%s://%s:%d" $name (include "allot.name" .) (get (dict "nats" 4222 "redis" 6379) $name) }}
- {name: {{ $prefix }}_URL, value: {{ $store.url | default $bundled | quote }}}
{{- if and $store.url $store.user }}
- {name: {{ $prefix }}_USER, value: {{ quote $store.user }}}
{{- end }}
{{- with include "allot.passwordSecret" . }}
- name: {{ $prefix }}_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
{{- if contains "+sentinel:" $store.url }}
- name: ALLOT_REDIS_SENTINEL_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: sentinel-password, optional: true}}
{{- end }}
{{- end }}
{{- if $store.caSecret }}
- {name: {{ $prefix }}_CA_FILE, value: /etc/allot/{{ $name }}-ca/ca.crt}
{{- end }}
{{- if $store.clientSecret }}
- {name: {{ $prefix }}_CERT_FILE, value: /etc/allot/{{ $name }}-client/tls.crt}
- {name: {{ $prefix }}_KEY_FILE, value: /etc/allot/{{ $name }}-client/tls.key}
{{- end }}
{{- if eq $name "nats" }}
- {name: ALLOT_NATS_REPLICAS, value: {{ quote $store.streamReplicas }}}
{{- end }}
{{- end }}

{{- define "allot.service" -}}
{{- $owner := initial . -}}
apiVersion: v1
kind: Service
metadata: {{- include "allot.metadata" $owner | nindent 2 }}
spec:
  selector: {{- include "allot.selector" $owner | nindent 4 }}
  ports:
    - {port: {{ last . }}, targetPort: {{ last $owner }}}
{{- end }}

{{/*
Gives a front's Secret data as JSON: ca.crt, tls.crt and tls.key, and for a client client.crt and client.key.
An upgrade keeps them. The authority's key is thrown away.
*/}}
{{- define "allot.certificates" -}}
{{- $name := include "allot.name" . }}
{{- $namespace := (first .).Release.Namespace }}
{{- with (lookup "v1" "Secret" $namespace $name).data }}
{{- toJson . }}
{{- else }}
{{- $host := printf "%s.%s.svc" $name $namespace }}
{{- $authority := genCA (printf "%s-ca" $name) 3650 }}
{{- $server := genSignedCert $name nil (list $host) 3650 $authority }}
{{- $data := dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $server.Cert) "tls.key" (b64enc $server.Key) }}
{{- if eq (last .) "extender" }}
{{- $client := genSignedCert "kube-scheduler" nil nil 3650 $authority }}
{{- $data = merge $data (dict "client.crt" (b64enc $client.Cert) "client.key" (b64enc $client.Key)) }}
{{- end }}
{{- toJson $data }}
{{- end }}
{{- end }}
