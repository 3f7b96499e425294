"""What a queue may hold, and which queue a pod is in."""

import gc
from weakref import ref

import pytest

from scheduler.core.queues.accounts import accounts_of
from schemas import keys
from schemas.orders import Order
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import KAI, VOLCANO, a_controller, a_gang, a_group, members, pods_of
from tests.support.queues import (
    MAKERS,
    SERVING_ALL,
    Teams,
    a_definition,
    a_kai_queue,
    a_volcano_queue,
    an_own_queue,
    in_queue,
    pods_in,
)

pytestmark = pytest.mark.usefixtures("no_refreshes")
every_dialect = pytest.mark.parametrize("dialect", MAKERS)
FIXED = {keys.PREEMPTIBLE: "false"}


@every_dialect
def test_a_limit_holds_and_its_pods_say_so_with_numbers_and_ask_for_no_node(dialect):
    world = Teams(a_node(cards=8), MAKERS[dialect]("a", limit=2), *pods_in("a", 5, dialect))
    condition = world.condition("a-4")
    assert world.running() == {"a": 2}
    assert condition["reason"] == "Waiting"
    assert "exceeds the limit of queue a (" in condition["message"]
    assert "held 2, asked 1, limit 2)" in condition["message"]
    assert world.remove("a-0").running() == {"a": 2}
    assert world.rebuild().running() == {"a": 2}


def test_a_limit_counts_a_terminating_pod_until_it_is_gone():
    world = Teams(a_node(cards=8), an_own_queue("a", limit=1), *pods_in("a", 2))
    assert world.terminate("a-0", grace=10**6).bound() == ["a-0"]
    assert world.remove("a-0").bound() == ["a-1"]


def test_a_parents_limit_is_the_sum_of_its_leaves_and_follows_a_move():
    tree = [an_own_queue("p", limit=2), an_own_queue("a", parent="p"), an_own_queue("b", parent="p")]
    world = Teams(a_node(cards=8), *tree, *pods_in("a", 2), preemption=False).add(*pods_in("b", 3))
    assert "limit of queue p, above b" in world.message("b-0")
    assert world.change("a", {"spec": {"parent": None}}, "allot-queue").running() == {"a": 2, "b": 2}


@pytest.mark.parametrize("mib", [16384, 24564, 40960, 81559])
def test_parts_of_cards_add_up_exactly(mib):
    world = Teams(a_node(cards=4, mib=mib), a_kai_queue("a", 0.3))
    world.add_in_turn(*(in_queue("a", f"a-{n}", "kai", percent=n, annotations=FIXED) for n in (10, 20, 1)))
    assert world.bound() == ["a-10", "a-20"]
    assert (
        "is not preemptible, and exceeds the quota of queue a (GPUs: held 0.3, asked 0.01"
        in world.message("a-1")
    )
    assert world.add(in_queue("a", "a-borrower", "kai", percent=50)).node_of("a-borrower")


@pytest.mark.parametrize("half", [{"mib": 8192}, {"percent": 50}, {"mib": 100, "cores": 50}])
def test_a_part_of_a_card_is_the_larger_of_its_memory_and_its_cores(half):
    assert Teams(a_node(cards=4), a_kai_queue("a", limit=0.5), *pods_in("a", 2, "kai", **half)).running() == {
        "a": 1
    }


def test_a_pod_goes_to_the_cards_on_which_it_stays_within_the_limit():
    world = Teams(a_node("small"), a_node("large", mib=81920), an_own_queue("a", limit=0.2))
    assert world.add(*pods_in("a", 3, mib=8192)).running() == {"a": 2}
    assert world.node_of("a-0") == world.node_of("a-1") == "large"


