"""Which pods are evicted, and where."""

import random

import pytest

from schemas.orders import Unlock
from tests.support.builders import a_container, a_node, a_pod
from tests.support.preemption import HIGH, LOW, a_budget, a_high_pod, a_low_pod
from tests.support.quotas import a_quota
from tests.support.world import World

WHOLE = 16384


def evicted(*manifests, **policy):
    return sorted(World(*manifests, **policy).evicted)


def test_the_victim_is_on_the_card_that_can_be_freed_and_its_replacement_cannot_take_it():
    world = World(
        a_node(cards=2),
        a_low_pod("a", 10000, card=0),
        a_low_pod("b", 4000, card=1),
        a_low_pod("k", 12000, card=1, priority=HIGH),
        a_high_pod("replacement", 6000, priority=LOW),
        a_high_pod("h", 12000),
    )
    assert world.evicted == ["a"]
    assert world.nominated("h") == "n"
    assert world.message("h") == "Room is held on n, until default/a has left."
    assert not world.node_of("replacement")

    world.finish()
    assert world.cards_of("h") == [0]
    assert not world.node_of("replacement") and not world.view.holds and not world.view.preemptors


def test_a_node_that_eviction_cannot_free_loses_nobody():
    first = (a_node("n1"), a_low_pod("low", 4000, "n1"), a_low_pod("high", 12000, "n1", priority=HIGH))
    assert evicted(*first, a_node("n2"), a_low_pod("other", 16000, "n2"), a_high_pod("h", 10000)) == ["other"]

    world = World(*first, a_high_pod("h", 10000))
    assert world.evicted == []
    assert world.message("h").endswith(
        "Preemption cannot help: 1 node(s) would be too full even without the pods that may be evicted."
    )


def test_no_more_are_evicted_than_needed_and_the_youngest_go():
    lows = [a_low_pod(f"low{i}", 2000, age=100 + i) for i in range(8)]
    assert evicted(a_node(), *lows, a_high_pod("h", 4000)) == ["low0", "low1"]


def test_one_large_victim_is_preferred_to_many_small_and_younger_ones():
    small = [a_low_pod(f"small{i}", 4096, card=0, age=1) for i in range(4)]
    assert evicted(a_node(cards=2), *small, a_low_pod("large", WHOLE, card=1), a_high_pod("h", WHOLE)) == [
        "large"
    ]


@pytest.mark.parametrize(
    ("chosen", "spared"),
    [
        ([(10, 5), (10, 5)], [(11, 5)]),
        ([(10, 5), (20, 5)], [(11, 5), (20, 5)]),
        ([(10, 900)], [(10, 5), (10, 5)]),
        ([(10, 5), (10, 50)], [(10, 1), (10, 60)]),
        ([(5, 900), (10, 50)], [(5, 1), (10, 60)]),
        ([(10, 5)], [(-(2**31), 5), (10, 5)]),
    ],
    ids=["top priority", "sum", "count", "start", "start of the top priority", "count at an equal sum"],
)
def test_nodes_are_compared_in_kubernetes_order(chosen, spared):
    def filled(node, pods):
        lows = (a_low_pod(f"{node}{i}", 8192, node, priority=p, age=age) for i, (p, age) in enumerate(pods))
        return a_node(node), *lows

    for good, bad in ("ab", "ba"):
        victims = evicted(*filled(good, chosen), *filled(bad, spared), a_high_pod("h", WHOLE))
        assert victims == [f"{good}{i}" for i in range(len(chosen))]


def test_the_order_in_which_pods_were_seen_does_not_matter():
    manifests = [a_node(f"n{n}", cards=2) for n in range(3)]
    manifests += [
        a_low_pod(f"p{n}{c}{i}", 4096, f"n{n}", c) for n in range(3) for c in (0, 1) for i in range(4)
    ]
    outcomes = set()
    for seed in range(8):
        world = World().add_in_turn(*random.Random(seed).sample(manifests, len(manifests)))
        outcomes.add(tuple(sorted(world.add(a_high_pod("h", 8000)).evicted)))
    assert outcomes == {("p000", "p001")}


def owned_by_a_daemonset(pod):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}


