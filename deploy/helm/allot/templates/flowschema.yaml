{{- /* Without these, Allot shares the level workload-low with every other service account. */}}
{{- if .Values.flowSchema.enabled }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "allot.clusterMetadata" (list $ "leases") | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ quote .Release.Namespace }}, name: {{ include "allot.name" (list $ "watcher") }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ quote .Release.Namespace }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "allot.clusterMetadata" (list $ "scheduling") | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range list "watcher" "binder" }}
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ quote $.Release.Namespace }}, name: {{ include "allot.name" (list $ .) }}}
        {{- end }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
