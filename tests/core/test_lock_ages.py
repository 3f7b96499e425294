"""A node's lock is as old as the ledger has seen it to be, whatever clock wrote its stamp."""

import pytest

from schemas import keys
from schemas.orders import Unlock, Void
from schemas.text import write_time
from tests.support.builders import a_node, a_pod
from tests.support.world import START, World


def lock(stamp, pod="other"):
    return {keys.NODE_LOCK: f"{write_time(stamp)},default,{pod}"}


def locked_world(skew):
    return World(a_node(annotations=lock(START + skew)), a_pod("a", 1000), stalled=[Unlock])


def sent(world, kind):
    return [order for order in world.orders if isinstance(order, kind)]


@pytest.mark.parametrize("skew", [-86400, -45, 0, 300, 86400])
def test_a_pod_waits_for_a_lock_for_the_bind_timeout_and_no_longer(skew):
    world = locked_world(skew).wait(29)
    assert world.used()[0] == 1000 and not sent(world, Void)

    world.wait(3).wait(5)

    assert "a lock that was not released" in world.message("a")


def test_another_change_of_the_node_does_not_make_its_lock_younger():
    world = locked_world(0).wait(20).change("n", {"metadata": {"labels": {"new": "label"}}}, "node")

    assert world.view.nodes["n"].node.locked_since == START


def test_the_next_lock_begins_anew():
    world = locked_world(0).wait(20).change("n", {"metadata": {"annotations": lock(START, "next")}}, "node")

    assert world.view.nodes["n"].node.locked_since == START + 20


def test_an_old_stamp_expires_a_foreign_lock_only_once_the_lock_has_been_seen_to_stay():
    world = locked_world(-400).wait(1).wait(8)
    assert max(order.age_seconds for order in sent(world, Unlock)) == 9

    assert sent(world.wait(1).wait(1), Unlock)[-1].age_seconds == 411


def test_a_foreign_lock_with_a_stamp_in_the_future_still_ages():
    assert sent(locked_world(86400).wait(301).wait(1), Unlock)[-1].age_seconds == 302
