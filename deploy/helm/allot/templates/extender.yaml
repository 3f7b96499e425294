{{- if .Values.extender.enabled }}
{{- $self := list $ "extender" }}
{{- if not .Values.extender.tlsSecret }}
apiVersion: v1
kind: Secret
metadata: {{- include "allot.metadata" $self | nindent 2 }}
type: kubernetes.io/tls
data: {{ include "allot.certificates" $self }}
{{- end }}
---
{{ include "allot.service" (list $ "extender" 443) }}
{{- end }}
