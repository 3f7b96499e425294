{{- /* Not in crds/, which Helm installs only once and never upgrades. */}}
{{- if dig "install" true (.Values.crds | default dict) }}
{{- range $path, $_ := .Files.Glob "files/*-crd.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $present }}
{{- $isOwn := and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- /* Helm would refuse the whole release over a CRD that was applied by hand, or that another release left. */}}
{{- if or (not $present) $isOwn }}
{{- $_ := set $crd.metadata "labels" (include "allot.labels" (list $ "queues") | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