@pytest.mark.parametrize(
    ("dialect", "queue", "asks"),
    [
        ("kai", a_kai_queue("a", resources={"cpu": {"limit": 2000}}), {"cpu": 1}),
        ("kai", a_kai_queue("a", resources={"memory": {"limit": 2000}}), {"memory": "1G"}),
        (
            "allot",
            an_own_queue("a", resources={"memory": {"limit": "2Gi"}}),
            {"memory": "1Gi", "cards": None},
        ),
        (
            "volcano",
            a_volcano_queue("a", capability={"cpu": "500m", "memory": "0"}),
            {"cpu": "250m", "memory": "1G"},
        ),
        ("volcano", a_volcano_queue("a", capability={"pods": 2}), {"cards": None}),
        ("volcano", a_volcano_queue("a", capability={"nvidia.com/gpumem": "8k"}), {"mib": 4000}),
    ],
)
def test_other_resources_are_limited_in_the_units_of_each_dialect(dialect, queue, asks):
    assert Teams(a_node(cards=8), queue, *pods_in("a", 4, dialect, **asks)).running() == {"a": 2}


def test_what_a_kai_queue_leaves_out_is_forbidden():
    queue = a_kai_queue("a", 1)
    del queue["spec"]["resources"]["cpu"]
    world = Teams(a_node(cards=2), queue, in_queue("a", "a-0", "kai"), in_queue("a", "a-1", "kai", cpu=1))
    assert world.bound() == ["a-0"]
    assert "(cpu: held 0, asked 1, limit 0)" in world.message("a-1")


def test_a_gang_above_the_limit_asks_for_no_node_even_where_nodes_run_out_first():
    world = Teams(a_node(cards=2), an_own_queue("a", limit=3), *a_gang("a", 4, labels={keys.QUEUE: "a"}))
    condition = world.condition("a-0")
    assert condition["reason"] == "Waiting"
    assert "Its minimum exceeds the limit of queue a (GPUs: held 0, asked 4, limit 3)" in condition["message"]


def test_a_high_pod_preempts_its_own_queue_for_room_below_the_limit():
    world = Teams(a_node(cards=8), an_own_queue("a", limit=1), *pods_in("a", 1))
    world.add(in_queue("a", "a-high", spec={"priority": 9}))
    assert world.evicted == ["a-0"]
    assert world.finish().bound() == ["a-high"]


def test_guarantees_stay_idle_together_and_nothing_else_does():
    queues = an_own_queue("g", guarantee=3), an_own_queue("a"), an_own_queue("b")
    world = Teams(a_node(cards=8), *queues, *pods_in("a", 8), *pods_in("b", 8))
    assert sum(world.running().values()) == 5
    assert "would take what other queues are guaranteed" in world.message("a-7")
    assert world.add(*pods_in("g", 3)).running()["g"] == 3
    assert world.evicted == []


def test_a_pod_that_takes_any_model_goes_where_its_queue_has_room():
    nodes = [a_node(model.lower(), [{"type": f"NVIDIA {model}"}] * 4) for model in ("H100", "A10")]
    queue = an_own_queue("a", models={"H100": {"quota": 1, "limit": 2}, "A10": {"quota": 2, "limit": 3}})
    world = Teams(*nodes, queue, *pods_in("a", 3))
    assert sorted(map(world.node_of, world.bound())) == ["a10", "a10", "h100"]
    world.add(*pods_in("a", range(3, 8)))
    assert sorted(map(world.node_of, world.bound())) == ["a10"] * 3 + ["h100"] * 2
    condition = world.condition("a-7")
    assert condition["reason"] == "Waiting"
    assert "(H100: held 2, asked 1, limit 2)" in condition["message"]
    assert world.remove("a-0").running() == {"a": 5}


def test_a_group_that_has_started_keeps_its_min_resources():
    def job(name):
        return a_group(name, 1, queue="q", minResources={"nvidia.com/gpu": "2"}), *members(name, 1)

    world = Teams(a_node(cards=8), a_volcano_queue("q", limit=2), *job("x"), *job("y"))
    assert world.bound() == ["x-0"]
    assert "kept for others 1, asked 2, limit 2" in world.message("y-0")
    assert world.add(*members("x", range(1, 2))).bound() == ["x-0", "x-1"]
    assert world.remove("x-1").bound() == ["x-0"]
    assert world.remove("x-0").bound() == ["y-0"]


