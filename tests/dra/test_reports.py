"""What `top`, `why`, `audit`, `doctor`, `defrag`, Events and metrics say of DRA devices."""

import pytest
from rich.console import Console

from allot.reports.audit import overbookings
from allot.reports.defrag import to_free, unmovable
from allot.reports.device_findings import device_problems
from allot.reports.selection import Selection
from allot.reports.sources import as_if_serving_all
from allot.reports.terminal import draw
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from allot.sandbox.dra.drivers import (
    CHANNEL_CLASS,
    COMPUTE_DOMAIN,
    FABRIC,
    HAMI,
    MIG_CLASS,
    NVIDIA,
    hami_slices,
    nvidia_card,
    nvidia_slices,
)
from allot.sandbox.dra.manifests import (
    allocated,
    claim_manifest,
    class_manifest,
    device,
    request,
    result,
    slice_manifest,
    with_claims,
)
from scheduler.core.actions.free_up import card_targets
from schemas.orders import Bind
from schemas.policy import Policy
from tests.deploy.test_monitoring import scrape
from tests.dra.test_actions import a_plain_pod, a_world, drift
from tests.support.builders import a_node, a_pod, merged
from tests.support.dra import CLASSES, a_claiming_pod, a_cpu_pod, a_dra_node, a_mixed_cluster, a_share
from tests.support.reviews import admitted, unscheduled
from tests.support.world import World

SMALL_PARTITION = "gpu-0-mig-1g10gb-19-0"


@pytest.fixture(scope="module")
def mixed():
    return World(*a_mixed_cluster())


def top(world, **selection):
    console = Console(width=200, markup=False)
    with console.capture() as captured:
        console.print(draw(Selection(**selection).of(occupancy(world.view, world.now))))
    return [" ".join(line.split()) for line in captured.get().splitlines()]


def why(view, name):
    return explain_pod(view, find_pod(view, name))


def surveyed(world):
    facts = [fact for table in world.view.fact_tables() for fact in table.values()]
    return as_if_serving_all(facts, Policy()).view


def findings(world):
    return sorted(device_problems(surveyed(world), Policy()))


def a_held_claim(name, *results, pods=()):
    return allocated(claim_manifest(name, request(NVIDIA)), "n", *results, pods=pods)


def running(name, claim, scheduler="allot"):
    pod = with_claims(a_cpu_pod(name, spec={"nodeName": "n", "schedulerName": scheduler}), claim)
    return merged(pod, {"metadata": {"uid": name}})


def test_top_draws_devices_as_cards_and_counts_the_others(mixed):
    lines = top(mixed)

    for line in (
        "0 ████████████████ 81920/81920 MiB 100 cores kept(claim)",
        "1 ████████████████ 81920/81920 MiB 100 cores one+two",
        "0 ████············ 4096/16384 MiB 10 cores share",
        "0 ██·············· 9728/80640 MiB 0 cores partition",
        "compute-domain.nvidia.com/domain: 1 of 2 devices in use",
        "links.example.com/rack: 1 of 2 devices in use",
        "NVIDIA A100-SXM4-80GB: 0 of 4 cards idle, 78% allocated",
    ):
        assert line in lines, "\n".join(lines)
    assert any(line.startswith(f"hami NVIDIA A10 ({HAMI})") for line in lines)
    cards = [card for node in occupancy(mixed.view).nodes for card in node.cards]
    assert {card.slots for card in cards if card.driver} == {None}


def test_top_tells_a_taint_from_a_broken_pool_and_finds_a_namespaces_claim():
    tainted = nvidia_card("n", 0, taints=[{"key": "xid", "effect": "NoSchedule"}])
    claim = merged(a_held_claim("c", result(NVIDIA, "n", "gpu-0")), {"metadata": {"namespace": "team"}})
    slices = (
        slice_manifest(NVIDIA, "n", [tainted]),
        slice_manifest(NVIDIA, "m", [nvidia_card("m", 0)], parts=2),
    )
    world = World(a_dra_node()[0], a_dra_node("m")[0], *slices, claim)

    assert [node.cards[0].state for node in occupancy(world.view).nodes] == ["unhealthy", "tainted"]
    assert f"! pool {NVIDIA}/m cannot be used: it has 1 of its 2 ResourceSlices" in top(world)
    assert top(world, namespace="team")[1].endswith("tainted team/c(claim)")


