"""Nothing that a pod's owner can edit lowers what the pod is charged."""

import json

import msgspec
import pytest

from allot.offline.cluster import at_once
from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.reports import doctor
from allot.reports.audit import find_drift
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from runtime.exposition import Page
from scheduler.core.placement.seats import seat_of
from scheduler.telemetry.cluster_metrics import fill_page
from schemas import keys
from schemas.orders import Bind, RecordAssignment, Void
from schemas.oversize import shrunk
from schemas.pod import read_pod
from schemas.seat import assigned_condition, read_mark
from schemas.text import to_json
from tests.support.binder import annotated
from tests.support.builders import a_container, a_node, a_pod, a_running_pod, merged
from tests.support.quotas import a_quota
from tests.support.recordings import RecordedWorld
from tests.support.vendors import STOCK, a_mig_node, a_stock_node, vendor_node, vendor_pod
from tests.support.world import World

ALLOCATED = "hami.io/vgpu-devices-allocated"
EDITS = {
    "shrunk": {ALLOCATED: "GPU-n-0,NVIDIA,1,0:;"},
    "inflated": {ALLOCATED: "GPU-n-0,NVIDIA,16384,100:"},
    "moved": {ALLOCATED: "GPU-n-1,NVIDIA,12000,0:;"},
    "removed": {ALLOCATED: None},
    "junk": {ALLOCATED: "a,b,c"},
    "other node": {keys.ASSIGNED_NODE: "m"},
    "other plugin": {"allot.io/whole-cards": "n-whole-0,NVIDIA,1,0:;"},
}


def forged(assignment, node="n", notes=None, **asks):
    """A pod that its owner created on a node."""
    return a_pod("a", annotations={ALLOCATED: assignment, **(notes or {})}, spec={"nodeName": node}, **asks)


def charges(world):
    return at_once(world.offline.ledger.counters())


def drift(world):
    facts = [fact for table in world.view.fact_tables() for fact in table.values() if fact.kind() != "mix"]
    return [f"{each.subject} {each.problem}" for each in find_drift(world.view, charges(world), facts)]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("pod", [a_pod("a", 12000), a_running_pod("a", 12000)], ids=["Allot's", "HAMi's"])
def test_an_edit_after_the_placement_changes_no_charge_before_or_after_a_rebuild(pod, edit):
    world = World(a_node(cards=[{}, {"devmem": 100}]), pod).add(a_pod("b", 15000))
    before = charges(world)
    assert drift(world) == []

    world.change("a", annotated(EDITS[edit]))

    for each in (world, world.after_ledger_loss()):
        assert (charges(each), each.bound()) == (before, ["a"])
        assert drift(each) == [
            "pod default/a runs on n, but its annotations differ from the assignment in its status"
        ]


def test_every_tool_names_an_edited_pod_until_the_edit_is_undone():
    def shown():
        page = Page()
        list(fill_page(page, world.view, world.now, legacy=False))
        return [
            [subject for _, subject, _ in doctor._assignments(world.view)] == ["default/a"],
            "annotations differ" in explain_pod(world.view, find_pod(world.view, "a"), world.now).warning,
            "default/a: its annotations differ" in "".join(occupancy(world.view).nodes[0].warnings),
            b"\nallot_edited_pods 1" in page.render().replace(b"{}", b""),
        ]

    world = World(a_node(), a_pod("a", 12000)).change("a", annotated(EDITS["shrunk"]))
    assert shown() == [True] * 4

    world.change("a", annotated({ALLOCATED: "GPU-n-0,NVIDIA,12000,0:;;;"}))
    assert shown() == [False] * 4


def test_what_a_mig_plugin_adds_to_an_assignment_is_no_edit():
    world, key = World(a_mig_node(), a_pod("a", 9000)), "hami.io/vgpu-mig-allocations"
    (entry,) = json.loads(world.pod("a")["metadata"]["annotations"][key])

    world.change("a", annotated({key: json.dumps([entry | {"migUUID": "MIG-1"}])}))

    assert drift(world) == []


