"""Room that is freed between a worker's claim and its decision still goes to the first pod."""

import asyncio
from functools import partial

import pytest

from scheduler.mirror import Mirror
from schemas.orders import Bind, ReleaseClaim
from tests.support.builders import CARD_MIB, a_node, a_pod, merged
from tests.support.cluster import eventually
from tests.support.dra import CLAIM, CLASSES, a_claiming_pod, a_cpu_pod, a_dra_node, claim_of
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

EDIT = {"metadata": {"annotations": {"edited": "yes"}}}


def after_the_next_claims(world, *changes):
    """The task that follows the journal passes each claim's position. Return the changes yet to come."""
    ledger, changes = world.offline.ledger, list(changes)

    async def claim(*arguments):
        if (claimed := await type(ledger).claim(ledger, *arguments)) and changes:
            changes.pop(0)()
        return claimed

    ledger.claim = claim
    return changes


def test_a_pod_whose_reservation_a_write_has_ended_keeps_its_turn():
    world = World(a_node(cards=1), a_pod("first", CARD_MIB), stalled=[Bind]).wait(2)
    world.add(a_pod("too-large", cards=2)).wait(2).stalled.clear()

    after_the_next_claims(world, lambda: world.publish("pod", merged(world.pod("first"), EDIT)))

    assert world.add(a_pod("second", 15_000)).wait(40).bound() == ["first"]


@pytest.mark.parametrize("releases", range(1, 6))
def test_it_keeps_its_turn_where_other_pods_leave_all_the_time(releases):
    others = [a_pod(f"other-{i}", cpu="1m") for i in range(releases)]
    world = World(a_node(cards=1), *others)
    world.stalled.add(Bind)
    world.add(a_pod("first", CARD_MIB)).wait(2).add(a_pod("too-large", cards=2)).wait(2).stalled.clear()

    done = {"status": {"phase": "Succeeded"}}
    ends = [partial(world.publish, "pod", merged(world.pod(f"other-{i}"), done)) for i in range(releases)]
    left = after_the_next_claims(world, *ends, lambda: world.publish("pod", merged(world.pod("first"), EDIT)))
    world.add(a_pod("second", 15_000))
    while left:
        left.pop(0)()

    assert world.settle().bound() == ["first"]


def test_a_pod_whose_claim_was_being_withdrawn_keeps_its_turn():
    world = World(*CLASSES, *a_dra_node(), *a_claiming_pod("first"), stalled=[Bind, ReleaseClaim])
    world.change("first", EDIT).wait(2)
    assert "being withdrawn" in world.message("first")

    after_the_next_claims(world, lambda: world.publish(CLAIM, merged(claim_of(world, "first"), EDIT)))
    world.add(*a_claiming_pod("second", pod=a_cpu_pod("second", labels={"other": "shape"}))).stalled.clear()

    assert world.wait(40).bound() == ["first"]


async def test_the_journal_is_not_read_again_and_again_while_the_view_waits_for_a_claim():
    world, reads = World(a_node()), []
    ledger = world.offline.ledger
    mirror = await Mirror.load(ledger, world.view.policy)
    world.add(a_pod("p", 1000))

    async def read(after, _):
        reads.append(after)
        await asyncio.sleep(0)
        return await type(ledger).read(ledger, after)

    async def slow_claim():
        for _ in range(100):
            await asyncio.sleep(0)
        assert (len(reads), mirror.view.pods) == (1, {})

    ledger.read = read
    following = asyncio.create_task(mirror.follow_forever())
    await asyncio.sleep(0)
    await mirror.stop_at(slow_claim())
    await eventually(lambda: mirror.view.pods)
    following.cancel()
