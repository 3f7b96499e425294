"""The shape cache: how good each node is for one request, recomputed only for the nodes that changed."""

from collections.abc import Hashable

import numpy as np

from scheduler.core.fit.dra.as_cards import as_cards
from scheduler.core.fit.filters import admitted, fixed_causes
from scheduler.core.fit.screen import screen
from scheduler.core.scoring.policies import NODE_POLICIES, NodePolicy
from scheduler.core.trees.tree import main_tree
from scheduler.core.trees.use import used_domains_first
from scheduler.core.view.columns import Ints, column, name_order
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.ledger import WHOLE_ROAD, Lane
from schemas.node import Node

UNFIT = 2**62
# A key is the score, then the pods that wait for the node's lock, then 20 bits for its place by name.
_SCORE_SHIFT, _QUEUE_SHIFT, _LONGEST_QUEUE = 30, 20, 1023
# For fewer rows than this, the exact check of the one that gets chosen is cheaper than a screen of all.
_WORTH_SCREENING = 8
_MOST_REQUESTS = 4096

FEWEST_NODES = 32  # In a narrower lane, the loss of choice would show in the packing.
_ELSEWHERE = 2**61  # Above every score, and below UNFIT.


class Ranking:
    """Holds a key for each row. `UNFIT` is certain; any other key says only that the pod may fit."""

    def __init__(self) -> None:
        self._keys: Ints = np.zeros(0, np.int64)
        self._clock = 0
        self._era: Hashable = None

    def keys(self, view: View, request: PodRequest, plane: Plane) -> Ints:
        policy = NODE_POLICIES[request.node_policy]
        scored = as_cards(view, request)
        era = policy.era(view), scored
        changed = view.any_changes.since(self._clock)
        stale = len(self._keys) != len(view.rows) or era != self._era
        self._clock, self._era = view.any_changes.clock, era
        if changed is None or stale:
            self._keys = np.full(len(view.rows), UNFIT)
            rows = screen(view, request, plane).nonzero()[0]
        elif len(changed) > 1:
            rows = np.fromiter(changed, np.int64, len(changed))
            self._keys[rows] = UNFIT
            few = len(rows) < _WORTH_SCREENING
            rows = rows[admitted(view, request, rows) if few else screen(view, request, plane, rows)]
        else:
            for row in changed:  # Between two replicas, only the node of the first has changed.
                self._keys[row] = _key(view, request, policy, row)
            return self._keys
        if len(rows):
            keys = policy.scores(view, scored, plane, rows) << _SCORE_SHIFT
            if request.devices:
                keys |= column(view, _lock_queue, view.any_changes, _lock_queue)[rows]
            self._keys[rows] = keys
        return self._keys

    def rule_out(self, row: int) -> None:
        """Remember, until the node changes, that the exact check failed."""
        self._keys[row] = UNFIT


def first_alike(view: View, request: PodRequest) -> PodRequest:
    """Return one request for all that ask the same, so that they share their scores.

    The view reads one for each set of annotations, and those of two gangs differ at least in their names.
    """
    if request.claims or request.otherwise:
        return request
    known = view.cached("first alike", dict[Hashable, PodRequest])
    if request not in known:
        if len(known) >= _MOST_REQUESTS:
            known.clear()
        asks = [
            (a.container, a.role, a.vendor.name, a.share, a.card_filter, a.twins) for a in request.devices
        ]
        rules = request.vacancies, request.node_rules, request.node_policy, request.card_policy
        known[request] = known.setdefault((*request.resources.items(), *asks, rules), request)
    return known[request]


def _key(view: View, request: PodRequest, policy: NodePolicy, row: int) -> int:
    state = view.rows[row]
    if not (state and state.node) or fixed_causes(view, request).codes[row]:
        return UNFIT
    return policy.score(view, as_cards(view, request), state) << _SCORE_SHIFT | (
        _lock_queue(state, state.node) if request.devices else 0
    )


def _lock_queue(state: NodeState, node: Node) -> int:
    return min(state.awaiting_lock, _LONGEST_QUEUE) << _QUEUE_SHIFT


def lane_for(view: View, offered: Lane) -> Lane:
    """Workers that collide in a burst deal the nodes out among themselves, and each tries its own first.

    Under a packing policy they would otherwise all fill one node, and all but one would lose their batch.
    """
    return offered if len(view.nodes) >= FEWEST_NODES * offered.of else WHOLE_ROAD


def tie_keys(view: View, request: PodRequest, lane: Lane) -> Ints:
    """Return the bits of a ranking key that come from a node's name, domains and lane."""
    names = name_order(view)
    tree = main_tree(view) if request.devices and request.node_policy != "spread" else None
    order = used_domains_first(view, tree) if tree else names
    if lane == WHOLE_ROAD:
        return order
    kept = view.cached(("lane", lane), dict[str, Ints])
    if kept.get("names") is not names:
        kept.update(names=names, lanes=np.where(names % lane.of == lane.number, 0, _ELSEWHERE))
    if request.devices:
        return kept["lanes"] | order
    # No lane is a reason to put a pod without GPUs on a node that has some.
    with_cards = column(view, "lane of cards", view.node_changes, lambda s, _: _ELSEWHERE if s.devices else 0)
    return kept["lanes"] | order | with_cards
