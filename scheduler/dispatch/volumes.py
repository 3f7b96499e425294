"""Gets a reserved pod's claims bound. Until they are, it keeps its seat but does not ask for the lock."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import cast

from scheduler.core.constraints.volumes.binding import can_mount
from scheduler.core.constraints.volumes.index import VolumeUsers
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.view.indexes import find
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.gangs.membership import GangName, membership
from schemas.ledger import Table
from schemas.node import Node
from schemas.orders import ClaimVolumes, Void, ticket_for
from schemas.seat import Mark, Stage, VolumeChoice, plugin_grants
from schemas.storage import Volume, VolumeClaim, name_claim


class _Step(Enum):
    UNWRITTEN = auto()
    WRITTEN = auto()
    BOUND = auto()


def awaits_volumes(view: View, key: str) -> bool:
    seat = view.seats[key]
    if not seat.volumes:
        return False
    node = view.nodes[seat.node].node
    return node is None or any(
        _progress(view, key, node, choice) is not _Step.BOUND for choice in seat.volumes
    )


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


def _progress(view: View, key: str, node: Node, choice: VolumeChoice) -> _Step | str:
    """Return how far the choice has come, or why it has failed."""
    claim = find(view, VolumeClaim, choice.claim)
    if claim is None or claim.deleting:
        return "was deleted"
    if claim.bound:
        volume = find(view, Volume, claim.volume)
        if volume is None:
            return _Step.WRITTEN
        if not can_mount(node, volume):
            return f"got a volume that {node.name} cannot mount"
        if claim.spans_nodes and _leaves_gang_short(view, key, claim, volume):
            return "got a volume that too few members of the pod's gang can mount"
        return _Step.BOUND
    if choice.volume:
        volume = find(view, Volume, choice.volume)
        if volume and volume.is_for(claim):
            return _Step.WRITTEN
        return _Step.UNWRITTEN if volume and volume.version == choice.version else "did not get its volume"
    made_for = choice.made_for or node.name
    if claim.selected_node == made_for:
        return _Step.WRITTEN
    # A provisioner that fails takes the node off the claim again.
    return _Step.UNWRITTEN if claim.version == choice.version else f"could not be provisioned on {made_for}"


def _leaves_gang_short(view: View, key: str, claim: VolumeClaim, volume: Volume) -> bool:
    """Members on other nodes were placed before anyone knew how far the volume would reach."""
    member = membership(view.pods[key])
    if member is None or (volume.nodes is None and not volume.labels):
        return False

    def is_cut_off(other: str) -> bool:
        seat = view.seats.get(other)
        if seat is None or all(choice.claim != claim.path for choice in seat.volumes):
            return False
        node = view.nodes[seat.node].node
        return node is None or not can_mount(node, volume)

    def is_short(name: GangName) -> bool:
        gang = read_gang(view, name)
        left = (each for each in gang.present if not is_cut_off(each.key))
        return bool(Minimum(gang.rule, left).shortfall())

    return view.cached(("short", member.gang, claim.path, view.revision), lambda: is_short(member.gang))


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
        steps = {choice: _progress(view, subject, node, choice) for choice in seat.volumes}
        failures = {choice: step for choice, step in steps.items() if isinstance(step, str)}
        if not failures and now - seat.at > patience:
            late = (choice for choice, step in steps.items() if step is not _Step.BOUND)
            failures = dict.fromkeys(late, f"was not bound in {patience:g} s")
        if failures:
            message = "; ".join(f"{name_claim(each.claim)} {failure}" for each, failure in failures.items())
            void = Void(ticket=ticket, node=node.name, message=message, avoid_node=True)
            yield DesiredOrder(f"void {seat.order}", lambda: void)
            return
        unwritten = tuple(choice for choice, step in steps.items() if step is _Step.UNWRITTEN)
        if unwritten or (_Step.WRITTEN in steps.values() and not pod.assigned):
            mark = Mark(order=seat.order, uid=pod.uid, node=node.name, grants=plugin_grants(seat.grants))
            order = ClaimVolumes(
                ticket=ticket, epoch=view.epoch, node=node.name, choices=unwritten, mark=mark
            )
            yield DesiredOrder(f"claim {seat.order}", lambda: order)