@pytest.mark.parametrize(
    ("vendor", "cores", "notes", "edit"),
    [
        ("Metax-SGPU", 30, {}, {"metax-tech.com/sgpu-app-class": "online"}),
        ("Metax-SGPU", 30, {}, {"metax-tech.com/sgpu-qos-policy": "fixed-share"}),
        ("Ascend910B3", 30, {"huawei.com/vnpu-mode": "hami-core"}, {"huawei.com/vnpu-mode": None}),
    ],
)
def test_the_annotations_that_shaped_a_request_no_longer_count_once_it_is_placed(vendor, cores, notes, edit):
    node = vendor_node(vendor, annotations={"hami-vnpu-core": "true"})
    world = World(node, vendor_pod("a", vendor, 4, cores, annotations=notes))
    before = charges(world)

    world.change("a", annotated(edit))

    assert world.bound() == ["a"]
    assert charges(world) == charges(world.after_ledger_loss()) == before


@pytest.mark.parametrize("stalled", [[], [RecordAssignment]], ids=["recorded", "not yet recorded"])
@pytest.mark.parametrize(
    "pod",
    [
        forged("GPU-n-0,NVIDIA,1,0:;", mib=12000),
        forged("GPU-n-0,NVIDIA,1,0:;", percent=75),
        forged("GPU-n-0,NVIDIA,1,0:;", cards=1),
        forged("GPU-n-0,NVIDIA,1,0:;", mib=12000, cores=150),
        forged("GPU-n-0,NVIDIA,1,0:;", mib=1, cores=100),
        forged("GPU-n-0,NVIDIA,1,0:;", containers=[a_container(1)], init=[a_container(12000)]),
        forged("GPU-n-0,NVIDIA,6000,0:;", mib=6000, cards=2),
        forged("GPU-n-0,NVIDIA,1,0:GPU-n-0,NVIDIA,1,0:;", mib=1, cards=2),
        forged("GPU-elsewhere,NVIDIA,12000,0:;", mib=12000),
    ],
)
def test_a_pod_that_is_first_seen_with_forged_annotations_frees_no_room(pod, stalled):
    world = World(a_node(), pod, a_pod("b", 8000), stalled=stalled)

    assert world.bound() == world.after_ledger_loss().bound() == ["a"]
    assert world.remove("a").bound() == ["b"]


@pytest.mark.parametrize("stalled", [[], [RecordAssignment]], ids=["recorded", "not yet recorded"])
@pytest.mark.parametrize("asks", [{"mib": 12000}, {"percent": 75}])
def test_forged_annotations_outside_the_pool_free_no_quota(asks, stalled):
    nodes = a_node(labels={"pool": "allot"}), a_node("m")
    pod = forged("GPU-m-0,NVIDIA,1,0:;", "m", **asks)
    world = World(
        *nodes, a_quota(16000), pod, a_pod("b", 8000), stalled=stalled, node_selector=("pool=allot",)
    )

    assert "quota" in world.message("b")
    assert "default/a" in drift(world)[0]


def test_a_doubted_node_opens_once_the_pods_true_size_is_recorded():
    pod = forged("GPU-n-0,NVIDIA,1,0:;", percent=75)
    world = World(a_node(), pod, a_pod("b", 4000), stalled=[RecordAssignment])
    assert "default/a: its annotations state less than its spec asks" in world.message("b")

    world.stalled.clear()

    assert world.wait(10).used() == (12288 + 4000, 0, 2)


def test_a_forged_mig_placement_with_too_few_slices_closes_its_card():
    placement = {"start": 0, "size": 1}
    entry = {"containerIndex": 0, "deviceIndex": 0, "gpuUUID": "GPU-n-0", "profile": "1g.5gb"}
    notes = {"hami.io/vgpu-mig-allocations": json.dumps([entry | {"placement": placement}])}
    world = World(a_mig_node(), forged("GPU-n-0,NVIDIA,4864,15:;", notes=notes, mib=20000), a_pod("b", 1000))

    assert (world.used()[0], world.bound()) == (20096, ["a"])


def test_a_forged_share_of_a_whole_card_is_charged_the_card():
    pod = forged("", notes={"allot.io/whole-cards": "n-whole-0,NVIDIA,1,0:;"}, cards=1)
    world = World(a_stock_node(labels={"nvidia.com/gpu.memory": "16000"}), pod, stock_plugin_nodes=STOCK)

    assert charges(world)["now:quota/default/nvidia.com/gpumem"] == 16000


def test_the_first_sight_is_recorded_although_an_edit_overtakes_the_order():
    world = World(a_node(cards=2), a_running_pod("a", 12000), stalled=[RecordAssignment])
    world.change("a", annotated(EDITS["moved"])).stalled.clear()

    assert world.wait(10).used()[0] == 12000