def test_why_names_claims_requests_and_devices(mixed):
    def devices(name):
        return [(each.request, each.part, each.device, each.card) for each in why(mixed.view, name).devices]

    assert devices("share") == [
        ("gpu", "10 cores and 4Gi memory of", f"{HAMI}/hami/hami-gpu-0", f"{HAMI}/hami-gpu-0")
    ]
    assert devices("partition") == [("gpu", "all of", f"{NVIDIA}/mig/{SMALL_PARTITION}", f"{NVIDIA}/gpu-0")]
    assert devices("both") == [("gpu", "all of", f"{COMPUTE_DOMAIN}/domain/channel-0", "")]
    assert [each.card for each in why(mixed.view, "both").cards] == ["GPU-domain-0"]
    assert devices("one") == devices("two") != []
    assert why(mixed.view, "two").notes == ["It shares claim shared with default/one."]
    assert devices("plain")[0][0] == "container-0-request-0"


def test_why_names_the_binding_condition_with_and_without_a_ledger(mixed):
    told = f"It is bound once the driver reports Attached for device {FABRIC}/fabric/gpu-0."

    assert why(mixed.view, "attaching").state == "reserved"
    assert why(mixed.view, "attaching").message.startswith(told)
    assert why(surveyed(mixed), "attaching").message == told


def test_the_event_names_devices_that_are_no_cards(mixed):
    notes = {order.ticket.name: order.note for order in mixed.orders if isinstance(order, Bind)}

    assert notes["both"] == f"domain, card GPU-domain-0 (4000 MiB), device {COMPUTE_DOMAIN}/channel-0."
    assert notes["linked"].endswith(", device links.example.com/link-0.")
    assert notes["share"] == f"hami, card {HAMI}/hami-gpu-0 (4096 MiB)."


def test_a_sound_cluster_has_no_findings(mixed):
    assert (drift(mixed), findings(mixed)) == (set(), [])
    assert [node.problems for node in occupancy(mixed.view).nodes if node.problems] == []


def a_consumed(memory):
    return result(HAMI, "n", "hami-gpu-0", shareID="x", consumedCapacity={"memory": memory, "cores": "0"})


@pytest.mark.parametrize(
    ("kind", "results", "figures"),
    [
        ("nvidia", [result(NVIDIA, "n", "gpu-0")] * 2, "2 of 1 allocation"),
        ("nvidia", [result(NVIDIA, "n", "gpu-0"), result(NVIDIA, "n", "gpu-0", adminAccess=True)], ""),
        ("compute-domain", [result(COMPUTE_DOMAIN, "n", "channel-0")] * 2, "2 of 1 allocation"),
        ("hami", [a_consumed("8Gi"), a_consumed("8193Mi")], "16385Mi of 16Gi memory"),
        # As cards, each is rounded up to a whole MiB.
        ("hami", [a_consumed(str(2**33 + 1)), a_consumed(str(2**33 - 1))], ""),
        ("hami", [a_consumed("1Gi"), result(HAMI, "n", "hami-gpu-0")], "2 of 1 allocation"),
        (
            "mig",
            [result(NVIDIA, "n", SMALL_PARTITION), result(NVIDIA, "n", "gpu-0-mig-2g20gb-14-0")],
            "2 of 1 memory-slice-0",
        ),
        (
            "mig",
            [result(NVIDIA, "n", "gpu-0-mig-4g40gb-5-0"), result(NVIDIA, "n", "gpu-0-mig-3g40gb-9-4")],
            "",
        ),
    ],
)
def test_audit_and_the_gauge_find_exactly_what_is_overbooked(kind, results, figures):
    world = a_world(*(a_held_claim(name, each) for name, each in zip("ab", results, strict=True)), kind=kind)

    expected = [f"is overbooked: {figures}, by the claims default/a, default/b"] if figures else []
    assert [each.problem for each in drift(world)] == expected
    assert scrape(world)["allot_overbooked_cards"] == [({}, len(expected))]


def test_audit_sees_a_device_that_spans_nodes_in_two_claims():
    links = slice_manifest("links.example.com", "rack", [device("link-0")], allNodes=True)
    world = a_world(
        links, *(a_held_claim(name, result("links.example.com", "rack", "link-0")) for name in "ab")
    )

    assert [each.subject for each in overbookings(world.view)] == ["device links.example.com/rack/link-0"]


def test_audit_names_a_bound_pod_that_its_claim_does_not_list():
    world = a_world(a_held_claim("c", result(NVIDIA, "n", "gpu-0")), running("p", "c"), running("q", "gone"))

    assert sorted(f"{each.subject} {each.problem}" for each in drift(world)) == [
        "pod default/p runs on n, but resourceclaim default/c does not list it",
        "pod default/q runs on n, but resourceclaim default/gone does not exist",
    ]
    assert not drift(World(a_dra_node()[0], running("p", "unlistable")))


