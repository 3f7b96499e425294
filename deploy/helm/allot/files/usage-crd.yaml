apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usages.allot.io
  annotations:
    helm.sh/resource-policy: keep  # The sums cannot be worked out again.
spec:
  group: allot.io
  scope: Cluster
  names: {kind: Usage, plural: usages, singular: usage}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: What the queues have used. Allot writes the one named allot. Deleting it starts the sums from zero.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [format]
              # The rest depends on the format, so that a later release needs no other CRD.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                format: {type: integer}
