{{- $self := list $ "monitoring" }}
{{- $metadata := include "allot.metadata" $self | fromYaml }}
{{- $_ := mergeOverwrite $metadata.labels .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: allot, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  podMetricsEndpoints:
    # HAMi's metrics have their own namespace and pod, which must not give way to the worker's.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge $metadata (dict "labels" (dict "grafana_dashboard" "1")) | toJson }}
data:
  allot.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
