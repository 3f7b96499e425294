"""The two node locks, and pods that several plugins serve."""

import pytest

from schemas.lock import LockTicket, Ticket, read_lock
from schemas.orders import Unlock
from schemas.text import read_time, to_json, write_time
from tests.support.builders import a_node, a_pod, merged
from tests.support.vendors import vendor_node, vendor_pod
from tests.support.world import START, World

MUTEX, MLU_LOCK = "hami.io/mutex.lock", "cambricon.com/dsmlu.lock"


def test_a_locks_age_does_not_depend_on_its_time_zone():
    lock = read_lock({MUTEX: "2026-08-21T18:00:00+08:00,ml,train-0"})

    assert (lock.since, lock.namespace, lock.pod) == (read_time("2026-08-21T10:00:00Z"), "ml", "train-0")


@pytest.mark.parametrize(("second", "is_ours"), [("00", True), ("01", False)])
def test_cambricons_lock_is_ours_only_with_the_time_that_we_wrote(second, is_ours):
    ticket = Ticket(order="o", namespace="ml", name="a", uid="u", version="1")
    beside = to_json(LockTicket(lock="2026-08-21T10:00:00Z,ml,a", ticket=ticket))

    lock = read_lock({MLU_LOCK: f"2026-08-21T10:00:{second}Z", "allot.io/lock-ticket": beside})

    assert (lock.key, lock.ticket == ticket) == (MLU_LOCK, is_ours)


@pytest.mark.parametrize(("vendor", "key", "holder"), [("MLU", MLU_LOCK, ""), ("DCU", MUTEX, ",ml,train-0")])
def test_a_pod_waits_for_a_lock_that_another_holds(vendor, key, holder):
    node = vendor_node(vendor, annotations={key: write_time(START) + holder})
    world = World(node, vendor_pod("a", vendor), stalled=[Unlock])
    assert not world.wait(10).node_of("a")

    assert world.change("n", {"metadata": {"annotations": {key: None}}}, kind="node").node_of("a")


@pytest.mark.parametrize("starts", [True, False])
def test_the_next_pod_waits_a_while_for_one_that_two_plugins_must_serve(starts):
    both = a_pod("both", 1000, limits={"hygon.com/dcunum": 1})
    world = World(merged(a_node(), vendor_node("DCU")), slow_kubelets=True).add_in_turn(
        both, a_pod("next", 1000)
    )
    assert world.wait(1).bound() == ["both"]

    if starts:
        start = {"status": {"startTime": write_time(world.now)}}
        world.change("both", start)

    assert world.wait(0.1 if starts else 5).bound() == ["both", "next"]
