"""Kubernetes' own fields, annotations and kinds."""

from schemas import keys
from schemas.compatibility.common import (
    GROUP,
    KIND,
    NODE,
    POD,
)
from schemas.compatibility.entry import honoured, refused, reported

KUBERNETES = (
    honoured("spec.schedulerName spec.nodeName spec.schedulingGates", POD, "Whether Allot places it."),
    honoured(
        "spec.activeDeadlineSeconds spec.terminationGracePeriodSeconds",
        POD,
        "When it is gone, for backfill. The deadline of its Job counts too.",
    ),
    honoured(
        "spec.containers.resources spec.initContainers.resources spec.resources spec.overhead "
        "spec.containers.ports.hostPort",
        POD,
        "What it takes of a node.",
    ),
    honoured(
        "status.resources status.allocatedResources status.containerStatuses status.initContainerStatuses",
        POD,
        "What it takes while it is resized. Nobody is evicted to make room for a resize.",
    ),
    honoured(
        "spec.hostNetwork spec.hostUsers spec.containers.restartPolicyRules "
        "spec.containers.volumeMounts.bindMountOptions",
        POD,
        "Which features its node must declare.",
    ),
    honoured(
        "status.phase status.conditions status.startTime kubernetes.io/config.mirror",
        POD,
        "Whether it takes room, and whether it can be a victim.",
    ),
    honoured(
        "status.nominatedNodeName",
        POD,
        "Allot sets it while the pod waits for victims or volumes, and clears any other nomination.",
    ),
    honoured(
        "spec.nodeSelector spec.affinity spec.tolerations spec.topologySpreadConstraints spec.volumes "
        "spec.runtimeClassName",
        POD,
        "Where it may run, and would like to.",
    ),
    honoured(
        "spec.priority spec.priorityClassName spec.preemptionPolicy", POD, "Its rank, and whom it evicts."
    ),
    honoured(
        "spec.unschedulable spec.taints status.allocatable status.declaredFeatures",
        NODE,
        "Which pods it takes.",
    ),
    honoured("spec.podPreemptionPolicy", NODE, "Allot evicts for a resize on no node."),
    honoured(
        "topology.kubernetes.io/zone topology.kubernetes.io/region "
        "failure-domain.beta.kubernetes.io/zone failure-domain.beta.kubernetes.io/region",
        NODE,
        "Which volumes with these labels it can mount.",
    ),
    honoured("PodDisruptionBudget", KIND, "As the Eviction API reads it."),
    honoured("RuntimeClass LimitRange", KIND, "Through what the API server adds to the pod."),
    honoured(
        "PriorityClass PersistentVolumeClaim PersistentVolume StorageClass CSIDriver "
        "CSINode CSIStorageCapacity VolumeAttachment",
        KIND,
        "As kube-scheduler reads them. docs/reference/kubernetes.md has each feature.",
    ),
    honoured(
        "spec.resourceClaims status.resourceClaimStatuses status.extendedResourceClaimStatus",
        POD,
        "Its DRA devices. Consolidation never moves such a pod, and the extender leaves claims to "
        "kube-scheduler.",
    ),
    honoured(
        "ResourceClaim ResourceSlice DeviceClass DeviceTaintRule",
        KIND,
        "In `resource.k8s.io/v1`. docs/reference/dra.md has each feature.",
    ),
    honoured("ResourceClaimTemplate", KIND, "Through the claims that kube-controller-manager makes from it."),
    honoured("spec.schedulingGroup", POD, "Its PodGroup of `scheduling.k8s.io`."),
    honoured("spec.schedulingPolicy", GROUP, "The gang's minimum. Under `basic` it is one."),
    honoured(
        "spec.priorityClassName spec.priority spec.preemptionPolicy",
        GROUP,
        "The priority of all its pods, and whether they evict. Allot reads both from the class.",
    ),
    honoured(
        "spec.disruptionMode",
        GROUP,
        "With `all`, no member is evicted alone. Otherwise only those above the minimum are.",
    ),
    honoured("Workload", KIND, "Through the PodGroups that controllers make from its templates."),
    honoured("spec.schedulingConstraints.topology", GROUP, "The node label whose value its pods share."),
    refused(
        "spec.parentCompositePodGroupName",
        GROUP,
        "Allot does not read CompositePodGroups. Put the pods in one PodGroup.",
    ),
    refused(
        "spec.resourceClaims",
        GROUP,
        "Name the claims in the pods instead.",
        noun="DRA resourceClaims",
    ),
    refused(
        "spec.workloadRef",
        POD,
        f"Only Kubernetes 1.35 has it. Replace it with {keys.GANG} and {keys.GANG_MINIMUM}.",
    ),
    reported(
        "spec.evictionResponders",
        POD,
        f"Allot evicts through the Eviction API, which asks no responder. Set {keys.PREEMPTIBLE} to false.",
    ),
    reported(
        "CompositePodGroup",
        KIND,
        "Allot does not read it. A pod that refers to one is refused.",
    ),
)
