{{- $rights := .Files.Get "files/rights.yaml" | fromYaml }}
{{- $drivesVolcano := false }}
{{- range .Values.settings.vendors }}
{{- $drivesVolcano = or $drivesVolcano (eq (toString .rewrite_requests) "false") }}
{{- end }}
{{- range $role, $peers := include "allot.roles" . | fromYaml }}
{{- $self := list $ $role }}
{{- range $kind, $rules := get $rights.roles $role | default dict }}
{{- $metadata := include (ternary "allot.metadata" "allot.clusterMetadata" (eq $kind "Role")) $self }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  {{- if .onFollowedKinds }}
  {{- $verbs := .onFollowedKinds }}
  {{- range $group, $resources := $rights.followed }}
  - {{ dict "apiGroups" (list $group) "resources" $resources "verbs" $verbs | toJson }}
  {{- end }}
  {{- else if .forVolcanosPlugin }}
  {{- if $drivesVolcano }}
  - {{ toJson .forVolcanosPlugin }}
  {{- end }}
  {{- else }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ include "allot.name" $self }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote $.Release.Namespace }}, name: {{ include "allot.name" $self }}}
{{- end }}
{{- end }}
