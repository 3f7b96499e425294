"""Which nodes and cards refuse a pod, what it is told, and what wakes it."""

import pytest

from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.world import World

TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


def test_the_message_gives_every_cause_with_its_count_and_its_numbers():
    nodes = [
        a_node("tight"),
        a_node("other", cards=[{"type": "NVIDIA T4"}]),
        a_node("tainted", spec={"taints": [TAINT]}),
    ]
    pod = a_pod("a", 8000, annotations={"nvidia.com/nouse-gputype": "T4"})

    condition = World(*nodes, a_running_pod("r", 12384, "tight"), pod).condition("a")

    assert condition["reason"] == "Unschedulable"
    assert condition["message"].startswith(
        "0/3 nodes are available: 1 node(s) had the wrong card type, 1 node(s) had untolerated taint "
        "{gpu: yes}, 1 node(s) lacked free GPU memory (needs 8000 MiB, best card has 4000)."
    )


def test_an_unhealthy_card_is_passed_over_and_named_until_it_recovers():
    world = World(a_node(cards=[{"health": False}, {}]), a_pod("a", 16384), a_pod("b", 16384))
    assert world.cards_of("a") == [1]
    assert "unhealthy card" in world.message("b")

    assert world.change("n", a_node(cards=2), kind="node").cards_of("b") == [0]


def test_a_cordoned_card_is_passed_over():
    world = World(
        a_node(cards=2, annotations={"hami.io/device-cordon": "GPU-n-0"}), a_pod("a"), a_pod("b", 1)
    )

    assert world.cards_of("b") == [1]


def test_a_pod_created_while_the_only_node_is_away_binds_when_it_returns():
    world = World(a_node()).remove("n", kind="node").add(a_pod("a", 4000)).wait(180)
    assert "the cluster has no nodes" in world.message("a")

    assert world.add(a_node()).node_of("a") == "n"


@pytest.mark.parametrize(
    ("annotation", "value", "node"),
    [
        ("nouse-gputype", "T4", "a100"),
        ("nouse-gputype", "a100", "t4"),
        ("nouse-gputype", "T4,A100", None),
        ("use-gputype", "V100,t4", "t4"),
        ("use-gpuuuid", "GPU-t4-0", "t4"),
        ("nouse-gpuuuid", "GPU-a100-0", "t4"),
        ("nouse-gpuuuid", "GPU-a100-0,GPU-t4-0", None),
        ("vgpu-mode", "mps", None),
    ],
)
def test_cards_are_filtered_by_type_id_and_mode(annotation, value, node):
    nodes = a_node("t4", cards=[{"type": "NVIDIA Tesla T4"}]), a_node("a100", cards=[{"type": "NVIDIA A100"}])

    assert (
        World(*nodes, a_pod("a", 1000, annotations={f"nvidia.com/{annotation}": value})).node_of("a") == node
    )


def test_numa_bind_keeps_a_containers_cards_on_one_numa_node():
    bind = {"nvidia.com/numa-bind": "true"}
    node = a_node(cards=[{"numa": 0}, {"numa": 1}, {"numa": 1}, {"numa": 2}])
    world = World(node).add_in_turn(*(a_pod(name, cards=2, annotations=bind) for name in "ab"))

    assert sorted(world.cards_of("a")) == [1, 2]
    assert "on one NUMA node" in world.message("b")


@pytest.mark.parametrize(
    ("asks", "field"),
    [
        ({"mib": "16Gi"}, "nvidia.com/gpumem"),
        ({"mib": "1500m"}, "nvidia.com/gpumem"),
        ({"cores": 101}, "nvidia.com/gpucores"),
        ({"percent": 150}, "nvidia.com/gpumem-percentage"),
    ],
)
def test_a_malformed_request_is_refused_by_name_and_holds_up_nobody(asks, field):
    world = World(a_node(), a_pod("bad", **asks), a_pod("good", 1000))

    condition = world.condition("bad")
    assert field in condition["message"]
    assert condition["reason"] != "Unschedulable"  # A new node would not help.
    assert world.bound() == ["good"]