@pytest.mark.parametrize(
    "holder",
    [
        a_low_pod("x", WHOLE, priority=2_000_001_000),
        a_low_pod("x", WHOLE, priority=2_000_000_000),
        a_low_pod("x", WHOLE, annotations={"kubernetes.io/config.mirror": "hash"}),
        owned_by_a_daemonset(a_low_pod("x", WHOLE)),
    ],
    ids=["equal priority", "system-critical", "mirror", "DaemonSet"],
)
def test_protected_pods_are_never_victims(holder):
    assert evicted(a_node(), holder, a_high_pod("h", 1000, priority=2_000_001_000)) == []


def test_kube_public_and_pods_that_never_preempt_are_not_protected():
    holder = a_low_pod("x", WHOLE, namespace="kube-public", spec={"preemptionPolicy": "Never"})
    assert evicted(a_node(), holder, a_high_pod("h", 1000)) == ["x"]


def test_pods_of_other_schedulers_can_be_spared_by_a_setting():
    own = a_low_pod("own", WHOLE, card=1, age=900, spec={"schedulerName": "allot"})
    manifests = (a_node(cards=2), a_low_pod("foreign", WHOLE), own, a_high_pod("h", 1000))
    assert evicted(*manifests) == ["foreign"]
    assert evicted(*manifests, preempt_other_schedulers=False) == ["own"]


def test_a_whole_card_pod_without_an_assignment_is_counted_and_can_be_the_victim():
    stock = a_pod("stock", cards=1, spec={"nodeName": "n", "schedulerName": "default-scheduler"})
    world = World(a_node(), stock, a_high_pod("h", 1000))
    assert world.evicted == ["stock"]
    assert world.finish().cards_of("h") == [0]


@pytest.mark.parametrize(
    ("spec", "policy", "words"),
    [
        ({"preemptionPolicy": "Never"}, {}, "the pod's preemptionPolicy is Never"),
        ({}, {"preemption": False}, "it is turned off"),
        ({"nodeSelector": {"zone": "far"}}, {}, "1 node(s) failed in a way that no eviction cures"),
    ],
)
def test_a_pod_says_why_it_evicts_nobody(spec, policy, words):
    world = World(a_node(), a_low_pod("low", WHOLE), a_high_pod("h", 1000, spec=spec), **policy)
    assert world.evicted == []
    assert world.message("h").endswith(f"Preemption cannot help: {words}.")


def test_a_node_that_is_to_be_tried_later_is_no_candidate():
    stuck = a_node(annotations={"hami.io/mutex.lock": "2020-01-01T00:00:00Z,other,pod"})
    world = World(stuck, a_low_pod("low", WHOLE), stalled=[Unlock]).wait(31)

    assert world.add(a_high_pod("h", 1000)).evicted == []


def test_a_pod_is_a_victim_only_after_its_minimum_run_time():
    world = World(
        a_node(), a_low_pod("low", WHOLE, age=100), a_high_pod("h", 1000), preemption_min_runtime_seconds=300
    )
    assert "have not run for 300 s yet" in world.message("h")
    assert world.wait(198).evicted == []
    assert world.wait(1).evicted == ["low"]


def test_one_set_covers_cores_slots_cpu_memory_and_ports():
    port = [{"containerPort": 80, "hostPort": 80}]
    on_node = {"nodeName": "n", "priority": LOW}
    world = World(
        a_node(cards=[{"count": 2}], allocatable={"cpu": "4", "memory": "4Gi"}),
        a_low_pod("cores", 1000, cores=80),
        a_low_pod("bystander", 1000),
        a_pod("cpu", cpu=3, spec=on_node),
        a_pod("memory", memory="3Gi", spec=on_node),
        a_pod("port", ports=port, spec=on_node),
        a_pod("small", cpu="100m", spec=on_node),
        a_high_pod("h", 1000, cores=50, cpu=2, memory="2Gi", ports=port),
    )
    assert sorted(world.evicted) == ["cores", "cpu", "memory", "port"]
    assert world.finish().node_of("h") == "n"


