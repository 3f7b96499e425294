# What each role may do in Kubernetes. Workers, the webhook and the extender get no token at all.

# The kinds that Allot follows, by API group.
followed:
  "": [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, resourcequotas]
  allot.io: [pauses, queues, usages]
  apiextensions.k8s.io: [customresourcedefinitions]  # Only whether each dialect's Queue CRD is there.
  apps: [daemonsets, deployments, replicasets, statefulsets]
  batch: [jobs]
  jobset.x-k8s.io: [jobsets]
  kai.scheduler: [topologies]
  kubeflow.org: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  leaderworkerset.x-k8s.io: [leaderworkersets]
  policy: [poddisruptionbudgets]
  ray.io: [rayclusters]
  resource.k8s.io: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
  scheduling.k8s.io: [podgroups, priorityclasses]
  scheduling.run.ai: [podgroups, queues]
  scheduling.volcano.sh: [podgroups, queues]
  scheduling.x-k8s.io: [podgroups]
  storage.k8s.io: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  topology.volcano.sh: [hypernodes]

roles:
  watcher:
    ClusterRole:
      - onFollowedKinds: [list, watch]
    Role:
      # Kubernetes cannot limit `create` by name.
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        resourceNames: [allot-epoch, allot-watcher]
        verbs: [get, update]
  auditor:
    ClusterRole:
      - onFollowedKinds: [list]
  binder:
    ClusterRole:
      # Node locks, marks on pods, and the volumes chosen for claims.
      - {apiGroups: [""], resources: [nodes, persistentvolumeclaims, persistentvolumes, pods], verbs: [get, patch]}
      # Volcano's vGPU plugin would give the cards of a rejected pod to the next one.
      - forVolcanosPlugin: {apiGroups: [""], resources: [pods], verbs: [list]}
      - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
      - {apiGroups: [""], resources: [pods/status, resourcequotas/status], verbs: [patch]}
      - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
      - {apiGroups: [allot.io], resources: [pauses], verbs: [list]}
      - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get]}
      # Claims get their devices. Allot creates and deletes only those that stand for extended resources.
      - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete, get, patch]}
      - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
      # From Kubernetes 1.36, writing an allocation needs this too.
      - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [patch, update]}
      # What the queues have used.
      - {apiGroups: [allot.io], resources: [usages], verbs: [create]}
      - {apiGroups: [allot.io], resources: [usages], resourceNames: [allot], verbs: [get, update]}
      # A gang's group or owner is read before its first Binding, and a group is told its state.
      - apiGroups: [scheduling.k8s.io, scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io]
        resources: [podgroups]
        verbs: [get, patch]
      - apiGroups: [scheduling.k8s.io, scheduling.run.ai, scheduling.x-k8s.io]
        resources: [podgroups/status]
        verbs: [patch]
      # Volcano's Jobs need the queues root and default, which its scheduler would create.
      - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create]}
      # A Queue gets its status, and what is wrong with it in an annotation.
      - apiGroups: [allot.io, scheduling.run.ai, scheduling.volcano.sh]
        resources: [queues, queues/status]
        verbs: [get, patch]
      - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [get]}
      - {apiGroups: [batch], resources: [jobs], verbs: [get]}
      - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
      - apiGroups: [kubeflow.org]
        resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
        verbs: [get]
      - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
      - {apiGroups: [ray.io], resources: [rayclusters], verbs: [get]}
    Role:
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        resourceNames: [allot-epoch]
        verbs: [get, list, watch]
