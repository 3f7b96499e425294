{{- range $name, $_ := .Values.settings }}
{{- if regexMatch "(?i)password$" $name }}
{{- fail (printf "settings.%s would be stored in a ConfigMap. Put it in a Secret, and name that in passwordSecret" $name) }}
{{- else if regexMatch "(?i)^(nats|redis)|address$|^namespace$" $name }}
{{- fail (printf "settings.%s is set by the chart. Remove it, and see the values under nats and redis" $name) }}
{{- else if regexMatch "(?i)(file|config)$" $name }}
{{- fail (printf "settings.%s names a file, which the pods lack. Remove it, and see the values hamiConfig and tlsSecret" $name) }}
{{- else if and $.Values.extender.enabled (regexMatch "(?i)^extender.?scheduler" $name) }}
{{- fail (printf "settings.%s is set by the chart. Use extender.schedulerNames" $name) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "allot.metadata" (list $ "settings") | nindent 2 }}
data:
  allot.yaml: {{ toYaml .Values.settings | toJson }}
  {{- with .Values.hamiConfig }}
  device-config.yaml: {{ toJson . }}
  {{- end }}
