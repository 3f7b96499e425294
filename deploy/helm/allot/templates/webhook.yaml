{{- if .Values.webhook.enabled }}
{{- $self := list $ "webhook" }}
{{- $values := .Values.webhook }}
{{- $failurePolicy := $values.failurePolicy | default "Ignore" }}
{{- $authority := b64enc $values.caBundle }}
{{- if not $values.tlsSecret }}
{{- $data := include "allot.certificates" $self | fromJson }}
{{- $authority = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata: {{- include "allot.metadata" $self | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- else if not (or $values.caBundle $values.annotations) }}
{{- fail "webhook.tlsSecret needs its authority. Set webhook.caBundle, or webhook.annotations that have it injected" }}
{{- end }}
---
{{ include "allot.service" (list $ "webhook" 443) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "allot.clusterMetadata" $self | nindent 2 }}
  annotations: {{ toJson $values.annotations }}
webhooks:
  - name: pods.allot.io
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: {{ include "allot.name" $self }}, path: /webhook}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $failurePolicy }}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    objectSelector:
      matchExpressions:
        - {key: hami.io/webhook, operator: NotIn, values: [ignore]}
    namespaceSelector:
      matchExpressions:
        - {key: hami.io/webhook, operator: NotIn, values: [ignore]}
        {{- if eq $failurePolicy "Fail" }}
        # Allot needs the cluster's network and DNS, so their pods must not need Allot.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
        {{- end }}
        {{- if not $values.namespaces }}
        # Matches no namespace. Kubernetes refuses `In` without values.
        - {key: kubernetes.io/metadata.name, operator: DoesNotExist}
        {{- else if not (has "*" $values.namespaces) }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $values.namespaces }}}
        {{- end }}
{{- end }}
