"""Plans that were made on one view, and reach the ledger after it has changed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from allot.offline.cluster import at_once
from scheduler.commits import transaction_for
from scheduler.core.constraints.quota.rule import Quotas
from scheduler.core.decide import decide
from schemas import keys
from schemas.events import Gone
from schemas.ledger import Commit
from schemas.orders import Order
from schemas.seat import Setback
from schemas.text import to_json
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.quotas import a_quota, for_classes
from tests.support.world import World


def undecided(world, *pods):
    """Let the ledger see pods, and return what a worker for each would commit, unaware of the others."""
    for pod in pods:
        pod["metadata"]["uid"] = pod["metadata"]["name"]
        world.publish("pod", pod)
    view = world.view
    plans = [decide(view, [f"pod/{pod['metadata']['uid']}"], world.now).plans for pod in pods]
    return [Commit(position=view.position, transactions=(transaction_for(view, plan),)) for (plan,) in plans]


def accepted(world, commits):
    return [at_once(world.offline.ledger.commit(commit)) for commit in commits]


def race(*sizes, **spec):
    world = World(a_node(), a_quota(10000, **spec))
    return accepted(world, undecided(world, *(a_pod(f"p{i}", mib) for i, mib in enumerate(sizes))))


def test_of_rival_plans_the_ledger_takes_exactly_those_that_fit_the_quota():
    assert race(6000, 6000, 4000, 1) == [1, 0, 1, 0]


def test_it_is_the_ceiling_that_stops_them(monkeypatch):
    monkeypatch.setattr(Quotas, "ceilings", lambda *_: ())

    assert race(6000, 6000) == [1, 1]


def test_under_a_scoped_quota_it_is_the_guard(monkeypatch):
    assert race(6000, 6000, scopes=["NotTerminating"]) == [1, 0]

    monkeypatch.setattr(Quotas, "guards", lambda *_: ())
    assert race(6000, 6000, scopes=["NotTerminating"]) == [1, 1]


@pytest.mark.parametrize("before", [[], [a_quota(10000)]], ids=["created", "lowered"])
def test_a_plan_does_not_land_after_the_quota_has_changed(before):
    world = World(a_node(), *before)
    commits = undecided(world, a_pod("a", 6000))

    quota = a_quota(5000)
    quota["metadata"]["uid"] = world.objects["resourcequota", "gpus"]["metadata"]["uid"] if before else "new"
    world.publish("resourcequota", quota)

    assert accepted(world, commits) == [0]
    assert "asked 6000, limit 5000" in world.message("a")


def test_a_rewrite_of_the_status_spoils_no_plan_and_wakes_no_pod():
    world = World(a_node(), a_quota(8000), a_pod("waits", 9000))
    commits = undecided(world, a_pod("a", 6000))

    world.publish(
        "resourcequota", world.objects["resourcequota", "gpus"] | {"status": {"used": {"pods": "1"}}}
    )
    assert accepted(world, commits) == [1]

    rounds = world.settle().rounds
    assert world.change("gpus", {"status": {"used": {"pods": "2"}}}, "resourcequota").rounds == rounds


_CLASSES = ["", "gold", "tin"]
_SIZES = st.sampled_from([{"mib": 1000}, {"mib": 3000, "cards": 2}, {"percent": 25}, {"mib": 2500}])
_STEPS = st.lists(st.tuples(_SIZES, st.sampled_from(_CLASSES)) | st.integers(0, 20), max_size=20)


@settings(max_examples=40)
@given(_STEPS, st.integers(0, 30000), st.integers(0, 15000))
def test_no_history_breaks_a_quota_or_leaves_waiting_a_pod_that_fits(steps, overall, for_others):
    others = a_quota(for_others, name="others", scopeSelector=for_classes("NotIn", "gold"))
    world, costs = World(a_node(cards=8), a_quota(overall), others), {}

    for number, step in enumerate(steps):
        if isinstance(step, tuple):
            size, priority_class = step
            costs[f"p{number}"] = (size.get("mib", 4096) * size.get("cards", 1), priority_class != "gold")
            world.add(a_pod(f"p{number}", spec={"priorityClassName": priority_class}, **size))
        elif costs:
            world.remove(name := sorted(costs)[step % len(costs)])
            del costs[name]

        taken = {name: sum(mib for _, mib, _ in assignment_of(world.pod(name))) for name in world.bound()}
        free = overall - sum(taken.values())
        free_for_others = for_others - sum(mib for name, mib in taken.items() if costs[name][1])
        assert free >= 0 and free_for_others >= 0
        for name in costs.keys() - taken.keys():
            cost, is_other = costs[name]
            assert cost > free or (is_other and cost > free_for_others)


def charged(world):
    counters = at_once(world.offline.ledger.counters())
    return {name: amount for name, amount in counters.items() if ":quota/" in name}


def test_a_deletion_that_is_delivered_again_frees_nothing_of_a_namesake():
    world = World(a_node(), a_quota(12000), a_pod("web-0", 12000))
    old = world.pod("web-0")["metadata"]["uid"]
    world.change("web-0", {"metadata": {"annotations": None}}).remove("web-0").add(a_pod("web-0", 8000))

    world.offline.observe([Gone(key=f"pod/{old}", version="1000000")])

    assert list(charged(world.settle()).values()) == [8000, 8000]
    assert "used 8000, asked 4001" in world.add(a_pod("b", 4001)).message("b")


def test_a_pod_that_is_deleted_before_its_bind_gives_its_quota_back():
    world = World(a_node(cards=2), a_quota(16384), a_pod("a", 16384), stalled=[Order]).add(a_pod("b", 16384))
    assert [world.view.pods[key].name for key in world.view.seats] == ["a"]

    world.remove("a")
    assert [world.view.pods[key].name for key in world.view.seats] == ["b"]
    assert charged(world.remove("b")) == {}


def test_an_order_that_is_voided_gives_its_quota_back():
    world = World(a_node(), a_quota(16384), a_pod("a", 16384), stalled=[Order])
    assert list(charged(world).values()) == [16384, 16384]

    uid = world.pod("a")["metadata"]["uid"]
    setback = Setback(order="1", uid=uid, message="the write failed", node="n", until=world.now + 60)
    world.change("a", {"metadata": {"annotations": {keys.SETBACK: to_json(setback)}}})

    assert charged(world) == {}
