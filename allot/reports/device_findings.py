"""What `doctor` says of DRA: pools, classes and claims that cannot work, and devices with two masters."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress

from allot.reports.remark import Remark
from scheduler.core.fit.dra.matching import Selection
from scheduler.core.fit.filters import in_pool
from scheduler.core.view.claim_request import all_claims, named_claims
from scheduler.core.view.node import NodeState
from scheduler.core.view.pools import Pool, PoolDevice
from scheduler.core.view.view import View
from schemas.dra.claims import Choice, ResourceClaim
from schemas.dra.devices import TAINT_RULES
from schemas.errors import InputError
from schemas.policy import Policy
from schemas.vendors.dra import NVIDIAS_DRIVERS
from schemas.vendors.nvidia import NVIDIA

_CONTESTED = (
    "Another scheduler gave these pods devices that Allot's pods ask for too. Two schedulers can allocate "
    "one device twice, and nothing repairs that. Give all pods that use a pool the same schedulerName."
)
_FOREIGN = (
    "Another scheduler gave these pods devices on Allot's nodes. That is safe as long as no pod of Allot's "
    "asks for the same devices: move all pods that use them to Allot together."
)
_SERVED_TWICE = (
    "On these nodes, a DRA driver offers GPUs that a device plugin or another driver offers too, so one "
    "can be given out twice. Run only one of them on each node."
)


def device_problems(view: View, policy: Policy) -> Iterator[Remark]:
    """`policy` says which pods are Allot's, since the view of a survey serves them all."""
    for pool in view.claims.pools.by_id.values():
        yield from _of_pool(pool)
    yield from _of_classes_and_rules(view)
    for state in view.claims.states.values():
        if state.claim and not state.claim.allocation:
            for message in _obstacles(view, state.claim):
                yield Remark(message, f"ResourceClaim {state.claim.path}", blocking=bool(state.pods))
    for node in view.nodes.values():
        if _is_served_twice(view, node):
            yield Remark(_SERVED_TWICE, node.name, blocking=True)
    yield from _of_other_schedulers(view, policy)


def _of_pool(pool: Pool) -> Iterator[Remark]:
    if pool.problem:
        message = "Allot allocates nothing from these pools. If that lasts, check their driver's log."
        yield Remark(message, f"{pool.id} ({pool.problem})", blocking=True)
    for field in {device.spec.unknown for device in pool.devices if device.spec.unknown}:
        message = (
            f"These pools have devices with the field {field}, which Allot does not know. "
            "It never allocates those. Turn that feature off, or upgrade Allot."
        )
        yield Remark(message, pool.id, blocking=True)


def _of_classes_and_rules(view: View) -> Iterator[Remark]:
    for name, device_class in view.claims.classes.items():
        if device_class.problem:
            message = f"No claim of these classes gets devices: {device_class.problem}."
            yield Remark(message, f"DeviceClass {name}", blocking=True)
        for message in _failed_selectors(view, Choice(name="", device_class=name)):
            yield Remark(message, f"DeviceClass {name}", blocking=False)
    for rule in (rule for kind in TAINT_RULES for rule in view.facts(kind).values() if rule.problem):
        if rule.taint:
            message = (
                f"These taint every device that their driver, pool and device name, as {rule.problem}. "
                "Select by those three alone."
            )
        else:
            message = f"These cannot be read, and taint nothing: {rule.problem}. Correct them."
        yield Remark(message, f"DeviceTaintRule {rule.name}", blocking=True)


def _obstacles(view: View, claim: ResourceClaim) -> Iterator[str]:
    if claim.problem:
        yield f"These get no devices: {claim.problem}."
    for choice in (choice for choices in claim.spec.requests for choice in choices):
        if choice.device_class not in view.claims.classes:
            yield (
                f'These name deviceclass "{choice.device_class}", which does not exist. '
                "Install its driver, or correct the name."
            )
        yield from _failed_selectors(view, choice)


def _failed_selectors(view: View, choice: Choice) -> Iterator[str]:
    selection = Selection.of(view, choice)
    for error in {selection.in_pool(pool).error for pool in view.claims.pools.by_id.values()} - {""}:
        yield f"For these, {error}. Correct it, or guard it with has()."


def _is_served_twice(view: View, state: NodeState) -> bool:
    drivers_of = defaultdict(set)  # By the UUID of each GPU.
    for pool in view.claims.pools.local_to(state.name) if state.node else ():
        for device in pool.devices if pool.driver in NVIDIAS_DRIVERS else ():
            attributes = device.spec.attributes
            drivers_of[attributes.get("parentUUID") or attributes.get("uuid") or device.id].add(pool.driver)
    if any(len(drivers) > 1 for drivers in drivers_of.values()):
        return True
    if not (
        drivers_of and state.node and state.node.allocatable.get(view.vendors[NVIDIA.name].count_resource)
    ):
        return False
    # A plugin that does not say which GPUs it has is taken to have them all.
    registered = {card.id for card in state.cards(NVIDIA.name) if not card.anonymous}
    return not registered or not registered.isdisjoint(drivers_of)


def _of_other_schedulers(view: View, policy: Policy) -> Iterator[Remark]:
    foreign = [pod for pod in view.pods.values() if pod.claims and not policy.serves(pod.scheduler)]
    wanted = _wanted_by_allot(view, policy) if foreign else set()
    for pod in foreign:
        allocations = (state.allocation for _, state in named_claims(view.claims, pod) if state)
        results = (result for each in allocations if each for result in each.results if not result.admin)
        devices = [
            device
            for device in map(view.claims.pools.device_of, results)
            if device and _is_within_reach(view, device.pool)
        ]
        if devices:
            is_contested = not wanted.isdisjoint(map(_hardware, devices))
            yield Remark(
                _CONTESTED if is_contested else _FOREIGN, f"{pod.path} ({pod.scheduler})", is_contested
            )


def _wanted_by_allot(view: View, policy: Policy) -> set[Hashable]:
    """A ComputeDomain's daemons and channels share a pool, and yet never a device."""
    selections = (Selection.of(view, choice) for choice in set(_choices_of_allots_pods(view, policy)))
    return {
        _hardware(candidate.device)
        for selection in selections
        for pool in view.claims.pools.by_id.values()
        for candidate in selection.in_pool(pool).candidates
    }


def _choices_of_allots_pods(view: View, policy: Policy) -> Iterable[Choice]:
    for pod in (pod for pod in view.pods.values() if policy.serves(pod.scheduler)):
        claims = all_claims(view.claims, pod)
        if not pod.node:
            with suppress(InputError):
                request = view.request(pod)
                claims += (request.otherwise or request).claims  # With those for extended resources.
        choices = (choice for claim in claims for choices in claim.spec.requests for choice in choices)
        yield from (choice for choice in choices if not choice.admin)


def _hardware(device: PoolDevice) -> Hashable:
    """Return a value that the partitions of one card share."""
    return device.pool.id, device.card.id if device.card else device.id


def _is_within_reach(view: View, pool: Pool) -> bool:
    if not pool.node:
        return True
    state = view.nodes.get(pool.node)
    return bool(state and state.node and in_pool(state.node, view.policy))