def test_a_pod_whose_resource_claim_is_missing_waits_and_says_so():
    pod = a_pod("a", spec={"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]})

    assert World(a_node(), pod).message("a") == 'resourceclaim "gpu" not found.'


def test_a_node_that_cannot_be_read_holds_up_no_other():
    broken = a_node("broken", annotations={"hami.io/node-nvidia-register": "[{"})
    world = World(broken, a_node(), a_pod("a", cards=1), a_pod("b", cards=1))

    assert world.node_of("a") == "n"
    assert "had no usable NVIDIA cards" in world.message("b")


def affinity(*expressions, field="matchExpressions"):
    terms = [{field: [{"key": k, "operator": o, "values": v}]} for k, o, v in expressions]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("node", "pod", "fits"),
    [
        ({"unschedulable": True}, {}, False),
        ({"unschedulable": True}, {"tolerations": [{"operator": "Exists"}]}, True),
        ({"taints": [TAINT]}, {"tolerations": [{"key": "gpu", "value": "yes"}]}, True),
        ({"taints": [TAINT]}, {"tolerations": [{"key": "gpu", "value": "no"}]}, False),
        ({"taints": [TAINT]}, {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, False),
        ({"taints": [TAINT | {"effect": "NoExecute"}]}, {}, False),
        ({"taints": [TAINT | {"effect": "PreferNoSchedule"}]}, {}, True),
        ({}, {"nodeSelector": {"size": "8"}}, True),
        ({}, {"nodeSelector": {"size": "8", "zone": "a"}}, False),
        ({}, affinity(("size", "Gt", ["7"])), True),
        ({}, affinity(("size", "Lt", ["8"])), False),
        ({}, affinity(("zone", "NotIn", ["a"])), True),
        ({}, affinity(("zone", "Exists", []), ("size", "In", ["8"])), True),
        ({}, affinity(("size", "DoesNotExist", [])), False),
        ({}, affinity(("metadata.name", "In", ["n"]), field="matchFields"), True),
        ({}, affinity(("metadata.name", "NotIn", ["n"]), field="matchFields"), False),
    ],
)
def test_kubernetes_node_filters(node, pod, fits):
    world = World(a_node(labels={"size": "8"}, spec=node), a_pod("a", spec=pod))

    assert bool(world.node_of("a")) == fits


@pytest.mark.parametrize(
    ("first", "second", "fits"),
    [
        ({}, {}, False),
        ({}, {"protocol": "UDP"}, True),
        ({}, {"hostIP": "10.0.0.1"}, False),
        ({"hostIP": "10.0.0.1"}, {}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, True),
    ],
)
def test_host_ports_clash_by_protocol_and_address(first, second, fits):
    pods = (a_pod(name, ports=[{"hostPort": 80, **port}]) for name, port in (("a", first), ("b", second)))

    assert bool(World(a_node()).add_in_turn(*pods).node_of("b")) == fits


def test_the_pod_count_and_plain_extended_resources_are_limits_too():
    node = a_node(allocatable={"pods": "2", "example.com/nic": "1"})
    nics = (a_pod(name, limits={"example.com/nic": 1}) for name in "ab")
    world = World(node).add_in_turn(*nics, a_pod("c"), a_pod("d"))

    assert "Insufficient example.com/nic" in world.message("b")
    assert "Too many pods" in world.message("d")


def test_freed_room_goes_by_priority_and_then_by_age():
    def waiter(name, priority):
        return a_pod(name, 16384, spec={"priority": priority, "preemptionPolicy": "Never"})

    world = World(a_node(), a_running_pod("r", 16384))
    for name, priority in (("z-old", 1), ("a-young", 1), ("high", 2)):
        world.wait(1).add(waiter(name, priority))

    for leaving, coming in (("r", "high"), ("high", "z-old"), ("z-old", "a-young")):
        assert world.remove(leaving).bound() == [coming]


def test_gated_and_foreign_pods_are_left_alone_and_other_names_can_be_served():
    gated = a_pod("gated", spec={"schedulingGates": [{"name": "hold"}]})
    named = (a_pod(name, spec={"schedulerName": name}) for name in ("hami-scheduler", "volcano"))
    world = World(a_node(), gated, *named, scheduler_name=("hami-scheduler",))
    assert world.wait(5).bound() == ["hami-scheduler"]
    assert "status" not in world.pod("gated")

    assert world.change("gated", {"spec": {"schedulingGates": None}}).node_of("gated") == "n"


def test_replicas_that_cannot_fit_cost_one_attempt_and_sleep_through_what_cannot_help():
    world = World(a_node(), a_running_pod("r", 16384), a_pod("plain", cpu=1, spec={"nodeName": "n"}))

    world.add(*(a_pod(f"p{i}", 1000) for i in range(300))).wait(600).remove("plain")

    assert world.rounds == 1
    assert len(world.remove("r").bound()) == 10


@pytest.mark.parametrize("busy", [0, 1, 2])
def test_a_pod_that_needs_more_cards_than_a_node_has_is_told_so_however_busy_they_are(busy):
    running = (a_running_pod(f"r{i}", 16000, card=i) for i in range(busy))

    message = World(a_node(cards=2), *running, a_pod("wide", 8000, cards=3)).message("wide")

    assert message == "0/1 nodes are available: 1 node(s) had too few cards (needs 3, best node has 2)."
