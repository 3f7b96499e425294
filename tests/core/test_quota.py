import pytest

from scheduler.core.constraints.base import Situation
from scheduler.core.placement.attempt import Attempt
from scheduler.core.view.node import Plane
from tests.support.builders import a_container, a_node, a_pod, a_running_pod
from tests.support.quotas import a_quota, for_classes
from tests.support.world import World

MEMORY = "quota/default/nvidia.com/gpumem"


def set_limit(world, mib, name="gpus"):
    return world.change(name, {"spec": {"hard": {"limits.nvidia.com/gpumem": str(mib)}}}, "resourcequota")


def charged(world):
    return world.view.shared(MEMORY, Plane.BOTH)


def attempt_for(world, name, plane=Plane.BOTH):
    pod = next(pod for pod in world.view.pods.values() if pod.name == name)
    return Attempt(Situation(world.view, pod, world.view.request(pod), world.now, plane))


def test_a_pod_over_quota_names_it_with_numbers_and_buys_no_node():
    world = World(a_node(), a_quota(10000)).add_in_turn(a_pod("a", 6000), a_pod("b", 4001), a_pod("c", 4000))

    assert world.bound() == ["a", "c"]
    assert world.condition("b")["reason"] == "Waiting"
    assert world.message("b") == (
        "The pod exceeds quota default/gpus "
        "(limits.nvidia.com/gpumem: used 10000, asked 4001, limit 10000 MiB)."
    )


@pytest.mark.parametrize("ask", [{"mib": 6000}, {"percent": 50}])
@pytest.mark.parametrize("nodes", [[], [a_node(spec={"unschedulable": True})]], ids=["no node", "cordoned"])
def test_it_buys_no_node_either_when_there_is_none_for_it(nodes, ask):
    world = World(*nodes, a_quota(0), a_pod("a", **ask))

    assert world.condition("a")["reason"] == "Waiting"


@pytest.mark.parametrize(
    "relief",
    [
        lambda world: world.remove("a"),
        lambda world: world.change("a", {"status": {"phase": "Succeeded"}}),
        lambda world: set_limit(world, 12000),
        lambda world: world.remove("gpus", "resourcequota"),
        lambda world: world.change("gpus", {"spec": {"hard": None}}, "resourcequota"),
        lambda world: world.change("gpus", {"spec": {"scopes": ["Terminating"]}}, "resourcequota"),
    ],
    ids=["pod deleted", "pod finished", "limit raised", "quota deleted", "limit removed", "scope narrowed"],
)
def test_a_waiting_pod_is_woken_by_what_frees_quota(relief):
    world = World(a_node(), a_quota(10000)).add_in_turn(a_pod("a", 6000), a_pod("b", 6000))
    assert not world.node_of("b")

    assert relief(world).node_of("b")


def test_a_pod_that_waits_for_a_node_stops_asking_for_one_when_the_quota_runs_out():
    world = World(a_node(), a_pod("big", 20000))
    assert world.condition("big")["reason"] == "Unschedulable"

    assert world.add(a_quota(19000)).condition("big")["reason"] == "Waiting"
    assert set_limit(world, 21000).condition("big")["reason"] == "Unschedulable"
    assert world.add(a_pod("small", 2000)).condition("big")["reason"] == "Waiting"


def test_another_namespace_neither_counts_nor_wakes():
    world = World(a_node(), a_quota(1000), a_pod("waits", 2000))
    before = world.rounds

    world.add(a_pod("other", 8000, namespace="lab")).remove("other")

    assert world.rounds == before + 1
    assert world.add(a_pod("fits", 1000)).bound() == ["fits"]


def test_a_limit_of_zero_means_none_and_no_limit_means_any():
    world = World(a_node(), a_quota(0), a_pod("a", 1), a_pod("b", 1, namespace="lab"), a_pod("cpu", cpu=1))

    assert world.bound() == ["b", "cpu"]


def test_cores_are_limited_too_and_a_pod_that_takes_none_passes():
    world = World(a_node(cards=2), a_quota(cores=50), a_running_pod("old", 1000, cores=60))
    world.add(a_pod("some", 1000, cores=1), a_pod("none", 1000))

    assert world.bound() == ["none", "old"]
    assert "limits.nvidia.com/gpucores: used 60, asked 1, limit 50 cores)" in world.message("some")


