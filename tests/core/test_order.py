"""Freed room goes to the first waiting unit that fits it, and a long queue costs no attempts."""

import random

import pytest

from allot.offline.cluster import at_once
from schemas.orders import Report
from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod, merged
from tests.support.gangs import a_gang, sla
from tests.support.preemption import HIGH, a_high_pod, a_low_pod
from tests.support.quotas import a_quota
from tests.support.recordings import RecordedWorld
from tests.support.world import World

NEVER = {"preemptionPolicy": "Never"}


def full_node(name="n", cards=4, **fields):
    return a_node(name, cards, **fields), *(
        a_running_pod(f"old-{name}-{i}", CARD_MIB, name, i) for i in range(cards)
    )


def distinct(count, stem="p", **fields):
    return [a_pod(f"{stem}{i:03}", labels={"run": str(i)}, **fields) for i in range(count)]


def rounds_for(world, change):
    before = world.rounds
    change()
    return world.rounds - before


@pytest.mark.parametrize("label", ["job-name", "run"])
@pytest.mark.parametrize("kind", [World, RecordedWorld], ids=["one worker", "three"])
def test_a_high_pod_gets_the_next_card_however_many_wait(kind, label, no_refreshes):
    world = kind(*full_node(), a_high_pod("wide", cards=4, spec=NEVER))
    world.add(*(a_pod(f"p{i:03}", cards=1, labels={label: str(i)}) for i in range(300)))

    for number in range(6):
        world.wait(2).add(a_high_pod(f"high{number}", cards=1, spec=NEVER))
        world.remove(f"high{number - 1}" if number else "old-n-0")
        assert world.node_of(f"high{number}") == "n"

    assert rounds_for(world, lambda: world.remove("high5")) <= 3
    assert world.node_of("p000") == "n"


def test_the_pods_of_many_jobs_cost_one_attempt(no_refreshes):
    world = World(*full_node())
    names = (
        "job-name",
        "controller-uid",
        "batch.kubernetes.io/job-name",
        "batch.kubernetes.io/controller-uid",
    )
    jobs = (a_pod(f"j{i}", cards=1, labels=dict.fromkeys(names, f"j{i}")) for i in range(50))

    assert rounds_for(world, lambda: world.add(*jobs)) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"cards": 2},
        {"mib": 1000, "cpu": 10_000},
        {"cards": 1, "spec": {"nodeSelector": {"pool": "other"}}},
        {"cards": 1, "annotations": {"nvidia.com/use-gputype": "H100"}},
        {"cards": 4, "spec": {"priority": -1}},
    ],
    ids=["cards", "cpu", "selector", "model", "no victims"],
)
def test_a_release_costs_no_attempt_for_pods_that_it_cannot_help(fields, no_refreshes):
    other = full_node("other", 1, labels={"pool": "other"})
    world = World(*full_node(), *other, *distinct(40, **fields))

    assert rounds_for(world, lambda: world.terminate("old-n-0").remove("old-n-0")) == 0


def test_preemptors_that_eviction_would_not_help_sleep_through_a_release(no_refreshes):
    pinned = a_running_pod("pinned", 1000, "n", 0, spec={"priority": HIGH})
    world = World(a_node(cards=2), pinned, a_low_pod("a", 8000, card=1), a_low_pod("b", 8000, card=1))
    world.add(*distinct(40, cards=2, spec={"priority": 100}))

    assert rounds_for(world, lambda: world.remove("a")) == 0
    assert world.remove("pinned").evicted == ["b"]
    assert world.finish().node_of("p000") == "n"


def test_room_that_is_held_wakes_only_those_who_may_displace_the_hold(no_refreshes):
    world = World(*full_node(cards=2), a_pod("wide", cards=2, annotations=sla("1s")), *distinct(40, cards=1))
    world.add(a_high_pod("high", cards=1, spec=NEVER)).wait(2)
    assert world.remove("old-n-0").node_of("high") == "n"

    assert rounds_for(world, lambda: world.remove("high")) <= 2
    assert world.bound() == ["old-n-1"]


def test_one_victim_s_end_has_only_its_own_preemptor_decided_again(no_refreshes):
    nodes = [each for i in range(40) for each in (a_node(f"n{i}"), a_low_pod(f"low{i}", CARD_MIB, f"n{i}"))]
    world = World(*nodes, *(a_high_pod(f"h{i}", CARD_MIB) for i in range(40))).wait(2)
    assert len(world.evicted) == 40

    assert rounds_for(world, lambda: world.remove("low7")) == 1
    assert [world.node_of(name) for name in world.bound() if name.startswith("h")] == ["n7"]


@pytest.mark.parametrize(
    "pods",
    [distinct(200, cards=1), [a_pod(f"p{i:03}", cards=1) for i in range(200)]],
    ids=["distinct", "replicas"],
)
def test_a_node_that_helps_nobody_has_the_messages_rewritten_a_few_at_a_time(pods):
    world = World(*full_node(cards=1), *pods).wait(60)
    world.orders.clear()

    world.add(a_node("bare", cards=0)).wait(1)

    assert 0 < len([order for order in world.orders if isinstance(order, Report)]) < 100
    for _ in range(50):
        world.wait(1)
    assert {world.pod(pod["metadata"]["name"])["status"]["conditions"][0]["message"][:3] for pod in pods} == {
        "0/2"
    }


