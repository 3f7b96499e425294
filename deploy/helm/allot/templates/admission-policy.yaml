{{- /* An upgrade with --reuse-values from 0.1.0 has none of these values. */}}
{{- $values := .Values.admissionPolicy | default dict }}
{{- if dig "enabled" true $values }}
{{- $self := list $ "assignments" }}
{{- $guarded := .Files.Get "files/assignments.yaml" | fromYaml }}
{{- $names := concat $guarded.names (dig "annotations" list $values) }}
{{- range (.Values.settings).vendors }}
{{- $names = concat $names (compact (list .allocated_key .to_allocate_key)) }}
{{- end }}
{{- $binder := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "allot.name" (list $ "binder")) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "allot.clusterMetadata" $self | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Not pods/status or pods/binding: whoever may write those is trusted with assignments.
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: not-a-listed-user
      expression: |-
        !(request.userInfo.username in {{ prepend (dig "users" list $values) $binder | toJson }})
    {{- with dig "groups" list $values }}
    - name: not-in-a-listed-group
      expression: |-
        !has(request.userInfo.groups) || !request.userInfo.groups.exists(group, group in {{ toJson . }})
    {{- end }}
  variables:
    - name: before
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: after
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
    - name: changed
      expression: |-
        variables.after.filter(key, !(key in variables.before) || variables.before[key] != variables.after[key]) +
        variables.before.filter(key, !(key in variables.after))
    - name: guarded
      expression: |-
        variables.changed.filter(key, key in {{ toJson $names }} || key.matches({{ toJson $guarded.pattern }}))
    # A device plugin registers its cards on its node, so it is trusted with the cards already.
    # These are apart because one expression may ask the authorizer only twice.
    - name: writesNodes
      expression: |-
        ["patch", "update"].exists(verb, authorizer.group("").resource("nodes").check(verb).allowed())
    - name: writesNodeStatus
      expression: |-
        authorizer.group("").resource("nodes").subresource("status").check("patch").allowed()
    # Not at creation: the DaemonSet controller may bind, and copies its pods from a tenant's template.
    - name: schedules
      expression: |-
        request.operation == "UPDATE" &&
        authorizer.group("").resource("pods").subresource("binding").check("create").allowed()
  validations:
    - expression: |-
        size(variables.guarded) == 0 || variables.writesNodes || variables.schedules || variables.writesNodeStatus
      reason: Forbidden
      messageExpression: |-
        "only a scheduler or a device plugin may set, change or remove the annotation " + variables.guarded[0] +
        ". Leave it out of a new pod, and as it is on an existing one. To trust this account, add " +
        request.userInfo.username + " to admissionPolicy.users in Allot's chart"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "allot.clusterMetadata" $self | nindent 2 }}
spec:
  policyName: {{ include "allot.name" $self }}
  validationActions: [Deny]
{{- end }}