def test_whole_cards_and_percentages_are_charged_what_they_take():
    world = World(a_node(), a_quota(10000), a_pod("whole", cards=1), a_pod("most", percent=75))

    assert "asked 16384, limit 10000" in world.message("whole")
    assert "asked 12288, limit 10000" in world.message("most")
    assert world.add(a_pod("half", percent=50)).bound() == ["half"]
    assert charged(world) == 8192


@pytest.mark.parametrize(
    "nodes",
    [
        [a_node("big", mib=80000), a_node("small", mib=8000)],
        [a_node("mixed", [{"devmem": 80000}, {"devmem": 8000}])],
    ],
)
def test_a_percentage_goes_to_the_card_on_which_the_quota_allows_it(nodes):
    world = World(*nodes, a_quota(10000), a_pod("a", cards=1))

    assert charged(world) == 8000
    assert "used 8000, asked 8000" in world.add(a_pod("b", cards=1)).message("b")


def test_nodes_whose_cards_cost_too_much_are_counted_beside_the_full_ones():
    world = World(a_node("big", mib=80000), a_node("small", mib=8000), a_quota(20000))
    world.add_in_turn(a_pod("a", cards=1), a_pod("b", cards=1))

    assert world.condition("b")["reason"] == "Waiting"
    assert "1 node(s) had cards on which the pod exceeds quota default/gpus" in world.message("b")
    assert "used 8000, asked 80000, limit 20000" in world.message("b")
    assert set_limit(world, 88000).node_of("b") == "big"


@pytest.mark.parametrize(
    ("pod", "cost"),
    [
        ({"containers": [a_container(6000), a_container(6000)]}, 12000),
        ({"mib": 6000, "cards": 2}, 12000),
        ({"init": [a_container(7000)], "containers": [a_container(3000), a_container(3500)]}, 7000),
        ({"init": [a_container(2000, sidecar=True), a_container(7000)], "mib": 3000}, 9000),
        ({"containers": [a_container(percent=25, cards=2), a_container(1000)]}, 9192),
    ],
)
def test_every_card_and_container_is_charged(pod, cost):
    world = World(a_node(cards=2), a_quota(cost - 1), a_pod("a", **pod))
    assert f"used 0, asked {cost}," in world.message("a")

    assert set_limit(world, cost).node_of("a")
    assert charged(world) == cost


def test_an_init_container_that_has_ended_is_no_longer_charged():
    world = World(a_node(), a_quota(12000), a_pod("a", 4000, init=[a_container(12000)])).add(a_pod("b", 1000))
    assert not world.node_of("b")

    ended = [{"name": "init0", "state": {"terminated": {"exitCode": 0}}}]
    assert world.change("a", {"status": {"initContainerStatuses": ended}}).node_of("b")
    assert charged(world) == 5000


def test_every_quota_that_applies_must_pass():
    quotas = a_quota(9000, name="loose"), a_quota(5000, name="tight"), a_quota(cores=10, name="cores")
    world = World(a_node(), *quotas, a_pod("a", 6000, cores=20))

    assert "default/cores" in world.message("a") and "default/tight" in world.message("a")
    assert "default/tight" in world.remove("loose", "resourcequota").remove("cores", "resourcequota").message(
        "a"
    )
    assert world.remove("tight", "resourcequota").node_of("a")


_ELSEWHERE = {"topologyKey": "zone", "labelSelector": {}, "namespaceSelector": {}}
_PREFERRED = {
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": _ELSEWHERE}]
}
_VARIETY = {
    "plain": {},
    "cpu": {"cpu": 1},
    "job": {"spec": {"activeDeadlineSeconds": 60}},
    "gold": {"spec": {"priorityClassName": "gold"}},
    "tin": {"spec": {"priorityClassName": "tin", "activeDeadlineSeconds": 60}},
    "nosy": {"spec": {"affinity": {"podAntiAffinity": _PREFERRED}}},
}