def test_an_edited_label_does_not_move_a_charge():
    world = Teams(a_node(cards=8), an_own_queue("a", limit=1), an_own_queue("b"), *pods_in("a", 2))
    world.change("a-0", {"metadata": {"labels": {keys.QUEUE: "b", "kueue.x-k8s.io/managed": "true"}}})
    assert world.bound() == world.rebuild().bound() == ["a-0"]


def test_pods_that_another_scheduler_placed_count():
    running = a_running_pod("theirs", 16384, labels={keys.KAI_QUEUE: "a"})
    world = Teams(a_node(cards=8), running, a_kai_queue("a", limit=2), *pods_in("a", 3, "kai"))
    assert world.running() == {"theirs": 1, "a": 1}
    assert world.remove("theirs").running() == {"a": 2}


_JOB = a_controller("Job", labels={keys.KAI_QUEUE: "q"}, spec=KAI)
_NAMESPACE = {"kind": "Namespace", "metadata": {"name": "default", "annotations": {keys.VOLCANO_QUEUE: "q"}}}


@pytest.mark.parametrize(
    ("queue", "manifests"),
    [
        (a_kai_queue("q", limit=0), [_JOB, *pods_of(_JOB, 1)]),
        (a_kai_queue("q", limit=0), [a_group("g", 1, "kai", queue="q"), *members("g", 1, "kai")]),
        (a_kai_queue("q", limit=0), [a_pod("p", cards=1, labels={"project": "q"}, spec=KAI)]),
        (a_kai_queue("default-queue", limit=0), [a_pod("p", cards=1, spec=KAI)]),
        (a_volcano_queue("q", limit=0), [a_group("g", 1, queue="q"), *members("g", 1)]),
        (a_volcano_queue("q", limit=0), [_NAMESPACE, a_pod("p", cards=1, spec=VOLCANO)]),
        (a_volcano_queue("default", limit=0), [a_pod("p", cards=1, spec=VOLCANO)]),
        (an_own_queue("q", limit=0, namespaces=["default"]), [a_pod("p", cards=1)]),
        (
            an_own_queue("q", limit=0, namespaces=["default"]),
            [a_pod("p", cards=1, labels={keys.KAI_QUEUE: "x"})],
        ),
    ],
)
def test_a_pod_finds_its_queue_by_its_dialects_rules(queue, manifests):
    world = Teams(a_node(), queue, *manifests, **SERVING_ALL).wait(5)
    assert f"limit of queue {queue['metadata']['name']} " in world.message(manifests[-1]["metadata"]["name"])


def test_pods_without_a_queue_are_placed_as_before():
    world = Teams(a_node(cards=8), an_own_queue("q", limit=0), **SERVING_ALL)
    world.add(a_definition("volcano"), kind="volcano-queue-crd")
    world.add(
        a_pod("plain", cards=1),
        a_pod("no-default", cards=1, spec=VOLCANO),
        in_queue("q", "no-crd", "kai"),
        in_queue("q", "kueues", labels={"kueue.x-k8s.io/podset": "main"}),
    )
    assert world.wait(5).bound() == ["kueues", "no-crd", "no-default", "plain"]


@every_dialect
def test_a_pod_waits_for_a_queue_that_is_missing(dialect):
    world = (
        Teams(a_node()).add(a_definition(dialect), kind=f"{dialect}-queue-crd").add(*pods_in("a", 1, dialect))
    )
    assert 'Queue "a" (' in world.message("a-0").replace("'", '"')
    assert world.add(MAKERS[dialect]("a")).bound() == ["a-0"]


