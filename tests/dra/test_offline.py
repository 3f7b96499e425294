"""`simulate`, `replay` and `shadow`, with claims."""

import msgspec
import pytest
import yaml

from allot.dashboard.events import read_events
from allot.offline.cluster import at_once
from allot.recording.reader import Recording
from allot.recording.timeline import apply_changes
from allot.replay.compare import compare
from allot.replay.promises import Promises
from allot.replay.story import tell
from allot.replay.verify import verify
from allot.sandbox.dra.drivers import HAMI, NVIDIA
from allot.sandbox.dra.manifests import allocated, claim_manifest, request, result, template_of, with_claims
from allot.shadow.trial import Trial
from scheduler.history.relay import _copy_tables
from schemas import keys
from schemas.kinds import KINDS
from schemas.ledger import Table
from schemas.policy import Policy
from schemas.recording import ReadStep, SeatChange
from schemas.seat import Seat
from schemas.text import to_json
from tests.dra.test_actions import a_plain_pod, a_world, of_priority
from tests.simulation.conftest import allot, placements, simulate  # noqa: F401
from tests.support.builders import merged
from tests.support.dra import (
    CLAIM,
    CLASSES,
    a_claiming_pod,
    a_cpu_pod,
    a_dra_node,
    a_mixed_cluster,
    a_share,
    free_claims,
)
from tests.support.queues import an_own_queue
from tests.support.recordings import RecordedWorld
from tests.support.reviews import admitted, unscheduled
from tests.support.world import START, World


def as_yaml(*manifests):
    return yaml.safe_dump_all(manifests)