@pytest.mark.parametrize(
    ("spec", "covered"),
    [
        ({"scopes": ["Terminating"]}, "job tin"),
        ({"scopes": ["NotTerminating"]}, "plain cpu gold nosy"),
        ({"scopes": ["BestEffort"]}, "plain job gold tin nosy"),
        ({"scopes": ["NotBestEffort"]}, "cpu"),
        ({"scopes": ["CrossNamespacePodAffinity"]}, "nosy"),
        ({"scopes": ["PriorityClass"]}, "gold tin"),
        ({"scopes": ["VolumeAttributesClass"]}, ""),
        ({"scopeSelector": for_classes("In", "gold", "silver")}, "gold"),
        ({"scopeSelector": for_classes("NotIn", "gold")}, "plain cpu job tin nosy"),
        ({"scopeSelector": for_classes("DoesNotExist")}, "plain cpu job nosy"),
        ({"scopes": ["Terminating"], "scopeSelector": for_classes("Exists")}, "tin"),
    ],
)
def test_scopes_select_the_pods_that_are_limited_and_counted(spec, covered):
    pods = [a_pod(name, 1000, labels={"name": name}, **fields) for name, fields in _VARIETY.items()]
    covered = covered.split()

    assert World(a_node(), a_quota(0, **spec), *pods).bound() == sorted(_VARIETY.keys() - covered)
    assert len(World(a_node(), a_quota(1000 * len(covered), **spec), *pods).bound()) == 6
    if covered:
        assert len(World(a_node(), a_quota(1000 * len(covered) - 1, **spec), *pods).bound()) == 5


def test_a_running_pod_that_leaves_a_scope_frees_its_quota():
    world = World(a_node(), a_quota(6000, scopes=["NotTerminating"]), a_pod("a", 6000)).add(a_pod("b", 6000))
    assert not world.node_of("b")

    assert world.change("a", {"spec": {"activeDeadlineSeconds": 60}}).node_of("b")


@pytest.mark.parametrize("spec", [{}, {"scopes": ["NotTerminating"]}], ids=["unscoped", "scoped"])
def test_a_terminating_pod_keeps_its_quota_now_but_not_next(spec):
    world = World(a_node(), a_quota(6000, **spec), a_pod("a", 6000)).add(a_pod("b", 6000))
    assert attempt_for(world, "b", Plane.NEXT).veto()

    assert not world.terminate("a").node_of("b")
    assert attempt_for(world, "b").veto()
    assert not attempt_for(world, "b", Plane.NEXT).veto()
    assert world.remove("a").node_of("b")


def test_eviction_is_a_cure_only_for_a_pod_that_fits_the_limit_alone():
    world = World(a_node(), a_quota(6000), a_pod("a", 6000)).add(a_pod("b", 6000), a_pod("c", 6001))

    assert attempt_for(world, "b").veto().evictable
    assert not attempt_for(world, "c").veto().evictable


def test_a_running_pod_without_an_assignment_is_charged_its_request():
    blind = a_pod("blind", 5000, spec={"nodeName": "other"})

    assert "used 5000, asked 2000" in World(a_node(), a_quota(6000), blind, a_pod("a", 2000)).message("a")


def test_usage_that_cannot_be_known_is_not_taken_for_zero():
    blind = a_pod("blind", cards=1, spec={"nodeName": "other"})
    world = World(a_node(), a_quota(6000), blind, a_pod("a", 2000))

    assert "default/blind takes an unknown amount of nvidia.com/gpumem" in world.message("a")
    assert world.remove("blind").node_of("a")


@pytest.mark.parametrize(("limit", "mib"), [("16Gi", 16384), ("20k", 20000), ("1536Mi", 1536), ("8G", 7629)])
def test_a_limit_with_a_suffix_is_enforced_as_it_was_meant(limit, mib):
    world = World(a_node(mib=80000), a_quota(limit)).add_in_turn(a_pod("over", mib + 1), a_pod("fits", mib))

    assert world.bound() == ["fits"]
    assert ("ambiguous" in world.message("over")) == (limit == "8G")


@pytest.mark.parametrize(
    ("pod", "field"),
    [
        ({"annotations": {"gpu-fraction": "0.5"}}, "KAI's annotation gpu-fraction"),
        ({"annotations": {"gpu-memory": "2000"}}, "KAI's annotation gpu-memory"),
        ({"limits": {"volcano.sh/vgpu-number": 1}}, "Volcano's resource volcano.sh/vgpu-number"),
        ({"limits": {"volcano.sh/gpu-memory": 2000}}, "Volcano's resource volcano.sh/gpu-memory"),
    ],
)
def test_a_request_that_the_webhook_did_not_rewrite_never_runs_without_its_gpu(pod, field):
    offered = {"volcano.sh/vgpu-number": "10", "volcano.sh/gpu-memory": "16000"}
    world = World(a_node(allocatable=offered), a_pod("a", **pod), a_pod("plain"))

    assert world.bound() == ["plain"]
    assert world.condition("a")["reason"] == "Refused"
    assert world.message("a").startswith(f"{field} was not rewritten") and "allot webhook" in world.message(
        "a"
    )
