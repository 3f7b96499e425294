"""Seeded churn of claims through rival workers, with news that lags and writes that stall."""

import os
import random
from itertools import count

import pytest

from allot.offline.cluster import at_once
from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.sandbox.dra.drivers import MIG_CLASS, NVIDIA
from allot.sandbox.dra.manifests import (
    claim_manifest,
    class_manifest,
    device,
    request,
    slice_manifest,
    with_claims,
)
from allot.sandbox.dra.usage import Inventory
from scheduler.commits import commit_for
from scheduler.core.decide import decide, preview
from scheduler.core.pending import is_pending, shape_of
from scheduler.mirror import Mirror
from schemas import keys
from schemas.ledger import Claim
from schemas.orders import Bind, ReleaseClaim
from tests.support.dra import CLAIM, CLASSES, a_claiming_pod, a_cpu_pod, a_dra_node, a_share, free_claims
from tests.support.gangs import sla
from tests.support.queues import an_own_queue
from tests.support.recordings import RecordedWorld
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

SEEDS = range(int(os.environ.get("DRA_SEEDS", "4")))
LINKS = slice_manifest("example.com", "rack", [device("link-0"), device("link-1")], allNodes=True)


def a_cluster(world=World, **options):
    kinds = ("nvidia", "nvidia", "hami", "mig")
    nodes = [
        each for n, kind in enumerate(kinds) for each in a_dra_node(f"n{n}", 1 if kind == "mig" else 2, kind)
    ]
    shared = [claim_manifest("whole", request(NVIDIA)), claim_manifest("part", a_share("6Gi"))]
    queues = [an_own_queue("a", 3), an_own_queue("b", 2, limit=4)]
    return world(
        *queues,
        *CLASSES,
        class_manifest("link", "device.driver == 'example.com'"),
        LINKS,
        *nodes,
        *shared,
        **options,
    )


def some_pods(rng, name):
    notes = rng.choice([{}, {}, {}, sla("1s"), {keys.GANG: name, keys.GANG_MINIMUM: "2"}])
    spec, kind = {"priority": rng.choice([0, 0, 5, 9])}, rng.random()
    profile = f"device.attributes['{NVIDIA}'].profile == '{rng.choice(['1g.10gb', '3g.40gb'])}'"
    asks = [
        request(NVIDIA, count=rng.choice([1, 2])),
        a_share(f"{rng.randint(2, 12)}Gi"),
        request(MIG_CLASS, profile),
    ]
    ask, shared = rng.choice([*asks, request("link")]), rng.choice(["whole", "part"])
    labels = rng.choice([{}, {keys.QUEUE: "a"}, {keys.QUEUE: "b"}])
    for member in range(2 if keys.GANG in notes else 1):
        pod = a_cpu_pod(f"{name}-{member}", spec=spec, annotations=notes, labels=labels)
        if kind < 0.25:
            yield with_claims(pod, shared)
        elif kind < 0.35:
            pod["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "1"}}
            yield pod
        else:
            yield from a_claiming_pod(pod["metadata"]["name"], ask, pod=pod)


def of_kind(world, kind):
    return [each for (own, _), each in world.objects.items() if own == kind]


def check(world):
    claims = {each["metadata"]["name"]: each for each in of_kind(world, CLAIM)}
    assert not list(Inventory(of_kind(world, "resourceslice")).faults(claims.values()))
    for pod in world.view.pods.values():
        for entry in pod.claims if pod.node else ():
            assert pod.uid in {each["uid"] for each in claims[entry.claim]["status"]["reservedFor"]}
    fresh = at_once(Mirror.load(world.offline.ledger, world.view.policy)).view
    assert fresh.seats == world.view.seats
    assert {n: (s.now, s.next) for n, s in fresh.nodes.items()} == {
        n: (s.now, s.next) for n, s in world.view.nodes.items()
    }
    assert fresh.claims.leaving == world.view.claims.leaving


def waiting(view):
    return [pod for pod in view.pods.values() if is_pending(pod, view.policy) and pod.key not in view.seats]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_device_is_given_twice_and_none_is_leaked_or_left_idle(seed):
    rng, world, names = random.Random(seed), a_cluster(), count()
    for _ in range(40):
        pods, step = sorted(each["metadata"]["name"] for each in of_kind(world, "pod")), rng.random()
        if step < 0.45 or not pods:
            world.add(*some_pods(rng, f"p{next(names)}"))
        elif step < 0.65:
            world.remove(rng.choice(pods))
        elif step < 0.85:
            free_claims(world.finish()).wait(2)
        elif step < 0.95:
            world.stalled = set(rng.sample([Bind, ReleaseClaim], rng.randint(0, 2)))
        else:
            world.rebuild()
        check(world)

    world.stalled = set()
    for _ in range(6):
        free_claims(world.wait(40).finish())
    check(world)
    assert not [pod.name for pod in waiting(world.view) if preview(world.view, pod, world.now).wait is None]
    free_claims(world.remove_all([each["metadata"]["name"] for each in of_kind(world, "pod")])).wait(60)
    assert not [
        each["metadata"]["name"] for each in of_kind(world, CLAIM) if each.get("status", {}).get("allocation")
    ]
    assert not any(state.now or state.next for state in world.view.nodes.values())
    assert not world.view.claims.bookings


@pytest.mark.parametrize("seed", SEEDS)
def test_workers_with_stale_views_never_share_a_device(seed):
    rng, world = random.Random(seed), a_cluster(preemption=False)
    ledger, policy = world.offline.ledger, world.view.policy
    for manifest in (each for n in range(14) for each in some_pods(rng, f"p{n}")):
        manifest["metadata"].setdefault("uid", manifest["metadata"]["name"])
        world.publish(manifest["kind"].lower(), manifest)
    rivals = [at_once(Mirror.load(ledger, policy)) for _ in range(3)]
    accepted = 0
    for _ in range(60):
        rival = rng.choice(rivals)
        if rng.random() < 0.4:
            at_once(rival.advance())
        for pod in rng.sample(waiting(rival.view), min(1, len(waiting(rival.view)))):
            claim = Claim(shape=shape_of(pod, policy), keys=(pod.key,), position=0)
            decision = decide(rival.view, claim.keys, world.now)
            accepted += at_once(ledger.commit(commit_for(rival.view, claim, decision, "rival", world.now)))
    at_once(world.offline.mirror.advance())

    check(world.settle())
    assert accepted
    assert not [order for order in world.orders if type(order).__name__ == "Void"]


@pytest.mark.parametrize("seed", SEEDS)
def test_racing_workers_replay_exactly(seed, tmp_path):
    rng, world = random.Random(seed), a_cluster(RecordedWorld, seed=seed)
    for turn in range(8):
        world.add(*(each for n in range(3) for each in some_pods(rng, f"p{turn}{n}")))
        free_claims(world.remove(rng.choice(of_kind(world, "pod"))["metadata"]["name"]).finish()).wait(2)
        check(world)

    verification = verify(Recording(world.save(tmp_path / "claims.jsonl")))

    assert verification.decisions
    assert (verification.differences, verification.breaches) == ([], [])
