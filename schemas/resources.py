"""What a pod takes of a node, by Kubernetes' own arithmetic."""

from collections.abc import Iterable, Mapping
from enum import StrEnum, auto

from schemas.fact import Json
from schemas.quantity import LARGEST_AMOUNT, accounted, milli

Amounts = dict[str, int]


class Role(StrEnum):
    INIT = auto()
    SIDECAR = auto()
    APP = auto()


def containers_of(spec: Json) -> list[tuple[Role, Json]]:
    """List a pod's containers in the order in which the kubelet admits them."""
    return [
        (Role.SIDECAR if container.get("restartPolicy") == "Always" else Role.INIT, container)
        for container in spec.get("initContainers") or ()
    ] + [(Role.APP, container) for container in spec.get("containers") or ()]


def total(*parts: Mapping[str, int]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def largest(*parts: Mapping[str, int]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = max(result.get(name, 0), amount)
    return result


def lowest(*parts: Mapping[str, int]) -> Amounts:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: min(part.get(name, 0) for part in parts) for name in names}


def peak(containers: Iterable[tuple[Role, Mapping[str, int]]]) -> Amounts:
    """Return the most of each name that the containers use at one time."""
    lasting: Amounts = {}
    highest: Amounts = {}
    for role, amounts in containers:
        if role is Role.INIT:
            highest = largest(highest, total(lasting, amounts))
        else:
            lasting = total(lasting, amounts)
    return largest(lasting, highest) if highest else lasting


def pod_requests(spec: Json, status: Json) -> Amounts:
    statuses = {
        entry["name"]: entry
        for field in ("initContainerStatuses", "containerStatuses")
        for entry in status.get(field) or ()
    }
    infeasible = any(
        condition["type"] == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )

    def requests(container: Json) -> Amounts:
        resources = container.get("resources") or {}
        # The API server copies limits into missing requests; a manifest read from a file has not met it.
        asked = _thousandths(resources.get("limits")) | _thousandths(resources.get("requests"))
        return _while_resized(asked, statuses.get(container["name"], {}), infeasible=infeasible)

    amounts = peak((role, requests(container)) for role, container in containers_of(spec))
    if of_pod := _thousandths((spec.get("resources") or {}).get("requests")):
        stated = _while_resized(of_pod, status, infeasible=infeasible)
        amounts |= {name: amount for name, amount in stated.items() if _may_be_pod_level(name)}
    return {
        # One above the largest allocatable, so that an absurd request never comes to fit.
        name: min(accounted(name, amount), LARGEST_AMOUNT + 1)
        for name, amount in total(amounts, _thousandths(spec.get("overhead"))).items()
        if amount > 0
    }


def _while_resized(asked: Amounts, status: Json, *, infeasible: bool) -> Amounts:
    """Given a container's or a pod's own status, return the most that it has or may yet get."""
    if status.get("resources") is None:
        return asked
    granted = _thousandths(status["resources"].get("requests"))
    return largest({} if infeasible else asked, granted, _thousandths(status.get("allocatedResources")))


def _may_be_pod_level(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")


def resource_list(quantities: Json | None) -> Amounts:
    return {
        name: min(accounted(name, amount), LARGEST_AMOUNT)
        for name, amount in _thousandths(quantities).items()
    }


def _thousandths(quantities: Json | None) -> Amounts:
    return {name: milli(value) for name, value in quantities.items()} if quantities else {}
