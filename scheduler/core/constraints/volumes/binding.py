"""A pod's volume claims: where those that are bound can be mounted, and how the others get a volume."""

from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from typing import NamedTuple, Self, cast

import msgspec
import numpy as np

from scheduler.core.constraints.base import Blocks, Constraint, Situation
from scheduler.core.constraints.domains import mask_of, nodes_where, selected_rows
from scheduler.core.constraints.volumes.index import VolumeIndex, VolumeUsers, chosen_signals
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Mask
from scheduler.core.view.indexes import find
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas.decisions import WAITING
from schemas.gangs.membership import membership
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat, Stage, VolumeChoice, read_setback
from schemas.selectors import NodeSelector, satisfies
from schemas.storage import (
    ZONE_LABELS,
    Driver,
    StorageClass,
    Volume,
    VolumeClaim,
    claim_signal,
    class_signal,
    name_claim,
    volume_signal,
)

_CHOICES = "volume-choices"
Rows = Set[int] | None  # None is every row.


class _Offer(NamedTuple):
    volume: Volume
    rows: Rows  # That can mount it.


class _EarlierChoice(NamedTuple):
    """What another pod with the same claim has chosen for it. A reservation's sorts before a hold's."""

    is_held: bool = False
    node: str = ""  # For which a volume is to be made.
    volume: str = ""


class VolumeClaims(Constraint):
    def __init__(self, view: View, pod: Pod, paths: Iterable[str]) -> None:
        self._view, self._pod = view, pod
        claims = {path: find(view, VolumeClaim, path) for path in paths}
        self._veto = next(filter(None, (self._unusable(*each) for each in claims.items())), None)
        usable = [] if self._veto else sorted(filter(None, claims.values()), key=lambda c: (c.size, c.name))
        self._fixed = [block for claim in usable if claim.bound for block in _out_of_reach(view, claim)]
        self._unbound = [_Unbound(view, claim, pod) for claim in usable if not claim.bound]

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        mounts = situation.pod.rules.mounts
        return cls(situation.view, situation.pod, mounts.claims) if mounts and mounts.claims else None

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        if pod.rules.mounts is None:
            return ()
        chosen = (_CHOICES, *chosen_signals(seat)) if seat.volumes else ()
        return (*map(claim_signal, pod.rules.mounts.claims), *chosen)

    def veto(self) -> Cause | None:
        return self._veto

    def blocks(self) -> Blocks:
        return [*self._fixed, *(block for claim in self._unbound for block in claim.blocks())]

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        if cause := self._veto or next((cause for cause, rows in self._fixed if rows[state.row]), None):
            return cause
        outcome = self._choose(state)
        return outcome if isinstance(outcome, Cause) else None

    def complete(self, seat: Seat) -> Seat:
        choices = self._choose(self._view.nodes[seat.node])
        # An old hold is planned again before it is judged.
        return msgspec.structs.replace(seat, volumes=() if isinstance(choices, Cause) else choices)

    def guards(self, seat: Seat) -> Iterable[str]:
        return (*(claim_signal(choice.claim) for choice in seat.volumes), *chosen_signals(seat))

    def _choose(self, state: NodeState) -> tuple[VolumeChoice, ...] | Cause:
        choices: list[VolumeChoice] = []
        for claim in self._unbound:
            choice = claim.choose(state, {each.volume for each in choices})
            if isinstance(choice, Cause):
                return choice
            choices.append(choice)
        return tuple(choices)

    def _unusable(self, path: str, claim: VolumeClaim | None) -> Cause | None:
        wakes = [claim_signal(path)]
        if claim is None:
            problem = "not found"
        else:
            problem = self._own_problem(claim) or self._binding_problem(claim)
            wakes += [volume_signal(claim.volume), class_signal(claim.storage_class)]
        text = f"{name_claim(path)} {problem}."
        return Cause(text, wakes=tuple(wakes), reason=WAITING) if problem else None

    def _own_problem(self, claim: VolumeClaim) -> str:
        assert self._pod.rules.mounts
        if claim.problem:
            return f"cannot be read ({claim.problem})"
        if claim.lost:
            return f'has lost its persistentvolume "{claim.volume}"'
        if claim.deleting:
            return "is being deleted"
        if claim.path in self._pod.rules.mounts.ephemeral and claim.owner != self._pod.uid:
            return "was not created for this pod's ephemeral volume. Delete it, or rename the volume"
        return ""

    def _binding_problem(self, claim: VolumeClaim) -> str:
        view, pod = self._view, self._pod
        if claim.bound:
            volume = find(view, Volume, claim.volume)
            if volume and not volume.problem:
                return ""
            state = f"cannot be read ({volume.problem})" if volume else "does not exist"
            return f'is bound to persistentvolume "{claim.volume}", which {state}'
        kind = find(view, StorageClass, claim.storage_class)
        if claim.volume:
            return f'is not bound to persistentvolume "{claim.volume}" yet'
        if kind is None and claim.storage_class:
            return f'is not bound, and its storageclass "{claim.storage_class}" does not exist'
        if kind is None or not kind.waits_for_pod:
            return "is not bound yet, and only a claim of a WaitForFirstConsumer class is bound with its pod"
        # A pod that has waited in vain once must not take its room again for the same wait.
        setback = read_setback(pod.uid, pod.annotations)
        if setback and setback.node and (claim.selected_node or _promised_volume(view, claim)):
            return "is still not bound. The pod is placed when it is; see the claim's events"
        return ""


