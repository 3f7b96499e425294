"""The names of a node's counters, and what a pod adds to them.

A resource's counter has the resource's own name. All others contain a colon, which no resource's name does.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from schemas.pod import Pod, Port
from schemas.resources import Amounts, Role, peak
from schemas.seat import Grant
from schemas.vendors.cards import card_counters, tag_counter

PODS = "pods"
UNREADABLE = "blind:"  # Pods of which nothing is known.
DEVICES = "devices:"  # Allocations of DRA devices.
_ANY_ADDRESS = "0.0.0.0"


def blind(vendor: str) -> str:
    """Name the count of pods that use the vendor's cards, nobody knows which."""
    return f"blind:{vendor}"


def in_ledger(node: str, counter: str) -> str:
    return f"node/{node}/{counter}"


def from_ledger(counter: str) -> tuple[str, str]:
    """Return the node, which is empty for a counter that spans nodes, and the counter's own name."""
    if not counter.startswith("node/"):
        return "", counter
    _, node, name = counter.split("/", 2)
    return node, name


def clashing_ports(ports: Iterable[Port]) -> list[str]:
    names = []
    for port in ports:
        name = _port(port)
        names += (
            [name] if port.address == _ANY_ADDRESS else [f"{name}:{port.address}", f"{name}:{_ANY_ADDRESS}"]
        )
    return names


def grant_amounts(grants: Iterable[Grant]) -> Amounts:
    amounts: Amounts = {}
    for grant in grants:
        memory, cores, slots = card_counters(grant.card)
        tags = [(tag_counter(grant.card, tag), 1) for tag in grant.tags] if grant.tags else ()
        for name, amount in ((memory, grant.memory_mib), (cores, grant.cores), (slots, 1), *tags):
            amounts[name] = amounts.get(name, 0) + amount
    return amounts


def pod_peak(pod: Pod, grants: Sequence[Grant], amounts_of: Callable[[Iterable[Grant]], Amounts]) -> Amounts:
    """Return the most that the pod's containers can still use at one time."""
    if not pod.containers or pod.containers[0].role is Role.APP:  # No init containers, so all run at once.
        return amounts_of(grants)

    def user(grant: Grant) -> tuple[int, Role]:
        return grant.container, Role.APP if grant.lasting else pod.containers[grant.container].role

    shares = ((role, amounts_of(own)) for (_, role), own in groupby(sorted(grants, key=user), user))
    return peak((role, amounts) for role, amounts in shares if role is not Role.INIT or not pod.initialized)


def node_charge(pod: Pod, grants: Sequence[Grant]) -> Amounts:
    ports = {name: 1 for port in pod.ports for name in (_port(port), f"{_port(port)}:{port.address}")}
    charge = pod_peak(pod, grants, grant_amounts) if grants else {}
    cards = {name: amount for name, amount in charge.items() if amount}
    return {**pod.requests, PODS: 1, **ports, **cards}


def _port(port: Port) -> str:
    return f"port:{port.protocol}:{port.number}"
