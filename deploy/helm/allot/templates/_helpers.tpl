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
{{- $root := first . }}
{{- $release := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- merge (include "allot.selector" . | fromYaml) $release ($root.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "allot.image" -}}
{{- $image := .Values.image }}
{{- if $image.digest }}
{{- printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
{{- printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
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
{{- if (.Values.dashboard).enabled }}
dashboard: [redis]
{{- end }}
{{- end }}

{{/*
Gives the values that shape a component's pods, as JSON: its own, or else the common ones.
The defaults here are for an upgrade with --reuse-values, which has none of the values that came after 0.1.0.
*/}}
{{- define "allot.podValues" -}}
{{- $common := (first .).Values }}
{{- $own := get $common (last .) | default dict }}
{{- $values := include "allot.podDefaults" . | fromYaml }}
{{- range $key := keys $values }}
{{- if hasKey $own $key }}
{{- $_ := set $values $key (get $own $key) }}
{{- else if hasKey $common $key }}
{{- $_ := set $values $key (get $common $key) }}
{{- end }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{- define "allot.podDefaults" -}}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}]
podLabels: {}
podAnnotations: {}
podSecurityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
serviceAccount: {annotations: {}}
extraVolumes: []
extraVolumeMounts: []
{{- end }}

{{/* Without the version, which would restart the stores at each upgrade and so lose the history. */}}
{{- define "allot.podLabels" -}}
{{- $given := (include "allot.podValues" . | fromJson).podLabels }}
{{- $common := (first .).Values.commonLabels | default dict }}
{{- merge (include "allot.selector" . | fromYaml) (dict "hami.io/webhook" "ignore") $given $common | toYaml }}
{{- end }}

{{- define "allot.commonPodSpec" -}}
{{- $pod := include "allot.podValues" . | fromJson -}}
enableServiceLinks: false
nodeSelector: {{ toJson $pod.nodeSelector }}
tolerations: {{ toJson $pod.tolerations }}
{{- with $pod.affinity }}
affinity: {{ toJson . }}
{{- end }}
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
securityContext: {{ toJson $pod.podSecurityContext }}
{{- end }}

{{- define "allot.podSpec" -}}
schedulerName: default-scheduler
priorityClassName: {{ (first .).Values.priorityClassName | default (include "allot.name" (list (first .) "critical")) }}
{{ include "allot.commonPodSpec" . }}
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

{{- define "allot.newNatsImage" }}nats:2.15-alpine{{ end }}

{{- /* Another image replaces the pod. Without a volume that loses the history, so the one that runs is kept. */}}
{{- define "allot.natsImage" }}
{{- $image := include "allot.newNatsImage" . }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "allot.name" (list . "nats")) }}
{{- if and $running (not (.Values.nats.persistence).enabled) }}
{{- $image = (first $running.spec.template.spec.containers).image }}
{{- end }}
{{- $image }}
{{- end }}

{{/*
Gives the settings whose change restarts a role. A new watcher lists the whole cluster before it sees a new pod,
so it is not restarted for those that only workers read.
*/}}
{{- define "allot.settingsOf" -}}
{{- $root := first . }}
{{- $forWorkers := "^(node|card|topology|bind|plugin|preempt|consolidation|moves|volume|linger|sla|backfill|partial|volcano|past|usage)" }}
{{- range $name, $value := $root.Values.settings }}
{{- if not (and (eq (last $) "watcher") (regexMatch $forWorkers (lower $name))) }}{{ toJson (list $name $value) }}{{ end }}
{{- end }}
{{- $root.Values.hamiConfig }}
{{- end }}