class _Unbound:
    """The ways in which one claim that waits for its first pod can get a volume."""

    def __init__(self, view: View, claim: VolumeClaim, pod: Pod) -> None:
        self._view, self._claim, self._users = view, claim, view.index(VolumeUsers)
        self._class = cast(StorageClass, find(view, StorageClass, claim.storage_class))
        self._promised = _promised_volume(view, claim)
        # A lone pod waits to see how far the volume reaches. A gang cannot, as the volume waits for it.
        self._may_be_elsewhere = claim.spans_nodes and membership(pod) is not None
        wakes = (claim_signal(claim.path), class_signal(claim.storage_class), Driver.kind(), _CHOICES)
        self._no_volume, self._no_space, self._elsewhere = (
            Cause(f"node(s) {text} (claim {claim.name})", wakes=wakes)
            for text in (
                "didn't find available persistent volumes to bind",
                "did not have enough free storage",
                "were not the node that the volume is being made for",
            )
        )

    def blocks(self) -> Blocks:
        view, (node, volumes) = self._view, self._sources()
        if node and not self._may_be_elsewhere:
            yield self._elsewhere, ~mask_of(view, [view.nodes[node].row] if node in view.nodes else [])
        served = _mask(view, [rows for _, rows in volumes])
        allowed, spacious = self._provisioning
        if not node and self._is_settled():
            allowed = np.zeros_like(allowed)
        yield self._no_volume, ~served & ~allowed
        yield self._no_space, ~served & ~spacious

    def choose(self, state: NodeState, taken: Set[str]) -> VolumeChoice | Cause:
        claim, (node, volumes) = self._claim, self._sources(state.row)
        made_for = "" if node == state.name else node
        if made_for and not self._may_be_elsewhere:
            return self._elsewhere
        for volume, _ in volumes:
            if volume.name not in taken:
                return VolumeChoice(claim=claim.path, volume=volume.name, version=volume.version)
        allowed, spacious = self._provisioning
        if not allowed[state.row] or (not node and self._is_settled()):
            return self._no_volume
        if not spacious[state.row]:
            return self._no_space
        return VolumeChoice(claim=claim.path, made_for=made_for, version=claim.version)

    def _sources(self, row: int | None = None) -> tuple[str, Iterable[_Offer]]:
        """Return the node that a volume is already being made for, or else the volumes to choose from."""
        _, node, chosen = self._earlier_choice()
        if node := self._claim.selected_node or node:
            return node, ()
        reached = (each for each in self._offers if row is None or each.rows is None or row in each.rows)
        if self._promised:
            return "", reached
        if chosen:
            return "", (each for each in reached if each.volume.name == chosen)
        return "", (each for each in reached if not self._users.of(volume_signal(each.volume.name)))

    def _is_settled(self) -> bool:
        return bool(self._promised or self._earlier_choice().volume)

    def _earlier_choice(self) -> _EarlierChoice:
        users = self._users.of(self._claim.path)
        seats = (self._view.seats[cast(str, key)] for key in (users.members if users else ()))
        choices = [
            _EarlierChoice(
                seat.stage is Stage.HELD, "" if choice.volume else choice.made_for or seat.node, choice.volume
            )
            for seat in seats
            for choice in seat.volumes
            if choice.claim == self._claim.path
        ]
        return min(choices, default=_EarlierChoice())

    @cached_property
    def _offers(self) -> list[_Offer]:
        """The existing volumes that suit the claim, smallest first."""
        view, claim = self._view, self._claim
        unclaimed = view.index(VolumeIndex).unclaimed.of(claim.storage_class).values()
        volumes = [self._promised] if self._promised else [v for v in unclaimed if _is_offered(v, claim)]
        return [_Offer(v, _reach(view, v.nodes)) for v in sorted(volumes, key=lambda v: (v.size, v.name))]

    @cached_property
    def _provisioning(self) -> tuple[Mask, Mask]:
        """The rows for which the class makes volumes, and those for which it has the space."""
        view, kind, size = self._view, self._class, self._claim.size
        allowed = _mask(view, [_reach(view, kind.nodes)] if kind.provisioner else [])
        driver = find(view, Driver, kind.provisioner)
        if not (driver and driver.reports_capacity):
            return allowed, _mask(view, [None])
        capacities = view.index(VolumeIndex).capacities.of(kind.name).values()
        return allowed, _mask(view, [_reach(view, each.nodes) for each in capacities if each.largest >= size])


