"""Sub-groups, partitions and segments each have a domain of their own, inside their gang's."""

from schemas import keys
from tests.core.test_derived_gangs import an_lws, lws_pods
from tests.support.builders import a_node, merged
from tests.support.gangs import QUEUE, a_gang, a_group, a_pytorch_job, members, pytorch_pods
from tests.support.preemption import HIGH
from tests.support.rules import ZONE, a_term, apart
from tests.support.topology import RACK, a_hypernode, a_rack, a_topology, filled, kai_levels, rack_of, racks
from tests.support.world import World

SEGMENTS = {keys.KAI_SEGMENT_SIZE: "2", keys.KAI_SEGMENT_REQUIRED: RACK}


def racks_of(world, *names):
    return [rack_of(world.node_of(name)) for name in names]


def test_kais_sub_groups_nest_and_the_gang_leaves_a_zone_that_cannot_hold_them():
    tight = [*a_rack("a", 2, zone="x"), *a_rack("b", 2, zone="x"), *a_rack("c", 1, zone="x")]
    roomy = [*a_rack("d", 2, 1, zone="y"), *a_rack("e", 3, zone="y")]
    sub_groups = [
        {"name": "decode", "topologyConstraint": kai_levels(RACK)},
        {"name": "leader", "minMember": 1, "parent": "decode"},
        {"name": "worker", "minMember": 2, "parent": "decode"},
        {"name": "prefill", "minMember": 2, "topologyConstraint": kai_levels(RACK, topology=None)},
    ]
    group = a_group("g", 5, "kai", topologyConstraint=kai_levels(ZONE), subGroups=sub_groups)
    roles = {"leader": 1, "worker": 2, "prefill": 2}
    pods = [pod for role, count in roles.items() for pod in members("g", count, "kai", role=role)]

    world = World(*tight, *roomy, a_topology(), group, *pods)

    assert racks(world, "g-leader") + racks(world, "g-worker") == {"e": 3}
    assert racks(world, "g-prefill") == {"d": 2}


def test_volcanos_partitions_each_take_one_leaf_and_further_ones_start_whole():
    nodes = [*a_rack("a", 1, 2), *a_rack("b", 1, 1), *a_rack("c", 1)]
    tree = [a_hypernode(name, 1, labels={RACK: name}) for name in "abc"]
    policy = {"name": "p", "matchLabelKeys": ["part"], "subGroupSize": 2, "minSubGroups": 2}
    group = a_group("g", 4, subGroupPolicy=[policy | {"networkTopology": {"highestTierAllowed": 1}}])
    pods = [pod for i in range(3) for pod in members("g", range(2 * i, 2 * i + 2), labels={"part": str(i)})]

    world = World(*nodes, *tree, group, *pods)

    assert racks_of(world, *(f"g-{i}" for i in range(6))) == ["b", "b", "a", "a", None, None]
    assert "Its sub-group 'p/2' needs 2 GPUs in one tier 1 HyperNode; the best, a, has 1." in world.message(
        "g-4"
    )


def test_a_pytorch_jobs_workers_form_segments_and_a_replacement_joins_its_own():
    job = merged(a_pytorch_job(4), {"metadata": {"annotations": {keys.KAI_TOPOLOGY: "network"}}})
    master, *workers = pytorch_pods(4)
    workers = [merged(pod, {"metadata": {"annotations": SEGMENTS}}) for pod in workers]
    world = World(*a_rack("a", 1), *a_rack("b", 1, 1), *a_rack("c", 3), a_topology(), job, master, *workers)
    names = [f"job-worker-{i}" for i in range(4)]
    assert racks_of(world, *names) == ["c", "c", "b", "b"]

    world.add(*a_rack("d", 1)).remove("job-worker-3").add(workers[3])
    assert racks_of(world, *names) == ["c", "c", "b", "b"]


def test_a_leader_counts_in_its_workers_first_segment():
    lws = merged(an_lws(4), {"metadata": {"annotations": SEGMENTS, "labels": QUEUE}})
    pods = lws_pods(0, range(4))

    world = World(*a_rack("a", 1), *a_rack("b", 2), *a_rack("c", 3), lws, *pods)

    assert racks_of(world, *(pod["metadata"]["name"] for pod in pods)) == ["b", "b", "c", "c"]


def test_a_segment_moves_on_from_a_rack_where_only_its_first_member_fits():
    nodes = [
        a_node(f"{rack}-{i}", 2, labels={RACK: rack, "slot": rack + slot})
        for rack, i, slot in ("a0x", "b0x", "b1y")
    ]
    gang = a_gang("g", 2, annotations=SEGMENTS, labels={"app": "g"}, spec=apart(a_term("slot", app="g")))

    assert racks(World(*nodes, *gang)) == {"b": 2}


def test_a_later_segment_begins_where_all_of_it_fits():
    notes = SEGMENTS | {keys.TOPOLOGY_PREFERRED: RACK}
    *first, third, fourth = a_gang("g", 4, minimum=2, annotations=notes)
    gated = merged(fourth, {"spec": {"schedulingGates": [{"name": "later"}]}})
    world = World(*a_rack("a", 3), *first).add(*a_rack("b", 2), third, gated)

    assert racks(world.change("g-3", {"spec": {"schedulingGates": None}})) == {"a": 2, "b": 2}


def test_segments_hold_through_preemption():
    nodes = [*a_rack("a", 1), *a_rack("b", 2), *a_rack("c", 1, 1)]
    gang = a_gang("g", 4, annotations=SEGMENTS, spec={"priority": HIGH})

    world = World(*nodes, *filled(("b-0", 2), ("c-0", 1)), *gang).finish()

    assert racks_of(world, "g-0", "g-1", "g-2", "g-3") == ["c", "c", "b", "b"]


def test_segments_without_a_size_or_an_index_are_refused():
    sizeless = a_gang("g", 1, annotations=SEGMENTS | {keys.KAI_SEGMENT_SIZE: "two"})
    unnumbered = merged(a_gang("h", 1, annotations=SEGMENTS)[0], {"metadata": {"name": "h-abc"}})
    world = World(*a_rack("a", 2), *sizeless, unnumbered)

    assert f"its segments have no size. Set {keys.KAI_SEGMENT_SIZE}" in world.message("g-0")
    assert "pod h-abc has no index" in world.message("h-abc")
