{{- range $role, $peers := include "allot.roles" . | fromYaml }}
{{- $self := list $ $role }}
{{- $values := get $.Values $role }}
{{- $pod := include "allot.podValues" $self | fromJson }}
{{- $scaled := dig "autoscaling" "enabled" false $values }}
{{- $port := get (dict "webhook" 9443 "extender" 8888) $role }}
{{- $stores := without $peers "kubernetes" }}
{{- /* Folder under /etc/allot -> the Secret that is mounted there. */}}
{{- $secrets := dict }}
{{- range $stores }}
{{- $store := get $.Values . }}
{{- if $store.caSecret }}{{ $_ := set $secrets (printf "%s-ca" .) $store.caSecret }}{{ end }}
{{- if $store.clientSecret }}{{ $_ := set $secrets (printf "%s-client" .) $store.clientSecret }}{{ end }}
{{- end }}
{{- if $port }}{{ $_ := set $secrets "serving" ($values.tlsSecret | default (include "allot.name" $self)) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "allot.metadata" $self | nindent 2 }}
spec:
  {{- if not $scaled }}
  replicas: {{ dig "replicas" 1 $values }}
  {{- end }}
  selector:
    matchLabels: {{- include "allot.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "allot.podLabels" $self | nindent 8 }}
      annotations:
        allot.io/settings-digest: {{ include "allot.settingsOf" $self | sha256sum | quote }}
        {{- with $pod.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "allot.podSpec" $self | nindent 6 }}
      serviceAccountName: {{ include "allot.name" $self }}
      automountServiceAccountToken: {{ has "kubernetes" $peers }}
      topologySpreadConstraints:
        {{- $itself := dict "matchLabels" (include "allot.selector" $self | fromYaml) }}
        {{- range $pod.topologySpreadConstraints }}
        {{- if not (hasKey . "labelSelector") }}{{ $_ := set . "labelSelector" $itself }}{{ end }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: {{ $role }}
          image: {{ include "allot.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          {{- if eq $role "dashboard" }}
          # It has no login, so without a Service it is on loopback, where only a port-forward arrives.
          command: [allot, dashboard, --probes, --source=ledger, "--address={{ ternary "[$(POD_IP)]" "127.0.0.1" ($values.service | default false) }}:8787"]
          {{- else }}
          command: [allot, {{ $role }}]
          {{- end }}
          env:
            - {name: ALLOT_CONFIG, value: /etc/allot/settings/allot.yaml}
            - {name: ALLOT_NAMESPACE, value: {{ quote $.Release.Namespace }}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: ALLOT_HTTP_ADDRESS, value: "[$(POD_IP)]:9395"}
            {{- range $stores }}{{ include "allot.storeEnv" (list $ .) | trim | nindent 12 }}{{ end }}
            {{- if $port }}
            - {name: ALLOT_{{ upper $role }}_ADDRESS, value: "[$(POD_IP)]:{{ $port }}"}
            - {name: ALLOT_{{ upper $role }}_CERT_FILE, value: /etc/allot/serving/tls.crt}
            - {name: ALLOT_{{ upper $role }}_KEY_FILE, value: /etc/allot/serving/tls.key}
            {{- end }}
            {{- if eq $role "extender" }}
            - {name: ALLOT_EXTENDER_CLIENT_CA_FILE, value: /etc/allot/serving/ca.crt}
            {{- end }}
            {{- if $.Values.extender.enabled }}
            - {name: ALLOT_EXTENDER_SCHEDULER_NAME, value: {{ join "," $.Values.extender.schedulerNames | quote }}}
            {{- end }}
            {{- if $.Values.hamiConfig }}
            - {name: ALLOT_HAMI_CONFIG, value: /etc/allot/settings/device-config.yaml}
            {{- end }}
            {{- with $.Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 9395}
            {{- if $port }}
            - {name: {{ $role }}, containerPort: {{ $port }}}
            {{- else if eq $role "dashboard" }}
            - {name: dashboard, containerPort: 8787}
            {{- end }}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          # Loading the view of a large cluster keeps a process from answering for some seconds.
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10, failureThreshold: 9}
          {{- if $port }}
          # Callers go on reaching an ending pod until its Service has dropped it.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          resources: {{ toJson $values.resources }}
          securityContext: {{ toJson $pod.securityContext }}
          volumeMounts:
            {{- range $folder := prepend (keys $secrets | sortAlpha) "settings" }}
            - {name: {{ $folder }}, mountPath: /etc/allot/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with $pod.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: settings, configMap: {name: {{ include "allot.name" (list $ "settings") }}}}
        {{- range $folder, $secret := $secrets }}
        - {name: {{ $folder }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- with $pod.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "allot.metadata" $self | nindent 2 }}
  {{- with $pod.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- if and (eq $role "dashboard") $values.service }}
---
{{ include "allot.service" (list $ $role 80) }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "allot.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "allot.selector" $self | nindent 6 }}
{{- if $scaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "allot.metadata" $self | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "allot.name" $self }}}
  minReplicas: {{ max 1 $values.replicas }}
  maxReplicas: {{ max $values.replicas $values.autoscaling.maxReplicas }}
  metrics:
    - type: External
      external:
        metric: {name: {{ get (dict "scheduler" "allot_ready_shapes" "binder" "allot_orders_pending") $role }}}
        target: {type: AverageValue, averageValue: {{ quote $values.autoscaling.queueDepth }}}
{{- end }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {{- include "allot.clusterMetadata" (list $ "critical") | nindent 2 }}
value: 1000000000
description: Keeps workloads from displacing the scheduler that they depend on.
{{- end }}
