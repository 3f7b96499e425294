"""Orders are sent again when they are lost, and not when Kubernetes is merely slow."""

from collections import Counter, deque

from scheduler.dispatch.outbox import Outbox
from scheduler.dispatch.reconciler import DesiredOrder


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