def test_a_victim_for_the_cpu_that_also_frees_a_card_is_the_only_one():
    lows = (a_low_pod("young", WHOLE, age=1), a_low_pod("hungry", WHOLE, card=1, cpu=4))
    assert evicted(a_node(cards=2, allocatable={"cpu": "4"}), *lows, a_high_pod("h", 1000, cpu=1)) == [
        "hungry"
    ]


def test_the_preemptor_is_charged_once():
    phases = {"init": [a_container(8192)], "containers": [a_container(8192)]}
    assert len(evicted(a_node(), a_low_pod("a", 8192), a_low_pod("b", 8192), a_high_pod("h", **phases))) == 1


def test_quota_is_freed_in_the_pods_own_namespace_on_any_node():
    world = World(
        *(a_node(name) for name in ("a", "b", "c")),
        a_low_pod("mine-a", 4000, "a", namespace="team"),
        a_low_pod("mine-b", 4000, "b", namespace="team"),
        a_low_pod("theirs", 4000, "c", age=1),
    ).add(a_quota(namespace="team", mib=8000))
    world.add(a_high_pod("h", 8000, namespace="team"))
    assert sorted(world.evicted) == ["mine-a", "mine-b"]
    assert world.finish().node_of("h")


def test_nobody_is_evicted_for_a_card_while_the_quota_would_still_be_short():
    world = World(
        a_node("a"),
        a_node("b"),
        a_low_pod("theirs", WHOLE, "a"),
        a_low_pod("mine", WHOLE, "b", namespace="team", priority=HIGH),
    ).add(a_quota(namespace="team", mib=WHOLE))
    assert world.add(a_high_pod("h", 8000, namespace="team")).evicted == []
    assert "would not change that" in world.message("h")


def replicas(count, mib=WHOLE):
    return [a_low_pod(f"web{i}", mib, card=i * mib // WHOLE, labels={"app": "web"}) for i in range(count)]


def test_rival_preemptors_share_a_budget():
    world = World(a_node(cards=3), *replicas(3), a_budget("web", 1, app="web"))
    world.add(a_high_pod("h1", WHOLE), a_high_pod("h2", WHOLE))
    assert len(world.evicted) == 1
    assert "protected by PodDisruptionBudget default/web" in world.finish().message("h2")

    world.change("web", {"status": {"disruptionsAllowed": 1}}, kind="poddisruptionbudget")
    assert world.finish().node_of("h2")


def test_a_budget_steers_to_a_victim_of_higher_priority():
    other = a_low_pod("other", WHOLE, card=1, priority=500)
    assert evicted(
        a_node(cards=2), *replicas(2, 8192), other, a_budget("web", 1, app="web"), a_high_pod("h", WHOLE)
    ) == ["other"]


@pytest.mark.parametrize(
    ("budgets", "spared"),
    [
        ([a_budget("all", 0, selector={})], True),
        ([a_budget("none", 0) | {"spec": {}}], False),
        ([a_budget("elsewhere", 0, namespace="other", app="web")], False),
        ([a_budget("one", 5, app="web"), a_budget("two", 5, app="web")], True),
        (
            [
                a_budget("stale", 5, app="web")
                | {"metadata": {"name": "s", "namespace": "default", "generation": 2}}
            ],
            True,
        ),
    ],
    ids=["empty selector", "no selector", "other namespace", "two budgets", "status not current"],
)
def test_budgets_are_read_as_the_eviction_api_reads_them(budgets, spared):
    assert evicted(a_node(), *replicas(1), *budgets, a_high_pod("h", 1000)) == ([] if spared else ["web0"])


@pytest.mark.parametrize("relaxed", ["a", "b"])
def test_any_of_the_budgets_in_the_way_wakes_the_preemptor(relaxed):
    lows = (a_low_pod(name, 16384, card=i, namespace=name) for i, name in enumerate("ab"))
    budgets = (a_budget(name, 0, namespace=name) for name in "ab")
    world = World(a_node(cards=2), *lows, *budgets, a_high_pod("h", 16384))
    assert "protected by PodDisruptionBudget" in world.message("h")

    world.change(relaxed, {"status": {"disruptionsAllowed": 1}}, "poddisruptionbudget")
    assert world.evicted == [relaxed]