def test_shapes_that_keep_being_woken_in_vain_do_not_starve_the_pods_behind_them():
    """Only an attempt shows that these gangs do not fit: each member would."""
    gangs = [pod for i in range(80) for pod in a_gang(f"g{i}", 2, spec={"priority": HIGH, **NEVER})]
    world = World(*full_node(cards=2), *gangs).remove("old-n-0")
    world.publish("pod", merged(a_pod("small", 1000), {"metadata": {"uid": "small"}}))

    for tick in range(400):  # A release for each round, which is more than they can follow.
        brief = merged(a_running_pod("brief", 100, card=0), {"metadata": {"uid": f"brief{tick}"}})
        world.publish("pod", brief)
        world.publish("pod", brief | {"status": {"phase": "Succeeded"}})
        world.now += 0.002
        world.offline.step(world.now)

    assert "pod/small" in world.view.seats


def test_a_pod_over_its_quota_blocks_nobody_and_keeps_its_place(no_refreshes):
    world = World(*full_node(cards=2), a_quota(CARD_MIB, namespace="team"))
    world.add(a_pod("first", cards=1, namespace="team")).wait(1).add(
        a_pod("second", cards=1, namespace="team")
    )
    world.wait(1).add(*distinct(5, cards=1))

    assert world.remove("old-n-0").remove("old-n-1").bound() == ["first", "p000"]
    assert world.remove("first").bound() == ["p000", "second"]


def test_a_preemptor_over_its_quota_gets_the_room_that_it_lacked(no_refreshes):
    tenants = [a_running_pod(f"old-{i}", CARD_MIB, card=i, spec={"priority": HIGH}) for i in range(2)]
    mate = a_low_pod("mate", CARD_MIB, "small", namespace="team")
    world = World(a_node(cards=2), a_node("small"), *tenants, mate, a_quota(2 * CARD_MIB, namespace="team"))
    world.add(a_high_pod("high", cards=2, namespace="team"), a_pod("low", cards=2, spec=NEVER))

    assert world.remove_all(["old-0", "old-1"]).evicted == ["mate"]
    assert world.finish().bound() == ["high"]


def test_a_preemptor_whose_quota_no_eviction_frees_sleeps_through_a_release(no_refreshes):
    mate = a_running_pod("mate", CARD_MIB, namespace="team", spec={"priority": HIGH})
    lows = a_low_pod("a", 8000, card=1), a_low_pod("b", 8000, card=1)
    world = World(a_node(cards=2), mate, *lows, a_quota(CARD_MIB, namespace="team"))
    world.add(a_high_pod("high", 1000, namespace="team"))

    assert rounds_for(world, lambda: world.remove("a")) == 0


@pytest.mark.parametrize("newcomers", [[], distinct(2, "new", mib=16_000)], ids=["idle", "later pods"])
def test_a_worker_that_stalls_on_one_sleeper_does_not_hide_the_next(newcomers, no_refreshes):
    world = RecordedWorld(*full_node(cards=2), *distinct(2, cards=1)).wait(5)
    stalling, *world.workers = world.workers
    racing, world.offline.step = world.offline.step, lambda _: False
    world.remove_all(["old-n-0", "old-n-1"]).add(*newcomers)
    at_once(stalling.mirror.advance())
    assert world.begin_round(stalling)  # It never commits.
    world.offline.step = racing
    if newcomers:
        world.now += 2  # The others were busy, and look only now.

    assert world.wait(0.1).wait(1.5).node_of("p001") == "n"


class Model:
    """One sequential scheduler on one card each: after every change it walks the whole queue by rank."""

    def __init__(self, pools):
        self.free, self.pools = dict.fromkeys(pools, CARD_MIB), pools
        self.waiting, self.placed = [], {}

    def serve(self, node_of):
        """Yield who is served. Which of the nodes that fit it gets is the packing's business."""
        for pod in sorted(self.waiting):
            *_, name, mib, pool = pod
            fitting = [
                node for node, free in self.free.items() if free >= mib and pool in ("", self.pools[node])
            ]
            assert node_of(name) in (fitting or [None]), name
            if fitting:
                self.waiting.remove(pod)
                self.placed[name] = node_of(name), mib
                self.free[node_of(name)] -= mib
                yield name

    def end(self, name):
        node, mib = self.placed.pop(name)
        self.free[node] += mib


@pytest.mark.parametrize("seed", range(12))
def test_three_workers_serve_in_the_order_of_a_sequential_model(seed, no_refreshes):
    dice = random.Random(seed)
    pools = {f"n{i}": dice.choice("ab") for i in range(3)}
    model, served = Model(pools), 0
    world = RecordedWorld(*(a_node(name, labels={"pool": pool}) for name, pool in pools.items()), seed=seed)

    for number in range(90):
        world.now += 1
        if model.placed and dice.random() < 0.22:
            ending = dice.sample(sorted(model.placed), min(len(model.placed), dice.choice((1, 1, 3))))
            world.remove_all(ending)
            for name in ending:
                model.end(name)
        else:
            priority, mib = dice.choice((0, 0, 0, 5)), dice.choice((4000, 4000, 7000, 12_000))
            pool, deadline = dice.choice(("", "", "a", "b")), dice.choice((None, None, None, 5000, 9000))
            spec = {"priority": priority, **NEVER} | ({"nodeSelector": {"pool": pool}} if pool else {})
            notes = sla(f"{deadline}s") if deadline else {}
            world.add(
                a_pod(f"p{number}", mib, spec=spec, annotations=notes, labels={"run": dice.choice("xy")})
            )
            due = number + deadline if deadline else float("inf")
            model.waiting.append((-priority, due, number, f"p{number}", mib, pool))
        served += len(list(model.serve(world.node_of)))

    assert served > 15
    assert len(model.waiting) > 5
