"""Where else a gang could begin, when its members must all be near the first one."""

from collections import Counter, defaultdict
from functools import reduce

import numpy as np

from scheduler.core.columns import Ints
from scheduler.core.demand import Demand
from scheduler.core.fit import memory_needed, shortages
from scheduler.core.nodes import NodeState, Plane
from scheduler.core.screen import card_loads, card_misfits, free_amounts, screen
from scheduler.core.view import View
from schemas.pod import Pod

_MOST_DOMAINS = 8
_MOST_COPIES = 1000  # On one node.


def roomiest_domains(view: View, pod: Pod, topology_keys: tuple[str, ...]) -> list[list[NodeState]]:
    """Return the nodes of each of the domains that have room for the most pods like this one."""
    copies = _copies(view, view.demand(pod))
    room: Counter[tuple[str, ...]] = Counter()
    nodes = defaultdict(list)
    for _, state in sorted(view.nodes.items()):
        if state.node and copies[state.row]:
            domain = tuple(state.node.labels.get(key, "") for key in topology_keys)
            room[domain] += int(copies[state.row])
            nodes[domain].append(state)
    return [nodes[domain] for domain, _ in room.most_common(_MOST_DOMAINS)]


def _copies(view: View, demand: Demand) -> Ints:
    rows = np.arange(len(view.rows))
    copies: Ints = screen(view, demand, Plane.BOTH, rows) * _MOST_COPIES
    for resource, amount in demand.requests.items():
        copies = np.minimum(copies, free_amounts(view, resource, Plane.BOTH) // max(1, amount))
    for ask in demand.asks:
        load = card_loads(view, ask, Plane.BOTH, rows)
        short = shortages(load, ask.share, unused_only=demand.card_policy.unused_only)
        fitting = ~reduce(np.logical_or, short, card_misfits(view, ask) != 0)
        shares = (load.memory_mib - load.used_memory_mib) // np.maximum(
            1, memory_needed(ask.share, load.memory_mib)
        )
        copies = np.minimum(copies, (shares * fitting).sum(axis=1) // ask.share.count)
    return np.maximum(copies, 0)
