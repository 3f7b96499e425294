"""Seeded: whatever is odd in an object or an annotation, nothing raises and no charge falls."""

from random import Random

import msgspec
import pytest

from allot.offline.cluster import at_once
from allot.reports.audit import find_drift
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from runtime.exposition import Page
from scheduler.core.constraints.unrecorded import discrepancy
from scheduler.telemetry.cluster_metrics import fill_page
from schemas import keys
from schemas.evictions import EvictionNote
from schemas.gangs.quorum import Start
from schemas.kinds import KINDS
from schemas.seat import Grant, Mark, Setback
from schemas.text import to_json
from tests.core.odd_samples import RULES, SAMPLES, VICTIM, ZONED
from tests.support import rules, world
from tests.support.binder import annotated
from tests.support.builders import a_container, a_node, a_pod, merged
from tests.support.gangs import (
    a_gang,
    owned,
    sla,
)
from tests.support.odd import SEEDS, made_odd, odd_text
from tests.support.preemption import a_low_pod
from tests.support.vendors import STOCK, VENDORS, a_mig_node, a_stock_node, vendor_node, vendor_pod
from tests.support.world import START, World

ALLOCATED = "hami.io/vgpu-devices-allocated"


@pytest.fixture(autouse=True)
def _read_as_the_watcher_does(monkeypatch):
    monkeypatch.setattr(world, "_READERS", {kind.name: kind.reduce for kind in KINDS})


def is_identity(path):
    """The API server sets or checks these. `kind` and `apiVersion` choose the reader."""
    return path[0] in ("kind", "apiVersion") or path in [
        ("metadata", *each) for each in ((), ("name",), ("namespace",))
    ]


def counters(cluster):
    return at_once(cluster.offline.ledger.counters())


def use_every_reader(cluster):
    """A `World` fails by itself if a decision or an order raises."""
    view = cluster.wait(2).view
    for pod in view.pods.values():
        explain_pod(view, pod, cluster.now)
    msgspec.json.encode(occupancy(view))
    find_drift(view, counters(cluster), [])
    list(fill_page(Page(), view, cluster.now, legacy=True))


@pytest.mark.parametrize("kind", [kind.name for kind in KINDS])
def test_an_odd_object_of_any_kind_raises_nothing_and_leaves_a_running_pod_its_room(kind):
    sample, *others = SAMPLES[kind]
    resident = a_pod("resident", 9000, spec={"priority": 2**30})
    for seed in SEEDS if kind not in ("pod", "node") else range(4 * len(SEEDS)):
        odd = made_odd(Random(f"{kind} {seed}"), sample, is_identity)
        cluster = World(a_node(cards=[{}, {}], labels=ZONED), resident, card_policy="binpack")
        before = cluster.view.seats[find_pod(cluster.view, "resident").key]

        use_every_reader(cluster.add(odd, kind=kind).add(*others))

        after = cluster.view.seats[find_pod(cluster.view, "resident").key]
        assert msgspec.structs.replace(after, charge=None) == before, odd  # A new queue is recorded on it.


def test_whatever_is_odd_in_the_rest_of_a_bound_pod_its_cards_and_quota_stay_charged():
    pod = owned(a_pod("p", 9000, cpu=1, labels={"app": "web"}, spec=RULES), "batch/v1", "Job")
    placed = World(a_node(labels=ZONED), *rules.a_bound_claim("data"), pod)
    charged = {
        name: amount for name, amount in counters(placed).items() if "GPU-" in name or "quota/" in name
    }
    fixed = {
        "spec": ("nodeName", "containers", "initContainers"),
        "status": ("conditions",),
        "metadata": ("uid",),
    }

    def is_fixed(path):
        return is_identity(path) or len(path) == 1 or path[1] in fixed[path[0]]

    for seed in range(8 * len(SEEDS)):
        odd = made_odd(Random(seed), placed.pod("p"), is_fixed)

        assert counters(World(odd)).items() >= charged.items() != {}.items(), odd


def placed_pods():
    """Yield a node and a pod for each family of vendors."""
    yield pytest.param(a_mig_node(), a_pod("a", 9000), id="MIG")
    yield pytest.param(
        a_stock_node(labels={"nvidia.com/gpu.memory": "16000"}), a_pod("a", cards=1), id="stock"
    )
    yield pytest.param(a_node(cards=2), a_pod("a", percent=50, cards=2, init=[a_container(9000)]), id="init")
    for vendor in {each.hami_section + type(each).__name__: each for each in VENDORS}.values():
        sized = {"memory": 8, "cores": 50} if vendor.name == "MLU" else {}
        yield pytest.param(
            vendor_node(vendor.name, cards=2), vendor_pod("a", vendor.name, **sized), id=vendor.name
        )