def test_an_honest_pod_outside_the_pool_is_not_written_to():
    world = World(a_node(), a_running_pod("a", 12000), node_selector=("pool=allot",))

    assert world.orders == []


@pytest.mark.parametrize("note", [None, '{"order":"other","uid":"u","node":"m"}'])
def test_editing_the_mark_does_not_free_the_room_of_a_bind_that_may_still_land(note):
    pod = a_pod("a", 12000)
    pod["metadata"]["uid"] = "u"
    world = World(a_node(), pod, stalled=[Bind, Void])
    marked = {"status": {"conditions": [assigned_condition(world.orders[0].mark)]}}

    world.change("a", marked | annotated({keys.MARK: note}))

    assert world.used()[0] == World(*world.objects.values(), stalled=[Bind, Void]).used()[0] == 12000


def test_a_marked_pods_fact_keeps_the_annotation_that_a_worker_of_0_1_0_books_it_by():
    pod = a_pod("a", 12000)
    pod["metadata"]["uid"] = "u"
    mark = World(a_node(), pod, stalled=[Bind]).orders[0].mark
    marked = merged(pod, annotated({keys.MARK: to_json(mark)}))
    marked["metadata"]["resourceVersion"] = "2"
    marked["status"] = {"conditions": [assigned_condition(mark)]}

    assert read_mark("u", read_pod(marked, keys.READ_ON_PODS).annotations) == mark
    marked["spec"]["nodeName"] = "n"
    assert keys.MARK not in read_pod(marked, keys.READ_ON_PODS).annotations


def test_a_pod_that_its_owner_makes_too_large_to_send_keeps_its_charge():
    view = World(a_node(), a_pod("a", 12000, cpu=2)).view
    pod = find_pod(view, "a")

    seat = seat_of(shrunk(msgspec.structs.replace(pod, labels={"a": "x" * 9000}), 8000), view.vendors)

    assert seat.shared == view.seats[pod.key].shared
    assert seat.amounts.items() >= view.seats[pod.key].amounts.items()


def test_a_bound_pod_of_which_nothing_is_known_closes_its_namespaces_quota():
    world = World(
        a_node(), a_node("m"), a_quota(16000), a_running_pod("a", 12000), stalled=[RecordAssignment]
    )
    stub = find_pod(world.view, "a").stub("too large")
    world.offline.observe([msgspec.structs.replace(stub, version="1000")])

    assert "default/a takes an unknown amount" in world.add(a_pod("b", 8000)).message("b")


def test_a_finished_pods_enflame_instance_stays_charged_without_its_annotations():
    world = World(vendor_node("Enflame"), vendor_pod("a", "Enflame", count=3))
    pod, running = world.pod("a"), world.view.seats[find_pod(world.view, "a").key]
    ended = {"phase": "Succeeded", "containerStatuses": [{"name": "app0"}]}

    remains = read_pod(merged(pod, annotated(None) | {"status": ended}), world.view.vendors.annotation_keys)

    assert seat_of(remains, world.view.vendors).grants == running.grants


def test_a_pod_that_poses_as_a_reservation_of_kais_frees_no_quota():
    disguise = {"labels": {keys.KAI_CARD_GROUP: "g"}, "annotations": {keys.KAI_RESERVED_CARD: "GPU-n-0"}}
    pod = a_pod("a", cards=1, spec={"nodeName": "n"}, **disguise)
    world = World(a_node(cards=2), a_quota(16384), pod, a_pod("b", 8000), stalled=[RecordAssignment])
    assert "default/a takes an unknown amount" in world.message("b")

    world.stalled.clear()

    assert "used 16384" in world.wait(10).message("b")


def test_racing_workers_keep_clear_of_edited_and_forged_pods_and_replay_the_same(tmp_path):
    world = RecordedWorld(a_node(), a_node("m"), a_running_pod("theirs", 12000, "m"))
    world.change("theirs", annotated({ALLOCATED: "GPU-m-0,NVIDIA,1,0:;"})).stalled.add(RecordAssignment)
    world.add(forged("GPU-n-0,NVIDIA,1,0:;", percent=75), *(a_pod(f"p{i}", 2000 + i) for i in range(6)))
    world.stalled.clear()

    result = verify(Recording(world.wait(10).save(tmp_path / "edits.jsonl")))

    assert [world.used(node)[2] for node in "nm"] == [3, 3]
    assert (result.different, result.broken_promises, result.same > 6) == (0, 0, True)
