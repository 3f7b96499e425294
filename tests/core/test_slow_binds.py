"""Orders are sent again when they are lost, and not when Kubernetes is merely slow."""

from collections import Counter, deque

import pytest

from scheduler.dispatch.outbox import Outbox
from scheduler.dispatch.reconciler import DesiredOrder, GangTurn
from schemas import keys
from schemas.lock import LockTicket, lock_values
from schemas.orders import Bind, Void
from schemas.text import to_json
from tests.support.builders import a_node
from tests.support.gangs import a_gang
from tests.support.world import World


def sendings(orders, settled_a_second, lost=(), seconds=120):
    """Serve orders in turn at a fixed rate, repeats too. Return the sendings, and the orders left."""
    outbox, queue, sent, left = Outbox(), deque(), Counter(), set(range(orders))
    for number in left:
        outbox.set_desired(number, [DesiredOrder("bind", lambda number=number: number)], 1000)
    for tick in range(seconds * settled_a_second):
        now = 1000 + tick / settled_a_second
        for number in (want.make() for want in outbox.take(now)):
            sent[number] += 1
            if number not in lost or sent[number] > 1:
                queue.append(number)
        if queue and (number := queue.popleft()) in left:
            left.remove(number)
            outbox.set_desired(number, [], now)
    return sent, left


def test_a_slow_api_server_gets_each_order_once():
    sent, left = sendings(1000, settled_a_second=10)

    assert (sum(sent.values()), left) == (1000, set())


def test_an_order_that_is_lost_among_many_is_sent_again_before_they_end():
    sent, left = sendings(700, settled_a_second=100, lost={7}, seconds=6)

    assert sent[7] == 2
    assert left


def test_orders_that_are_all_lost_are_sent_again():
    sent, left = sendings(3, settled_a_second=10, lost={0, 1, 2}, seconds=3)

    assert (set(sent.values()), left) == ({2}, set())


def gangs_that_are_not_bound(gangs):
    nodes = (a_node(f"n{i}") for i in range(2 * gangs))
    return World(*nodes, *(pod for i in range(gangs) for pod in a_gang(f"g{i}", 2)), stalled=[Bind, Void])


def test_an_order_that_has_taken_its_lock_is_still_in_flight():
    world = gangs_that_are_not_bound(8)
    sent = [order for order in world.orders if isinstance(order, Bind)]
    assert len(sent) == 8

    for order in sent:
        locks = lock_values(order.ticket, world.now)
        beside = to_json(LockTicket(lock=locks[keys.NODE_LOCK], ticket=order.ticket))
        notes = {keys.NODE_LOCK: locks[keys.NODE_LOCK], keys.LOCK_TICKET: beside}
        world.change(order.node, {"metadata": {"annotations": notes}}, "node")

    assert [order for order in world.orders if isinstance(order, Bind)] == sent


def test_a_node_is_not_blamed_for_the_time_that_its_order_waited_to_be_sent():
    world, first_sent, voided = gangs_that_are_not_bound(20), {}, {}

    for _ in range(40):
        for order in world.orders:
            if isinstance(order, Bind | Void):
                (first_sent if isinstance(order, Bind) else voided).setdefault(order.node, world.now)
        world.orders.clear()
        world.wait(1)

    assert voided
    assert min(at - first_sent.get(node, at) for node, at in voided.items()) >= 29


def gangs_made_whole(*, binds_a_second, round_trip, plugin_seconds):
    """Bind 50 gangs of 16, each on two nodes that take one pod at a time. Return when each is whole."""
    outbox, queue, whole = Outbox(), deque(), {}
    left = dict.fromkeys(range(100), 8)
    free_at = dict.fromkeys(left, 0.0)
    answers, tick = deque(), 0
    while left:
        tick += 1
        now = tick / binds_a_second
        for node in [node for node, at in free_at.items() if at <= now]:
            del free_at[node]
            turn = GangTurn(1 + node // 2, f"g{node // 2}")
            order = DesiredOrder(f"bind {left[node]}", lambda node=node: node, turn=turn)
            outbox.set_desired(node, [order], now)
        queue.extend(desired.make() for desired in outbox.take(now))
        if queue:
            answers.append((now + round_trip, queue.popleft()))
        while answers and answers[0][0] <= now:
            node = answers.popleft()[1]
            outbox.set_desired(node, [], now)
            left[node] -= 1
            if left[node]:
                free_at[node] = now + plugin_seconds
            else:
                del left[node]
                whole[node // 2] = now
    return [whole[gang] for gang in range(50)]


def test_on_a_busy_api_server_gangs_become_whole_one_after_another():
    whole = gangs_made_whole(binds_a_second=50, round_trip=0.02, plugin_seconds=0.05)

    assert whole[-1] < 1.02 * 800 / 50, "the server is never idle"
    assert [gang for gang, at in enumerate(whole) if at > 16 * (gang + 8) / 50] == []


@pytest.mark.parametrize(
    ("round_trip", "plugin_seconds"), [(0.02, 2), (1, 0)], ids=["slow plugins", "a far server"]
)
def test_gangs_do_not_wait_for_each_other_where_nothing_is_busy(round_trip, plugin_seconds):
    whole = gangs_made_whole(binds_a_second=500, round_trip=round_trip, plugin_seconds=plugin_seconds)

    assert max(whole) < 1.5 * 8 * (round_trip + plugin_seconds)


def test_gangs_whose_orders_never_settle_do_not_keep_out_a_later_gang():
    outbox = Outbox()
    for node in range(64):
        outbox.set_desired(
            node, [DesiredOrder("bind", lambda: "stuck", turn=GangTurn(1, f"g{node // 2}"))], 0
        )
    outbox.set_desired("free", [DesiredOrder("bind", lambda: "later", turn=GangTurn(2, "later"))], 0)

    assert "later" in {desired.make() for second in range(40) for desired in outbox.take(second)}


@pytest.mark.parametrize(("members", "sent"), [(6, 12), (16, 16), (1000, 40)])
def test_a_gang_that_has_begun_goes_on_beyond_the_window_but_no_other_begins(members, sent):
    outbox = Outbox()
    for gang in range(3):
        for member in range(members):
            order = DesiredOrder("bind", lambda: None, turn=GangTurn(gang, f"g{gang}"))
            outbox.set_desired((gang, member), [order], 10)

    assert len(outbox.take(10)) == sent
