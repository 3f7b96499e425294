"""Gets a reserved pod's claims bound. Until they are, it keeps its seat but does not ask for the lock."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import cast

from scheduler.core.constraints.volumes.binding import can_mount
from scheduler.core.constraints.volumes.index import VolumeUsers
from scheduler.core.view.indexes import find
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.ledger import Table
from schemas.node import Node
from schemas.orders import ClaimVolumes, Void, ticket_for
from schemas.seat import Seat, Stage, VolumeChoice
from schemas.storage import Volume, VolumeClaim, name_claim


class _Step(Enum):
    UNWRITTEN = auto()
    WRITTEN = auto()
    BOUND = auto()


def awaits_volumes(view: View, seat: Seat) -> bool:
    if not seat.volumes:
        return False
    node = view.nodes[seat.node].node
    return node is None or any(_progress(view, node, choice) is not _Step.BOUND for choice in seat.volumes)


def pods_awaiting(view: View, key: str) -> list[str]:
    """Return the keys of the pods whose wait the fact with this key may have ended."""
    if claim := view.facts(VolumeClaim).get(key):
        path = claim.path
    elif volume := view.facts(Volume).get(key):
        path = volume.claim
    else:
        return []
    users = view.index(VolumeUsers).of(path)
    return sorted(key for key in cast(set[str], users.members) if view.seats[key].volumes) if users else []


def _progress(view: View, node: Node, choice: VolumeChoice) -> _Step | str:
    """Return how far the choice has come, or why it has failed."""
    claim = find(view, VolumeClaim, choice.claim)
    if claim is None or claim.deleting:
        return "was deleted"
    if claim.bound:
        volume = find(view, Volume, claim.volume)
        if volume is None:
            return _Step.WRITTEN
        return _Step.BOUND if can_mount(node, volume) else f"got a volume that {node.name} cannot mount"
    if choice.volume:
        volume = find(view, Volume, choice.volume)
        if volume and volume.is_for(claim):
            return _Step.WRITTEN
        return _Step.UNWRITTEN if volume and volume.version == choice.version else "did not get its volume"
    if claim.selected_node == node.name:
        return _Step.WRITTEN
    # A provisioner that fails takes the node off the claim again.
    return _Step.UNWRITTEN if claim.version == choice.version else f"could not be provisioned on {node.name}"


class Volumes(Reconciler):
    def on_change(self, table: Table, key: str) -> None:
        if table is Table.BOOKING and (seat := self.view.seats.get(key)) and seat.volumes:
            self.enqueue(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        view, seat, pod = self.view, self.view.seats.get(subject), self.view.pods.get(subject)
        if not (pod and seat and seat.stage is Stage.RESERVED and (node := view.nodes[seat.node].node)):
            return
        self.enqueue(subject, now + 1)  # For the time limit, and for what is deleted.
        ticket, patience = ticket_for(pod, seat.order, seat.version), view.policy.volume_timeout_seconds
        steps = {choice: _progress(view, node, choice) for choice in seat.volumes}
        failures = {choice: step for choice, step in steps.items() if isinstance(step, str)}
        if not failures and now - seat.at > patience:
            late = (choice for choice, step in steps.items() if step is not _Step.BOUND)
            failures = dict.fromkeys(late, f"was not bound in {patience:g} s")
        if failures:
            message = "; ".join(f"{name_claim(each.claim)} {failure}" for each, failure in failures.items())
            void = Void(ticket=ticket, node=node.name, message=message, avoid_node=True)
            yield DesiredOrder(f"void {seat.order}", lambda: void)
        elif unwritten := tuple(choice for choice, step in steps.items() if step is _Step.UNWRITTEN):
            order = ClaimVolumes(ticket=ticket, epoch=view.epoch, node=node.name, choices=unwritten)
            yield DesiredOrder(f"claim {seat.order}", lambda: order)
