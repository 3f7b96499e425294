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

    def requests(role: Role, container: Json) -> Amounts:
        resources = container.get("resources") or {}
        # The API server copies limits into missing requests; a manifest read from a file has not met it.
        asked = _thousandths(resources.get("limits")) | _thousandths(resources.get("requests"))
        running = statuses.get(container["name"], {})
        if role is Role.INIT or running.get("resources") is None:
            return asked
        granted = _thousandths(running["resources"].get("requests"))
        return largest({} if infeasible else asked, granted, _thousandths(running.get("allocatedResources")))

    amounts = peak((role, requests(role, container)) for role, container in containers_of(spec))
    for name, amount in _thousandths((spec.get("resources") or {}).get("requests")).items():
        if name in ("cpu", "memory") or name.startswith("hugepages-"):
            amounts[name] = amount
    return {
        # One above the largest allocatable, so that an absurd request never comes to fit.
        name: min(accounted(name, amount), LARGEST_AMOUNT + 1)
        for name, amount in total(amounts, _thousandths(spec.get("overhead"))).items()
        if amount > 0
    }


def resource_list(quantities: Json | None) -> Amounts:
    return {
        name: min(accounted(name, amount), LARGEST_AMOUNT)
        for name, amount in _thousandths(quantities).items()
    }


def _thousandths(quantities: Json | None) -> Amounts:
    return {name: milli(value) for name, value in quantities.items()} if quantities else {}
