"""Facts, orders and messages that are too large to send."""

import msgspec
import pytest
from msgspec.structs import replace

from allot.offline.cluster import at_once
from allot.reports.audit import find_drift
from scheduler.core.placement.seats import seat_of
from scheduler.sending import bundles_of, messages_for
from schemas import keys
from schemas.evictions import Victim
from schemas.fact import Record
from schemas.gangs.group import Progress
from schemas.kinds import KINDS, decode_fact
from schemas.lock import Ticket
from schemas.orders import AnyOrder, Bind, Evict, Report, Void
from schemas.oversize import shrunk
from schemas.pod import Condition, Container, Owner
from schemas.text import LONGEST_TEXT
from tests.support.builders import a_node, a_pod
from tests.support.world import World

LIMIT = 64 << 10
HUGE = "\x01é" * 200_000
TICKET = Ticket(order="o", namespace="default", name="a", uid="u", version="1")


def inflated(value):
    """Return a far too large value of the same type, or None if the type has none."""
    if isinstance(value, str):
        return HUGE
    if isinstance(value, dict):
        return {f"key-{i}": "x" * 60 for i in range(2000)}
    if isinstance(value, tuple):
        return ("x" * 60,) * 2000
    if isinstance(value, Record):
        parts = {name: inflated(part) for name, part in msgspec.structs.asdict(value).items()}
        return replace(value, **{name: part for name, part in parts.items() if part})
    return None


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_fact_of_any_kind_fits_whichever_of_its_fields_are_too_large(kind):
    identity = {"uid": "u", "name": "x", "version": "1", "namespace": "default"}
    fact = kind.fact(**identity)
    whole = replace(inflated(fact), **identity)

    for each in (whole, *(replace(fact, **{name: getattr(whole, name)}) for name in fact.__struct_fields__)):
        small = shrunk(each, LIMIT)

        assert len(msgspec.json.encode(small)) <= LIMIT
        assert (small.key, small.path, small.version) == (fact.key, fact.path, "1")


@pytest.fixture
def world():
    return World(a_node(), a_pod("a", 12000, cpu=2))


@pytest.mark.parametrize(
    "change",
    [
        {"scheduler": "x" * 1_100_000},
        {"owner": Owner(api_version="v1", kind="x" * 900_000, name="n", uid="o")},
    ],
    ids=["scheduler", "owner"],
)
def test_a_bound_pod_with_a_long_text_is_charged_exactly_and_is_no_drift(world, change):
    [pod] = world.view.pods.values()
    large = replace(pod, **change, version="1000")

    world.offline.observe([shrunk(large, LIMIT)])

    assert world.view.seats[pod.key] == seat_of(pod, world.view.vendors)
    facts = [large, world.view.nodes["n"].node]
    assert not find_drift(world.view, at_once(world.offline.ledger.counters()), facts)
    assert world.add(a_pod("b", 4000)).bound() == ["a", "b"]


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("part", ["labels", "annotations"])
def test_a_bound_pod_that_loses_parts_is_still_charged(world, part, recorded):
    [pod] = world.view.pods.values()
    padding = inflated({}) if part == "labels" else {keys.SETBACK: HUGE}
    large = replace(pod, **{part: getattr(pod, part) | padding}, assigned=pod.assigned if recorded else None)

    small = decode_fact(msgspec.json.encode(shrunk(large, LIMIT)))

    seat, due = seat_of(small, world.view.vendors), world.view.seats[pod.key]
    assert small.problem == "its scheduling fields exceed 64 KiB"
    assert seat.amounts.items() >= due.amounts.items() and seat.shared.items() >= due.shared.items()


def test_a_waiting_pod_that_is_too_large_is_told_so():
    world = World(a_pod("a", 1000))
    [pod] = world.view.pods.values()
    containers = tuple(Container(name=f"container-{i}") for i in range(5000))

    world.offline.observe([shrunk(replace(pod, containers=containers, version="1000"), LIMIT)])

    report = [order for order in world.wait(2).wait(2).orders if isinstance(order, Report)][-1]
    assert "its scheduling fields exceed 64 KiB" in report.condition.message


@pytest.mark.parametrize("kind", [Condition, Progress])
def test_a_long_message_reads_back_as_it_was_written(kind):
    written = kind(message=HUGE)

    assert len(written.message) == LONGEST_TEXT
    assert kind(message=written.message) == written


def sent_for(order):
    messages = list(messages_for(order, LIMIT))
    assert all(len(message) <= LIMIT for message in messages)
    return [msgspec.json.decode(message, type=AnyOrder) for message in messages]


@pytest.mark.parametrize(
    ("length", "sizes"), [(10, [16, 16, 8]), (LIMIT // 9, [8] * 5), (LIMIT // 2, [1] * 40)]
)
def test_orders_share_a_message_as_far_as_they_fit(length, sizes):
    orders = [Void(ticket=TICKET, node=f"n{i}", message="\n".ljust(length)) for i in range(40)]

    messages = [b"\n".join(lines) for lines in bundles_of(orders, LIMIT)]

    received = [[msgspec.json.decode(line, type=AnyOrder) for line in each.split(b"\n")] for each in messages]
    assert [len(each) for each in received] == sizes
    assert [order for each in received for order in each] == orders
    assert max(map(len, messages)) <= LIMIT


def test_an_eviction_of_thousands_goes_in_parts():
    victims = tuple(Victim(ticket=replace(TICKET, uid=str(i))) for i in range(5000))

    parts = sent_for(Evict(epoch="1", victims=victims, message="why"))

    assert tuple(victim for part in parts for victim in part.victims) == victims


def test_an_eviction_leaves_out_the_dry_runs_that_do_not_fit():
    small = Bind(ticket=TICKET, epoch="1", node="n", why="")
    order = Evict(epoch="1", victims=(Victim(ticket=TICKET),), message="why", binds=(small,))

    assert sent_for(replace(order, binds=(small, replace(small, why=HUGE)))) == [order]


def test_a_bind_that_cannot_be_sent_is_voided_with_the_reason():
    [order] = sent_for(Bind(ticket=TICKET, epoch="1", node="n", why="", annotations={"a": HUGE}))

    assert isinstance(order, Void) and order.ticket == TICKET and "NATS carries 64" in order.message


def test_a_report_that_never_lands_is_sent_ever_more_rarely():
    world = World(a_node(), a_pod("a", 99999), stalled=[Report])
    for _ in range(720):
        world.wait(10)
    world.orders.clear()

    for _ in range(120):
        world.wait(10)

    assert len(world.orders) == 2