def a_deployment(name, replicas, *claims, templates=(), **fields):
    pod = with_claims(a_cpu_pod(name, **fields), *claims, templates=templates)
    spec = {"replicas": replicas, "template": {"metadata": pod["metadata"], "spec": pod["spec"]}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


HALF = template_of(claim_manifest("half", a_share("8Gi")))
SHARED_CARDS = as_yaml(*CLASSES, *a_dra_node("n", 2, "hami"))


def test_simulate_makes_a_claim_for_each_replica_and_counts_a_named_one_once(simulate, placements):  # noqa: F811
    sharing = claim_manifest("one", a_share("8Gi")), a_deployment("sharer", 2, "one")
    files = {"nodes": SHARED_CARDS, "pods": as_yaml(*sharing, a_deployment("d", 4, templates=["half"]), HALF)}

    report = simulate(**files)

    assert [cards for _, _, cards in placements(**files)] == ["0", "0", "0", "1", "1"]
    assert (report["cards"], report["ignored"]) == (2, {})
    assert report["results"][0]["curve"][-1] == [125, 100]
    assert "request gpu of claim half" in str(report)


@pytest.mark.parametrize("queues", [[], [an_own_queue("team", 2)]], ids=["plain", "with queues"])
def test_simulate_gives_each_copy_its_own_claim(queues, simulate, placements):  # noqa: F811
    labels = {keys.QUEUE: "team"} if queues else {}
    pods = as_yaml(HALF, a_deployment("d", 1, templates=["half"], labels=labels), *queues)

    assert len(placements("--load", "2", nodes=SHARED_CARDS, pods=pods)) == 4
    assert len(placements("--churn", nodes=SHARED_CARDS, pods=pods)) > 8


def test_simulate_repacks_a_dump(placements):  # noqa: F811
    plain = admitted(unscheduled(a_plain_pod("plain")))
    world = a_world(*a_claiming_pod("p"), plain, cards=4)
    dump = as_yaml(*world.objects.values())

    assert placements(dump=dump) == []
    assert sorted(placements("--repack", dump=dump)) == [("p", "n", "0"), ("plain", "n", "1")]
    assert len(placements("--repack", "--load", "2", dump=dump)) == 4


def test_simulate_names_what_is_wrong_with_claims(simulate):  # noqa: F811
    pods = a_deployment("d", 1, templates=["half"])
    misspelt = template_of(claim_manifest("half", request(HAMI, cuont=2)))

    assert 'resourceclaimtemplate \\"half\\"' in to_json(simulate(nodes=SHARED_CARDS, pods=as_yaml(pods)))
    assert "does not know the field cuont" in simulate(nodes=SHARED_CARDS, pods=as_yaml(pods, misspelt))
    incomplete = SHARED_CARDS.replace("resourceSliceCount: 1", "resourceSliceCount: 2")
    assert "it has 1 of its 2 ResourceSlices" in simulate(nodes=incomplete, pods=as_yaml(pods, HALF))


def test_a_simulated_victim_asks_for_its_extended_resource_again(placements):  # noqa: F811
    pods = [a_plain_pod(name, labels={keys.QUEUE: name[0]}) for name in ("a0", "a1", "b0")]
    queues = an_own_queue("a", 1), an_own_queue("b", 1)

    placed = placements(dump=as_yaml(*CLASSES, *a_dra_node("n", 2), *queues, *pods))

    assert sorted(name for name, _, _ in placed) == ["a0", "b0"]


def test_a_mixed_cluster_replays_and_is_told(tmp_path):
    world = RecordedWorld(*a_mixed_cluster()).wait(5)
    path = free_claims(world.remove("one").remove("share")).wait(5).save(tmp_path / "r.jsonl")

    verified = verify(Recording(path))
    assert (verified.differences, verified.breaches) == ([], [])
    assert verified.same == verified.decisions > 0
    told = {each.event: each.message for each in tell(Recording(path), "share").events}
    assert "It asks for claim gpu." in told["created"]
    assert told["bound"].startswith(f"hami, 10 cores and 4Gi memory of {HAMI}/hami/hami-gpu-0.")
    assert not [event for event in read_events(Recording(path)) if CLAIM in event.text]


def test_a_checkpoint_has_the_bookings_as_the_ledger_has_them():
    world = World(*a_mixed_cluster())
    stored = at_once(world.offline.ledger.snapshot()).changes

    copied = dict(_copy_tables(world.view))[Table.BOOKING]

    assert copied == {
        change.key: msgspec.json.decode(change.body, type=Seat)
        for change in stored
        if change.table is Table.BOOKING
    }


def test_the_promises_know_a_partition_that_overlaps_another():
    small = request("mig.nvidia.com", "device.attributes['gpu.nvidia.com'].profile == '1g.10gb'")
    world = a_world(*a_claiming_pod("p", small), kind="mig", stalled=[object])
    world.add(allocated(claim_manifest("c", small), "n", result(NVIDIA, "n", "gpu-0-mig-2g20gb-14-0")))
    changes = [SeatChange(key=key, value=seat) for key, seat in world.view.seats.items()]
    apply_changes(world.view, changes)

    step = ReadStep(at=START, after=0, position=1, changes=changes)

    assert list(Promises(world.view, START).check(step)) == [
        f"default/p overbooks counter set {NVIDIA}/n/gpu-0-counter-set: 2 of 1 memory-slice-0"
    ]


def test_a_rerun_chooses_devices_afresh(tmp_path):
    nodes = [each for name in "ab" for each in a_dra_node(name, 2)]
    world = RecordedWorld(*CLASSES, *nodes, node_policy="spread")
    world.add(*a_claiming_pod("first")).add(a_plain_pod("second")).wait(10)
    world.add(*a_claiming_pod("wide", request(NVIDIA, count=2))).wait(10)
    free_claims(world.remove("first").remove("second")).wait(10)

    compared = compare(Recording(world.save(tmp_path / "r.jsonl")), {"node_policy": "binpack"})

    figures = compared.recorded, compared.rerun, compared.other
    assert [(each.placed, each.longest_wait_seconds) for each in figures] == [(3, 10), (3, 10), (3, 0)]
    assert [each.mean_gpu_memory_allocated for each in figures] == [0.5, 0.5, pytest.approx(2 / 3, abs=1e-3)]


def test_a_victim_that_a_rerun_spares_keeps_its_device(tmp_path):
    world = (
        RecordedWorld(*CLASSES, *a_dra_node(), *of_priority("low", 1)).wait(5).add(*of_priority("high", 9))
    )
    free_claims(world.wait(5).finish()).remove("low", CLAIM).wait(60)

    compared = compare(Recording(world.save(tmp_path / "r.jsonl")), {"preemption": False})

    figures = compared.recorded, compared.rerun, compared.other
    assert [(each.placed, each.evictions) for each in figures] == [(2, 1), (2, 1), (1, 0)]


def test_shadow_keeps_its_own_devices_and_sees_a_double_allocation():
    def facts(*manifests):
        readers = {kind.name: kind.read for kind in KINDS}
        identified = (
            merged({"metadata": {"uid": m["metadata"]["name"], "resourceVersion": "1"}}, m) for m in manifests
        )
        return [readers[each["kind"].lower()](each, ()) for each in identified]

    trial = Trial(Policy(), facts(*CLASSES, *a_dra_node(cards=2)), START, lambda data: None)
    for name in "ab":
        claim, pod = a_claiming_pod(name, pod=a_cpu_pod(name, spec={"schedulerName": "default-scheduler"}))
        trial.give(facts(claim, pod), START)
        taken = allocated(claim, "n", result(NVIDIA, "n", "gpu-0"), pods=[pod])
        trial.give(facts(taken, merged(pod, {"spec": {"nodeName": "n"}})), START)
    trial.look(START)
    report = trial.report(START + 10, 0)

    assert (report.allot.placed, report.allot.mean_cards_opened, report.real.mean_cards_opened) == (2, 2, 1)
    assert report.books_differ == [
        f"device {NVIDIA}/n/gpu-0 is overbooked: 2 of 1 allocation, by the claims default/a, default/b"
    ]
