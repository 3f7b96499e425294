"""The features that a kubelet declares in its node's status, and that a pod's spec can call for."""

from schemas.fact import Json
from schemas.resources import containers_of

_RESTART_ALL = "RestartAllContainersOnContainerExits"
_HOST_NETWORK_IN_USER_NAMESPACE = "UserNamespacesHostNetworkSupport"
_BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"
_NEEDED_BY_PODS = frozenset({_RESTART_ALL, _HOST_NETWORK_IN_USER_NAMESPACE, _BIND_MOUNT_OPTIONS})


def declared_features(status: Json) -> tuple[str, ...]:
    return tuple(sorted(_NEEDED_BY_PODS.intersection(status.get("declaredFeatures") or ())))


def needed_features(spec: Json) -> tuple[str, ...]:
    needed = set()
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        needed.add(_HOST_NETWORK_IN_USER_NAMESPACE)
    for _, container in containers_of(spec):
        for rule in container.get("restartPolicyRules") or ():
            if rule.get("action") == "RestartAllContainers":
                needed.add(_RESTART_ALL)
        for mount in container.get("volumeMounts") or ():
            if mount.get("bindMountOptions"):
                needed.add(_BIND_MOUNT_OPTIONS)
    return tuple(sorted(needed))