def odd_annotations(random, meta):
    """Return a merge patch for some annotations that are there, and some that Allot would read."""
    uid, grant = (
        meta.get("uid", ""),
        Grant(container=0, vendor="NVIDIA", card="GPU-n-0", memory_mib=1, cores=0),
    )
    usual = {
        keys.MARK: to_json(Mark(order="o", uid=uid, node="n", grants=(grant,))),
        keys.SETBACK: to_json(Setback(order="o", uid=uid, message="m", node="n", until=START + 1.0, count=2)),
        keys.EVICTION: to_json(EvictionNote(uid=uid, message="m", refusal="r", until=START + 1, count=1)),
        keys.GANG_START: to_json(Start(format=1, minimum=2, at=START)),
        "metax-tech.com/sgpu-app-class": "online",
        "huawei.com/vnpu-mode": "hami-core",
    }
    present = meta.get("annotations", {})
    read = sorted(present.keys() & VENDORS.annotation_keys) or list(usual)
    chosen = [
        random.choice(read),
        random.choice(list(usual)),
        *random.sample(sorted(VENDORS.annotation_keys), 3),
    ]
    texts = usual | present
    return annotated(
        {key: None if random.random() < 0.1 else odd_text(random, texts.get(key, "")) for key in chosen}
    )


@pytest.mark.parametrize(("node", "pod"), list(placed_pods()))
def test_no_annotation_changes_the_charge_of_a_pod_that_was_placed(node, pod):
    placed = World(node, pod, stock_plugin_nodes=STOCK)
    assert placed.node_of("a")
    for seed in SEEDS:
        edited = merged(placed.pod("a"), odd_annotations(Random(seed), placed.pod("a")["metadata"]))
        rebuilt = World(node, edited, stock_plugin_nodes=STOCK)

        use_every_reader(rebuilt)

        assert counters(rebuilt) == counters(placed), edited


@pytest.mark.parametrize(("node", "pod"), list(placed_pods()))
def test_no_annotation_makes_a_pod_that_is_first_seen_cheaper_than_its_spec(node, pod):
    placed = World(node, pod, stock_plugin_nodes=STOCK)
    unrecorded = merged(placed.pod("a"), {"status": {"conditions": None}})

    def memory_and_slots(cluster):
        used = cluster.view.nodes["n"].now
        return [sum(n for name, n in used.items() if name.startswith(what)) for what in ("memory:", "slots:")]

    for seed in SEEDS:
        forged = merged(unrecorded, odd_annotations(Random(seed), unrecorded["metadata"]))
        cluster = World(node, forged, stock_plugin_nodes=STOCK)

        use_every_reader(cluster)

        pod = find_pod(cluster.view, "a")
        is_closed = any(name.startswith("blind:") for name in cluster.view.nodes["n"].now)
        is_closed |= "its annotations name the card" in discrepancy(cluster.view, pod.key)
        pairs = zip(memory_and_slots(cluster), memory_and_slots(placed), strict=True)
        assert is_closed or all(charged >= due for charged, due in pairs), forged


@pytest.mark.parametrize(("node", "pod"), list(placed_pods()))
def test_no_annotation_of_a_node_or_a_waiting_pod_raises(node, pod):
    pod = merged(pod, {"metadata": {"uid": "a"}})
    for seed in SEEDS:
        random, manifests = Random(seed), [node, pod]
        manifests[seed % 2] = merged(
            manifests[seed % 2], odd_annotations(random, manifests[seed % 2]["metadata"])
        )

        use_every_reader(World(*manifests, stock_plugin_nodes=STOCK))


def test_no_note_on_a_gangs_member_or_a_victim_raises():
    """These notes bear on deadlines and ranks only when a gang is partly bound, or a pod preempts."""
    bound = a_low_pod("g-0", 16384, annotations={keys.GANG: "g", keys.GANG_MINIMUM: "2", **sla("1s")})
    manifests = [bound, a_gang("g", 2, annotations=sla("1s"))[1], *VICTIM]
    manifests = [merged(each, {"metadata": {"uid": each["metadata"]["name"]}}) for each in manifests]
    for seed in range(2 * len(SEEDS)):
        random = Random(seed)
        odd = [merged(each, odd_annotations(random, each["metadata"])) for each in manifests]
        odd[0] = merged(odd[0], annotated({ALLOCATED: bound["metadata"]["annotations"][ALLOCATED]}))

        use_every_reader(World(a_node(cards=2), *odd).wait(400))
