{{- /* For `helm test`. It runs only if the watcher, NATS, a worker, Redis and a binder all work. */}}
{{- $self := list $ "test" }}
{{- $pod := include "allot.podValues" $self | fromJson }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "allot.name" $self }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "allot.podLabels" $self | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") $pod.podAnnotations | toJson }}
spec:
  schedulerName: allot
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "allot.commonPodSpec" $self | nindent 2 }}
  containers:
    - name: test
      image: {{ include "allot.image" $ }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [allot, --version]
      resources: {requests: {cpu: 10m, memory: 128Mi}, limits: {memory: 128Mi}}
      securityContext: {{ toJson $pod.securityContext }}