def test_doctor_blocks_only_where_two_schedulers_want_the_same_devices():
    def beside(kind, theirs, ours):
        pod = running("theirs", "c", "default-scheduler")
        world = a_world(a_held_claim("c", theirs, pods=[pod]), pod, *ours, kind=kind, cards=2)
        ((_, subject, blocking),) = findings(world)
        assert subject == "default/theirs (default-scheduler)"
        return blocking

    card = result(NVIDIA, "n", "gpu-0")
    assert not beside("nvidia", card, [])
    assert beside("nvidia", card, a_claiming_pod("p"))
    assert beside("nvidia", card, [a_plain_pod("p", 3)])
    assert beside("mig", card, a_claiming_pod("p", request(MIG_CLASS)))
    daemon = result(COMPUTE_DOMAIN, "n", "daemon-0")
    assert not beside("compute-domain", daemon, a_claiming_pod("p", request(CHANNEL_CLASS)))


@pytest.mark.parametrize(
    ("manifests", "subject", "words"),
    [
        ([slice_manifest("d", "n", [], parts=2)], "d/n (it has 1 of its 2 ResourceSlices)", "nothing from"),
        ([slice_manifest("d", "n", [device("a")] * 2)], "d/n (it lists a device twice)", "nothing from"),
        ([slice_manifest("d", "n", [device("a", novel=1)])], "d/n", "the field novel"),
        ([class_manifest("c", novel=1)], "DeviceClass c", "spec.novel"),
        ([class_manifest("c", "device.attributes['d'].x == 1")], "DeviceClass c", "has()"),
        (a_claiming_pod("p", request(NVIDIA, novel=1)), "ResourceClaim default/p", "the field novel"),
        (a_claiming_pod("p", request("absent")), "ResourceClaim default/p", '"absent", which does not exist'),
        (a_claiming_pod("p", request(NVIDIA, "[1].sum() == 1")), "ResourceClaim default/p", "cannot compile"),
        (hami_slices("n", 1), "n", "given out twice"),
    ],
)
def test_doctor_names_what_cannot_work(manifests, subject, words):
    (finding,) = findings(a_world(*manifests))

    assert finding.subject == subject
    assert words in finding.message


def test_doctor_names_a_taint_rule_that_is_read_too_widely():
    spec = {"deviceSelector": {"deviceClassName": MIG_CLASS}, "taint": {"key": "k", "effect": "NoSchedule"}}
    rule = {"kind": "DeviceTaintRule", "metadata": {"name": "r"}, "spec": spec}

    (finding,) = findings(a_world().add(rule, kind="devicetaintrule.v1alpha3"))

    assert "taint every device" in finding.message
    assert "deviceSelector.deviceClassName" in finding.message


def test_doctor_names_a_gpu_that_a_plugin_serves_too():
    same = World(*CLASSES, a_node(), *nvidia_slices("n", 1))
    other = World(*CLASSES, a_node(), slice_manifest(NVIDIA, "n", [nvidia_card("n", 1)]))

    assert ([each.subject for each in findings(same)], findings(other)) == (["n"], [])


def test_dra_cards_have_gauges_of_their_own(mixed):
    metrics = scrape(mixed)

    for family in ("hami_gpu_memory_limit_bytes", "hami_vgpu_memory_allocated_bytes"):
        assert [labels["device_uuid"] for labels, _ in metrics[family]] == ["GPU-domain-0"]
    card = {"node": "hami", "card": f"{HAMI}/hami-gpu-0", "driver": HAMI, "model": "NVIDIA A10"}
    assert (card, 4 << 30) in metrics["allot_dra_card_allocated_bytes"]
    assert ({"driver": COMPUTE_DOMAIN}, 1) in metrics["allot_dra_allocated_devices"]
    claims = {labels["state"]: count for labels, count in metrics["allot_resource_claims"]}
    assert claims == {"pending": 0, "allocated": 7, "unused": 1}
    assert not scrape(World(a_node(), a_pod("p", 1000))).get("allot_resource_claims")


def test_defrag_moves_no_pod_with_a_claim_and_says_so():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r", "controller": True}
    world = a_world(cards=2, kind="hami", card_policy="spread")
    for name, memory in (("a", "9Gi"), ("b", "9Gi"), ("c", "2Gi")):
        pod = merged(a_cpu_pod(name), {"metadata": {"ownerReferences": [owner]}})
        world.add(*a_claiming_pod(name, a_share(memory), pod=pod))

    (proposal,) = to_free(world.view, card_targets(world.view), 1, world.now)

    assert proposal.goal.moves == []
    ((cause, count),) = unmovable(world.view, world.now).items()
    assert ("ResourceClaim" in cause, count) == (True, 3)


def test_a_plain_pod_that_the_webhook_has_completed_is_served_by_dra():
    pods = [admitted(unscheduled(a_plain_pod(name))) for name in "ab"]
    assert "nvidia.com/gpucores" in pods[0]["spec"]["containers"][0]["resources"]["limits"]

    world = a_world(pods[0], cards=2).rebuild().add(pods[1])

    assert (world.bound(), drift(world)) == (["a", "b"], set())
    assert occupancy(world.view).nodes[0].problems == []