_DEEP = [an_own_queue(f"d{i}", parent=f"d{i + 1}") for i in range(20)] + [an_own_queue("d20")]


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ([an_own_queue("x", parent="gone")], "which was not found"),
        ([an_own_queue("x", parent="y"), an_own_queue("y", parent="x")], "is its own ancestor"),
        ([an_own_queue("x"), an_own_queue("y", parent="x")], "only a leaf takes pods. Use one, such as y"),
        ([an_own_queue("x", parent="y"), an_own_queue("y", closed=True)], "is below y, which is closed"),
        ([an_own_queue("x", namespaces=["theirs"])], "does not list the namespace default"),
        ([an_own_queue("x", "4 cards")], "resources.gpu.quota"),
        ([an_own_queue("x", 4, limit=2)], "quota is above its limit"),
        ([an_own_queue("x", resources={"gpus": {"limit": 1}})], "Write gpu, cpu, memory"),
        (
            [an_own_queue("x", parent="y"), an_own_queue("y", reclaimMinRuntime="5")],
            "below y, which cannot be read",
        ),
        ([an_own_queue("x", parent="d0"), *_DEEP], "more than 16 levels deep"),
    ],
)
def test_a_broken_branch_fails_only_its_own_pods(broken, words):
    world = Teams(a_node(cards=2), *broken, an_own_queue("a"), *pods_in("x", 1), *pods_in("a", 1))
    condition = world.condition("x-0")
    assert world.bound() == ["a-0"]
    assert condition["reason"] == "Waiting"
    assert words in condition["message"]


@pytest.mark.parametrize(
    ("key", "model", "matches"),
    [
        ("A10", "NVIDIA-NVIDIA A10", True),
        ("A10", "NVIDIA A100-SXM4-80GB", False),
        ("A10", "NVIDIA A10G", False),
        ("a100 sxm4", "NVIDIA A100-SXM4-80GB", True),
        ("NVIDIA-H100-80GB-HBM3", "NVIDIA-NVIDIA H100 80GB HBM3", True),
        ("L4", "NVIDIA L40S", False),
    ],
)
def test_a_model_is_named_by_whole_words(key, model, matches):
    queue = an_own_queue("a", models={key: {"limit": 0}})
    assert Teams(a_node(cards=[{"type": model}]), queue, *pods_in("a", 1)).bound() == (
        [] if matches else ["a-0"]
    )


@pytest.mark.parametrize("first", ["full", "missing"])
def test_a_waiting_pod_follows_its_namespace_to_another_queue(first):
    def namespace(queue):
        return {"metadata": {"name": "default", "annotations": {keys.VOLCANO_QUEUE: queue}}}

    queues = a_volcano_queue("full", limit=0), a_volcano_queue("free")
    world = Teams(a_node(), *queues, **SERVING_ALL).add(namespace(first), kind="namespace")
    assert world.add(a_pod("p", cards=1, spec=VOLCANO)).wait(5).bound() == []
    assert world.change("default", namespace("free"), "namespace").wait(5).bound() == ["p"]


@pytest.mark.parametrize("resource", ["gpu", "nvidia.com/gpu"])
def test_the_cards_of_the_stock_device_plugin_count(resource):
    node = a_node(cards=0, allocatable={"nvidia.com/gpu": "8"})
    node["metadata"]["annotations"] = {}
    queue = an_own_queue("a", resources={resource: {"limit": 2}})
    world = Teams(node, queue, *pods_in("a", 4), stock_plugin_nodes=("kubernetes.io/hostname",))
    assert world.running() == {"a": 2}


def test_the_mig_instances_of_the_stock_device_plugin_count():
    node = a_node(cards=0, allocatable={"nvidia.com/mig-3g.40gb": "8"})
    containers = [{"name": "c", "resources": {"limits": {"nvidia.com/mig-3g.40gb": "1"}}}]
    world = Teams(node, a_kai_queue("a", limit=1), *pods_in("a", 4, "kai", containers=containers))
    assert world.running() == {"a": 2}