def _suits(volume: Volume, claim: VolumeClaim) -> bool:
    return (
        volume.size >= claim.size
        and (volume.storage_class, volume.block) == (claim.storage_class, claim.block)
        and volume.attributes_class == claim.attributes_class
        and not (volume.deleting or volume.problem)
    )


def _is_offered(volume: Volume, claim: VolumeClaim) -> bool:
    return (
        volume.available
        and _suits(volume, claim)
        and all(mode in volume.access_modes for mode in claim.access_modes)
        and satisfies(volume.labels, claim.selector)
    )


def _promised_volume(view: View, claim: VolumeClaim) -> Volume | None:
    volumes = view.index(VolumeIndex).claimed.of(claim.path).values()
    promised = (volume for volume in volumes if volume.is_for(claim) and _suits(volume, claim))
    return min(promised, key=lambda volume: volume.name, default=None)


def _reach(view: View, nodes: NodeSelector | None) -> Rows:
    return None if nodes is None else selected_rows(view, nodes)


def _mask(view: View, reaches: list[Rows]) -> Mask:
    if None in reaches:
        return np.ones(len(view.rows), np.bool_)
    return mask_of(view, set().union(*{id(rows): rows or () for rows in reaches}.values()))


def _out_of_reach(view: View, claim: VolumeClaim) -> Iterator[tuple[Cause, Mask]]:
    volume = cast(Volume, find(view, Volume, claim.volume))
    wakes = (claim_signal(claim.path), volume_signal(volume.name))
    if volume.nodes is not None:
        text = f"node(s) didn't match PersistentVolume's node affinity (claim {claim.name})"
        yield Cause(text, wakes=wakes), ~mask_of(view, selected_rows(view, volume.nodes))
    if zones := _zones(volume):
        cause = Cause(f"node(s) had no available volume zone (claim {claim.name})", wakes=wakes)
        yield cause, nodes_where(view, ("outside", zones), lambda node: _is_outside(node, zones))


_Zones = tuple[tuple[str, frozenset[str]], ...]


def _zones(volume: Volume) -> _Zones:
    listed = ((key, frozenset(volume.labels[key].split("__"))) for key in ZONE_LABELS if key in volume.labels)
    return tuple((key, values) for key, values in listed if "" not in values)


def _is_outside(node: Node, zones: _Zones) -> bool:
    labels = node.labels
    return any(key in labels for key in ZONE_LABELS) and any(
        labels.get(key, labels.get(ZONE_LABELS[key])) not in values for key, values in zones
    )


def can_mount(node: Node, volume: Volume) -> bool:
    reached = volume.nodes is None or volume.nodes.matches(node.name, node.labels)
    return reached and not _is_outside(node, _zones(volume))
