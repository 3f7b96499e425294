"""Rules out many changed nodes at once: those on which not even the smallest request of each sort fits."""

import dataclasses
from collections.abc import Collection, Hashable

import numpy as np
from msgspec.structs import replace

from scheduler.core.fit.filters import admitted
from scheduler.core.fit.screen import screen
from scheduler.core.sleepers.probes import (
    Entry,
    Numbers,
    ProbeTable,
    kinds_allowed,
    largest_ask,
    node_filter_of,
)
from scheduler.core.victims.policy import outranks_any
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View

# A sort costs about as much as holding every probe against two nodes, and has columns in the view's cache.
_NODES_FOR_A_SORT, _MOST_SORTS = 2, 32
_RESOURCES = ("cpu", "memory")


class SmallestRequests:
    """Entries are of one sort if they differ only in how much they ask."""

    def __init__(self, view: View, table: ProbeTable) -> None:
        self._view, self._table = view, table
        self._sorts = Numbers(_sort_of)

    def ruled_out(self, nodes: Collection[str], among: Mask) -> set[str]:
        """Return nodes that none of the entries may fit, or none where testing each node is quicker."""
        if len(nodes) <= _NODES_FOR_A_SORT:
            return set()
        sorts = self._table.column("sort", self._sorts)
        present = np.flatnonzero(np.bincount(sorts[among]))
        if len(present) > _MOST_SORTS or len(nodes) <= _NODES_FOR_A_SORT * len(present):
            return set()
        view = self._view
        held = {hold.node for hold in view.holds.values()}  # Some entries need not fit beside a hold.
        names = [name for name in nodes if name in view.nodes and name not in held]
        rows = np.array([view.nodes[name].row for name in names], np.int64)
        may_help = np.zeros(len(rows), np.bool_)
        for sort in present:
            may_help |= self._may_help(rows, self._sorts.examples[sort], among & (sorts == sort))
        return {names[index] for index in np.flatnonzero(~may_help)}

    def _may_help(self, rows: Ints, example: Entry, members: Mask) -> Mask:
        priorities = self._table.column("priority", lambda entry: entry.probe.priority)
        if example.probe.may_preempt and outranks_any(self._view, int(priorities[members].max())):
            return admitted(self._view, example.request, rows)
        return screen(self._view, self._smallest(example, members), Plane.BOTH, rows)

    def _smallest(self, example: Entry, members: Mask) -> PodRequest:
        """Return a request that fits wherever one of the members' does."""
        amounts = {name: int(self._table.amounts(name)[members].min()) for name in _RESOURCES}
        devices = []
        if ask := largest_ask(example):
            memory_mib, cores = self._table.column("share", _share_of)[:, members].min(axis=1).tolist()
            share = replace(ask.share, memory_mib=memory_mib, cores=cores)
            devices.append(dataclasses.replace(ask, share=share, card_filter=kinds_allowed(ask)))
        resources = {name: amount for name, amount in amounts.items() if amount}
        return dataclasses.replace(example.request, resources=resources, vacancies=(), devices=tuple(devices))


def _sort_of(entry: Entry) -> Hashable:
    sort = (node_filter_of(entry), entry.probe.may_preempt, entry.request.card_policy.unused_only)
    ask = largest_ask(entry)
    if ask is None:
        return sort
    sizeless = replace(ask.share, memory_mib=0, cores=0)
    states_memory = ask.share.memory_mib > 0  # Otherwise it takes a percentage.
    return *sort, ask.vendor.name, ask.at_once, sizeless, kinds_allowed(ask), states_memory


def _share_of(entry: Entry) -> tuple[int, int]:
    ask = largest_ask(entry)
    return (ask.share.memory_mib, ask.share.cores) if ask else (0, 0)