@pytest.mark.parametrize("other", ["b", "missing"])
def test_a_pod_that_is_older_than_its_namespaces_queue_leaves_it_only_for_one_that_it_may_use(other):
    queues = an_own_queue("a", limit=1, namespaces=["default"]), an_own_queue("b", namespaces=["b"])
    world = Teams(a_node(cards=8), a_pod("a-old", cards=1)).add(*queues).add(*pods_in("a", 1))
    world.change("a-old", {"metadata": {"labels": {keys.QUEUE: other}}})
    assert world.rebuild().bound() == ["a-old"]


def test_a_label_that_is_edited_before_the_pod_is_bound_does_not_move_its_charge():
    queues = an_own_queue("a", limit=1), an_own_queue("b")
    world = Teams(a_node("m"), a_node("n"), *queues, *pods_in("a", 1), stalled=[Order])
    world.change("a-0", {"metadata": {"labels": {keys.QUEUE: "b"}}}).add(in_queue("a", "a-1"))
    assert [seat.charge.queue for seat in world.view.seats.values()].count("allot/a") == 1


@pytest.mark.parametrize("scheduler", [KAI, VOLCANO])
def test_pods_that_differ_only_in_their_scheduler_do_not_wait_for_each_other(scheduler):
    queues = a_volcano_queue("default", limit=0), a_kai_queue("default-queue", limit=0)
    pods = a_pod("first", cards=1, spec=scheduler), a_pod("second", cards=1)
    assert Teams(a_node(), *queues, **SERVING_ALL).add_in_turn(*pods).wait(5).bound() == ["second"]


def test_a_model_that_could_match_no_card_is_refused():
    world = Teams(a_node(), an_own_queue("a", models={"*": {"limit": 1}}), *pods_in("a", 1))
    assert "has no letter or digit" in world.message("a-0")


def test_an_edit_of_a_queue_lets_go_of_the_old_tree():
    world = Teams(a_node(), an_own_queue("a", limit=2), an_own_queue("b"), *pods_in("a", 2), *pods_in("b", 2))
    accounts = accounts_of(world.view)
    old = ref(accounts.tree.root), ref(accounts.prices)
    world.change("a", {"spec": {"weight": 2}}, "allot-queue")
    gc.collect()
    assert [each() for each in old] == [None, None]


def test_the_pods_of_a_queue_that_cannot_be_read_still_count_against_its_parents_limit():
    tree = an_own_queue("p", limit=2), an_own_queue("a", parent="p"), an_own_queue("b", parent="p")
    world = Teams(a_node(cards=8), *tree, *pods_in("a", 2), preemption=False).add(*pods_in("b", 2))
    assert world.change("a", {"spec": {"reclaimMinRuntime": "5"}}, "allot-queue").running() == {"a": 2}
    assert world.remove("a-0").running() == {"a": 1, "b": 1}


def test_a_release_below_a_limit_does_not_try_every_gang_that_outranks_another_queues_pod():
    def rounds(gangs):
        world = Teams(a_node(cards=8), an_own_queue("a", limit=2), an_own_queue("b"), *pods_in("b", 1))
        for number in range(gangs):
            world.add(*a_gang(f"a{number}", 2, labels={keys.QUEUE: "a"}, spec={"priority": 5}))
        before = world.wait(5).rounds
        assert world.remove_all(["a0-0", "a0-1"]).running() == {"a1": 2, "b": 1}
        return world.rounds - before

    assert rounds(12) == rounds(4)


def test_a_release_lets_a_pod_preempt_for_the_rest_of_the_room_below_its_limit():
    world = Teams(a_node(cards=8), an_own_queue("a", limit=2), in_queue("a", "a-low"))
    world.add(in_queue("a", "a-top", spec={"priority": 9}))
    assert world.add(in_queue("a", "a-wide", cards=2, spec={"priority": 5})).evicted == []
    assert world.remove("a-top").evicted == ["a-low"]
