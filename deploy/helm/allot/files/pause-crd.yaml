apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pauses.allot.io
  annotations:
    helm.sh/resource-policy: keep  # Installing Allot again must not end a pause.
spec:
  group: allot.io
  scope: Cluster
  names: {kind: Pause, plural: pauses, singular: pause}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Paused, type: boolean, jsonPath: .spec.paused}
        - {name: Reason, type: string, jsonPath: .spec.reason}
      schema:
        openAPIV3Schema:
          description: Stops Allot's evictions or its binds. `allot pause` and `allot resume` write it.
          type: object
          x-kubernetes-validations:
            - {rule: "self.metadata.name in ['evictions', 'binds']", message: its name must be evictions or binds}
          properties:
            spec:
              type: object
              default: {}
              properties:
                paused: {type: boolean, default: true}
                reason: {type: string, maxLength: 1000, description: Waiting pods show it.}
