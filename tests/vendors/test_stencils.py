"""A booking from a stencil is the one that the pod would get by itself."""

import random

import pytest
from msgspec.structs import replace

from scheduler.commits import booking_for
from scheduler.core.placement.seats import seat_of
from scheduler.stencils import Stencils
from schemas import keys
from schemas.pod import Owner
from schemas.seat import QueueCharge
from schemas.text import to_json
from tests.support.builders import a_node, a_pod
from tests.support.odd import odd_text
from tests.support.world import World
from tests.vendors.test_soundness import KINDS, attempts

OWNER = Owner(api_version="apps/v1", kind="ReplicaSet", name="web", uid="w")


class Counted:
    def __init__(self, vendors):
        self.vendors, self.made = vendors, 0
        self.stencils = Stencils(self._make, vendors)

    def _make(self, pod):
        self.made += 1
        return self.plain(pod)

    def plain(self, pod):
        return to_json(booking_for(pod, seat_of(pod, self.vendors)))


def variants(rng, pod):
    yield pod
    yield replace(pod, deleted=5)
    yield replace(pod, owner=None)
    yield replace(pod, owner=None, scheduler="kai-scheduler")
    yield replace(pod, name="gpu-reservation-1", labels={keys.KAI_CARD_GROUP: "g"})
    yield replace(pod, assigned=None)
    yield replace(pod, node="other")
    yield replace(pod, scheduler="volcano", labels={"app": pod.node})
    yield replace(pod, assigned=replace(pod.assigned, charge=QueueCharge(queue="q", counters={"q/gpu": 1})))
    card = pod.assigned.grants[0].card
    for key in (*pod.annotations, keys.GANG, keys.LENDER, keys.ASSIGNED_NODE, *keys.WRITTEN_BY_ALLOT):
        text = pod.annotations.get(key, "")
        odd = odd_text(rng, text if text[:1] not in "[{" else "")
        for edited in ("", pod.node, card, odd, text * 2, f";{text}", text.replace(card, f"{card}0")):
            yield replace(pod, annotations=pod.annotations | {key: edited})


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_for_every_vendor_and_whatever_was_edited(kind):
    rng, pods = random.Random(kind), {}
    for world, _ in attempts(kind, rng):
        pods |= {key: pod for key, pod in world.view.pods.items() if pod.node and pod.recorded_grants}
    counted = Counted(world.view.vendors)

    assert pods
    for pod in list(pods.values())[:8]:
        for variant in variants(rng, replace(pod, owner=OWNER)):
            assert counted.stencils.booking(variant) in ("", counted.plain(variant))


@pytest.mark.parametrize("asks", [{"mib": 8192}, {"cpu": 20}])
def test_replicas_on_other_nodes_and_cards_share_one(asks):
    world = World(*(a_node(name, 2) for name in ("n1", "n2")), *(a_pod(f"p{i}", **asks) for i in range(6)))
    counted = Counted(world.view.vendors)

    for pod in (replace(pod, owner=OWNER) for pod in world.view.pods.values()):
        assert counted.stencils.booking(pod) == counted.plain(pod)
    assert counted.made == 1
