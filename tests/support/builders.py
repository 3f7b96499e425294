"""Manifests that state only what a test is about."""

from allot.sandbox.manifests import card_entry, node_manifest

CARD_MIB = 16384
_GPU_WORDS = {
    "cards": "nvidia.com/gpu",
    "mib": "nvidia.com/gpumem",
    "percent": "nvidia.com/gpumem-percentage",
    "cores": "nvidia.com/gpucores",
}


def a_container(mib=None, *, name=None, sidecar=False, limits=None, ports=None, **amounts):
    """Ask for one card if any of mib, percent or cores is given. Other words are resources, like cpu."""
    amounts = {word: amount for word, amount in {"mib": mib, **amounts}.items() if amount is not None}
    if amounts.keys() & _GPU_WORDS.keys():
        amounts.setdefault("cards", 1)
    stated = {_GPU_WORDS.get(word, word): amount for word, amount in amounts.items()} | (limits or {})
    container = {
        "name": name,
        "image": "app",
        "resources": {"limits": {k: str(v) for k, v in stated.items()}},
    }
    return container | ({"restartPolicy": "Always"} if sidecar else {}) | ({"ports": ports} if ports else {})


def a_pod(
    name,
    mib=None,
    *,
    namespace="default",
    annotations=None,
    labels=None,
    containers=None,
    init=(),
    spec=None,
    **asks,
):
    """`asks` are those of `a_container`, for a pod with one. `spec` adds fields, such as priority."""

    def named(prefix, listed):
        return [each | {"name": each["name"] or f"{prefix}{i}"} for i, each in enumerate(listed)]

    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "annotations": annotations or {},
            "labels": labels or {},
        },
        "spec": {
            "schedulerName": "allot",
            "initContainers": named("init", init),
            "containers": named("app", containers or [a_container(mib, **asks)]),
            **(spec or {}),
        },
    }


def a_running_pod(name, mib, node="n", card=0, cores=0, *, annotations=None, spec=None, **fields):
    """A pod that HAMi placed on one card."""
    assignment = {
        "hami.io/vgpu-node": node,
        "hami.io/vgpu-devices-allocated": f"GPU-{node}-{card},NVIDIA,{mib},{cores}:;",
        **(annotations or {}),
    }
    bound = {"nodeName": node, "schedulerName": "hami-scheduler", **(spec or {})}
    return a_pod(name, mib, cores=cores, annotations=assignment, spec=bound, **fields)


def a_node(name="n", cards=1, *, mib=CARD_MIB, labels=None, annotations=None, allocatable=None, spec=None):
    """`cards` is a count, or a list of the fields in which each card differs from the usual."""
    differences = [{}] * cards if isinstance(cards, int) else cards
    node = node_manifest(
        name, [card_entry(name, i, mib) | each for i, each in enumerate(differences)], allocatable
    )
    node["metadata"]["labels"] |= labels or {}
    node["metadata"]["annotations"] |= annotations or {}
    return node | {"spec": spec or {}}


def a_pause(what, reason=""):
    spec = {"paused": True, "reason": reason}
    return {
        "apiVersion": "allot.io/v1alpha1",
        "kind": "Pause",
        "metadata": {"name": what, "generation": 1},
        "spec": spec,
    }


def assignment_of(pod, key="hami.io/vgpu-devices-allocated"):
    """Return (card, MiB, cores) for each share of a pod. It shares no code with the scheduler."""
    text = pod["metadata"].get("annotations", {}).get(key, "")
    shares = (segment.split(",") for segment in text.replace(";", ":").split(":") if segment)
    return [(card, int(mib), int(cores)) for card, _, mib, cores in shares]


def merged(target, patch):
    """Apply a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result
