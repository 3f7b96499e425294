"""The names of a node's counters, and what a pod adds to them.

A resource's counter has the resource's own name. All others contain a colon, which no resource's name does.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby

from schemas.pod import Pod, Port
from schemas.resources import Amounts, Role, peak, total
from schemas.seat import Grant
from schemas.vendors.cards import card_counters

PODS = "pods"
UNREADABLE = "blind:"  # Pods of which nothing is known.
_ANY_ADDRESS = "0.0.0.0"


def blind(vendor: str) -> str:
    """Name the count of pods that use the vendor's cards, nobody knows which."""
    return f"blind:{vendor}"


def in_ledger(node: str, counter: str) -> str:
    return f"node/{node}/{counter}"


def clashing_ports(ports: Iterable[Port]) -> list[str]:
    names = []
    for port in ports:
        name = _port(port)
        names += (
            [name] if port.address == _ANY_ADDRESS else [f"{name}:{port.address}", f"{name}:{_ANY_ADDRESS}"]
        )
    return names


def grant_amounts(grants: Iterable[Grant]) -> Amounts:
    return total(*(dict(zip(card_counters(g.card), (g.memory_mib, g.cores, 1), strict=True)) for g in grants))


def card_charge(pod: Pod, grants: Sequence[Grant]) -> Amounts:
    """Charge each card the most that the pod's containers can still use of it at one time."""
    by_container = groupby(sorted(grants, key=lambda grant: grant.container), lambda grant: grant.container)
    shares = ((pod.containers[position].role, grant_amounts(group)) for position, group in by_container)
    return peak((role, amounts) for role, amounts in shares if role is not Role.INIT or not pod.initialized)


def node_charge(pod: Pod, grants: Sequence[Grant]) -> Amounts:
    ports = {name: 1 for port in pod.ports for name in (_port(port), f"{_port(port)}:{port.address}")}
    cards = {name: amount for name, amount in card_charge(pod, grants).items() if amount} if grants else {}
    return {**pod.requests, PODS: 1, **ports, **cards}


def _port(port: Port) -> str:
    return f"port:{port.protocol}:{port.number}"
