from collections import Counter

import pytest

from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.rules import PREFERRED, ZONE, a_term, near, on_nodes, spread, zoned
from tests.support.world import World

WEB = {"app": "web"}
SOFT_TAINT = {"taints": [{"key": "draining", "effect": "PreferNoSchedule"}]}


def liking_zones(**weights):
    wishes = [
        {"weight": weight, "preference": on_nodes(ZONE, zone)["nodeSelectorTerms"][0]}
        for zone, weight in weights.items()
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: wishes}}}


def liking_pods(side="podAffinity", **labels):
    return {"affinity": {side: {PREFERRED: [{"weight": 1, "podAffinityTerm": a_term(**labels)}]}}}


def packed_on_a1(*more, a1=None):
    """Packing alone would choose a1."""
    return World(*zoned("a1", spec=a1), *zoned("b1", "c1"), a_running_pod("old", 8000, "a1"), *more)


def test_the_heaviest_node_preference_that_fits_outranks_packing():
    world = packed_on_a1()

    world.add_in_turn(
        *(a_pod(f"p{i}", 16384, spec=liking_zones(b=1, c=2)) for i in range(2)), a_pod("plain", 100)
    )

    assert [world.node_of(name) for name in ("p0", "p1", "plain")] == ["c1", "b1", "a1"]
    assert "preferences" in world.pod("p0")["metadata"]["annotations"]["allot.io/why"]


def test_packing_decides_among_nodes_that_are_liked_alike():
    world = packed_on_a1(a_running_pod("small", 100, "c1"))

    assert world.add(a_pod("p", 100, spec=liking_zones(b=5, c=5))).node_of("p") == "c1"


def test_a_soft_taint_is_avoided_unless_tolerated_or_nothing_else_fits():
    world = packed_on_a1(a1=SOFT_TAINT)
    tolerant = {"tolerations": [{"key": "draining", "operator": "Exists"}]}

    world.add_in_turn(a_pod("plain", 100), a_pod("tolerant", 100, spec=tolerant))
    world.add(a_pod("pinned", 100, spec={"nodeSelector": {ZONE: "a"}}))

    assert [world.node_of(name) for name in ("plain", "tolerant", "pinned")] == ["b1", "a1", "a1"]


def test_a_soft_taint_outweighs_one_preference():
    world = packed_on_a1(a1=SOFT_TAINT)

    assert world.add(a_pod("p", 100, spec=liking_zones(a=100))).node_of("p") == "b1"


@pytest.mark.parametrize(
    ("side", "friend_on", "expected"), [("podAffinity", "c1", "c1"), ("podAntiAffinity", "a1", "b1")]
)
def test_preferred_pod_terms_count_in_both_directions(side, friend_on, expected):
    wish = liking_pods(side, app="web")
    own = packed_on_a1(a_pod("friend", labels=WEB, spec={"nodeName": friend_on}), a_pod("p", 100, spec=wish))
    theirs = packed_on_a1(a_pod("friend", spec=wish | {"nodeName": friend_on}), a_pod("p", 100, labels=WEB))

    assert own.node_of("p") == theirs.node_of("p") == expected


def test_another_pods_required_affinity_draws_the_pods_it_selects():
    world = packed_on_a1(a_pod("friend", spec=near(a_term(app="web")) | {"nodeName": "c1"}))

    assert world.add(a_pod("p", 100, labels=WEB)).node_of("p") == "c1"


def test_schedule_anyway_spreads_and_uses_unlabelled_nodes_last():
    world = World(a_node("0"), *zoned("a1", "a2", "b1", allocatable={"pods": "3"}))
    spec = spread(fields={"whenUnsatisfiable": "ScheduleAnyway"}, app="web")

    def zones_after(names):
        world.add(*(a_pod(f"p{i}", 100, labels=WEB, spec=spec) for i in names))
        return Counter(world.node_of(name)[0] for name in world.bound())

    assert zones_after(range(6)) == {"a": 3, "b": 3}
    assert zones_after(range(6, 10)) == {"a": 6, "b": 3, "0": 1}
