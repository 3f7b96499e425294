# Allot's own Queue. The chart and the sandbox install this file, and `kubectl apply -f` takes it too.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.allot.io
  annotations:
    helm.sh/resource-policy: keep  # Deleting the CRD would delete every Queue.
spec:
  group: allot.io
  scope: Cluster
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue, shortNames: [aq]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: GPU-Quota, type: string, jsonPath: .status.resources.gpu.quota}
        - {name: Guarantee, type: string, jsonPath: .status.resources.gpu.guarantee, priority: 1}
        - {name: Limit, type: string, jsonPath: .status.resources.gpu.limit}
        - {name: Share, type: string, jsonPath: .status.resources.gpu.share}
        - {name: Held, type: string, jsonPath: .status.resources.gpu.held}
        - {name: Borrowed, type: string, jsonPath: .status.resources.gpu.borrowed, priority: 1}
        - {name: Waiting, type: string, jsonPath: .status.resources.gpu.waiting}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].message', priority: 1}
      schema:
        openAPIV3Schema:
          description: A team's share of the cluster.
          type: object
          properties:
            spec:
              description: Whose queue it is, and what it is entitled to.
              type: object
              properties:
                parent:
                  description: The queue whose share this one has a part of. Only a queue without children takes pods.
                  type: string
                  maxLength: 253
                namespaces:
                  description: >-
                    The pods of these namespaces are in this queue, unless their label allot.io/queue names another.
                    If any is listed, no other namespace may use the queue, or one below it.
                  type: array
                  maxItems: 1000
                  x-kubernetes-list-type: set
                  items: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                weight:
                  description: Its part of what is left once all quotas are served, against its siblings. The default is 1.
                  type: number
                  minimum: 0
                  maximum: 1000000000
                priority:
                  description: Of siblings, a higher one gets the surplus first. The default is 100.
                  type: integer
                  format: int32
                reclaimable:
                  description: Whether other queues may evict its pods to take their share back. The default is true.
                  type: boolean
                closed:
                  description: A closed queue starts no more pods, nor do those below it. Running pods stay.
                  type: boolean
                preemptMinRuntime:
                  description: How long its pods run before one of higher priority may evict them. The default is the parent's.
                  <<: &duration
                    type: string
                    maxLength: 100
                    pattern: '^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$'
                reclaimMinRuntime:
                  description: How long its pods run before another queue may evict them. The default is the parent's.
                  <<: *duration
                resources:
                  description: >-
                    Its terms for gpu (the cards of every vendor, in which parts add up), cpu, memory, or a resource
                    such as nvidia.com/gpu. With models, there may be 32.
                  type: object
                  maxProperties: 32
                  x-kubernetes-validations:
                    - rule: self.all(name, name in ['gpu', 'cpu', 'memory'] || name.contains('/'))
                      message: write gpu, cpu, memory or a name like nvidia.com/gpu. A card model goes under models
                  additionalProperties: &terms
                    type: object
                    properties:
                      quota:
                        description: What it can always get. It is lent while idle, and taken back by eviction.
                        # Without a type, since Kubernetes' integer-or-string would refuse an unquoted 0.5.
                        <<: &quantity
                          x-kubernetes-preserve-unknown-fields: true
                          minimum: 0
                          maxLength: 64
                          pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$'
                      guarantee:
                        description: What is kept idle for it, and never lent.
                        <<: *quantity
                      limit:
                        description: The most that it and the queues below it may hold. Without one there is no bound.
                        <<: *quantity
                models:
                  description: Its terms for the cards whose model's name has this text in it, such as H100.
                  type: object
                  maxProperties: 32
                  additionalProperties: *terms
            status:
              description: What Allot last wrote. Its figures count the queues below it too.
              type: object
              properties:
                state:
                  description: Open, Closed (it or an ancestor) or Broken.
                  type: string
                pods:
                  description: The pods that have room.
                  type: integer
                waitingPods:
                  description: The pods that wait for room.
                  type: integer
                resources:
                  description: The figures of each resource, as quantities.
                  type: object
                  additionalProperties: &figures
                    type: object
                    properties:
                      quota: {type: string, description: "As stated, or else the sum of its models' or its children's."}
                      guarantee: {type: string, description: What is kept idle for it.}
                      limit: {type: string, description: Absent if there is none.}
                      share: {type: string, description: "Its fair part of the cluster, given what all queues want now."}
                      held: {type: string, description: What its pods have.}
                      borrowed: {type: string, description: What it holds beyond its quota.}
                      waiting: {type: string, description: What its waiting pods ask for.}
                models:
                  description: The figures of each card model.
                  type: object
                  additionalProperties: *figures
                conditions:
                  description: Valid is false if the queue is broken. Its message has the cause, or what has no effect.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
