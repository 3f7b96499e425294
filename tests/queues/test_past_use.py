"""What the queues have used is saved once and only once, and moves their shares."""

import msgspec
import pytest

from allot.recording.reader import Recording
from allot.replay.verify import verify
from runtime.exposition import Page
from scheduler.core.queues import past_use
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.queues.past_use import OVERFLOW, past_part, past_use_in, saved_usage
from scheduler.telemetry.usage_metrics import add_usage_metrics
from schemas.orders import SaveUsage
from tests.support.builders import a_node, a_pod
from tests.support.queues import MAKERS, Teams, a_usage, an_own_queue, in_queue, pods_in
from tests.support.recordings import RecordedWorld
from tests.support.world import START

pytestmark = pytest.mark.usefixtures("no_refreshes")
REMEMBERING = {"past_use_half_life_hours": 1.0}


def totals(world):
    saved = saved_usage(world.view).sums.totals
    return {(each.queue, each.namespace): each.gpu_seconds for each in saved}


def part(world, queue):
    return past_part(past_use_in(world.view), f"allot/{queue}", "gpu") / 10**6


def two_teams(dialect="allot", **policy):
    queues = (MAKERS[dialect](name) for name in "ab")
    world = Teams(a_node(cards=16), *queues, **policy)
    return world.add(*pods_in("a", 16, dialect), *pods_in("b", 16, dialect))


@pytest.mark.parametrize("dialect", MAKERS)
def test_equal_queues_with_past_use_of_three_to_one_get_4_and_12_without_a_recount(dialect):
    world = two_teams(dialect, **REMEMBERING)
    editions = accounts_of(world.view).editions
    assert world.running() == {"a": 8, "b": 8}

    world.add(a_usage(START, {f"{dialect}/a": 0.75, f"{dialect}/b": 0.25})).replace_victims()

    assert (len(world.evicted), world.running()) == (4, {"a": 4, "b": 12})
    assert accounts_of(world.view).editions == editions


def test_without_a_half_life_past_use_is_neither_applied_nor_kept():
    world = two_teams().add(a_usage(START, {"allot/a": 0.75, "allot/b": 0.25})).wait(60)

    assert (world.evicted, saved_usage(world.view).sums.past_use.queues) == ([], {})
    assert totals(world) == {("allot/a", "default"): 480, ("allot/b", "default"): 480}


def test_past_use_takes_nothing_of_a_quota():
    world = Teams(a_node(cards=8), an_own_queue("a", 4), an_own_queue("b", 0), **REMEMBERING)
    world.add(a_usage(START, {"allot/a": 1}), *pods_in("a", 8), *pods_in("b", 8)).replace_victims()

    assert world.running() == {"a": 4, "b": 4}


def test_past_use_is_a_part_of_the_cluster_that_fades_and_counts_for_the_parent():
    queues = an_own_queue("p"), an_own_queue("a", parent="p")
    world = Teams(a_node(cards=4), *queues, *pods_in("a", 3), **REMEMBERING).wait(3600)
    assert part(world, "a") == part(world, "p") == 0.75

    world.remove_all(["a-0", "a-1", "a-2"]).wait(1000).wait(2600)
    assert part(world, "a") == 0.25  # The hour before weighs half as much as the last.

    saves = len(world.wait(30 * 3600).orders)
    assert saved_usage(world.view).sums.past_use.queues == {}
    assert len(world.wait(3600).orders) == saves


def test_teams_that_each_need_the_whole_cluster_take_turns():
    queues = (an_own_queue(name, reclaimMinRuntime="20m") for name in "ab")
    world = Teams(a_node(cards=4), *queues, **REMEMBERING)
    world.add(in_queue("a", "a-0", cards=4), in_queue("b", "b-0", cards=4))

    world.wait(3600).replace_victims()

    assert world.running() == {"b": 1}


def test_totals_count_parts_of_cards_from_binding_to_end_and_pods_in_no_queue():
    world = Teams(a_node(cards=2), an_own_queue("a"), in_queue("a", "a-0", mib=4096), a_pod("other", 8192))
    world.wait(10).add(in_queue("a", "a-1", namespace="lab"), in_queue("a", "a-waits", cards=2))
    world.wait(20).remove("a-1").wait(30)

    assert totals(world) == {("allot/a", "default"): 15, ("allot/a", "lab"): 20, ("", "default"): 30}
    page = Page()
    add_usage_metrics(page, world.view)
    assert "# TYPE allot_gpu_seconds_total counter" in (text := page.render().decode())
    assert 'total{queue="a",dialect="allot",namespace="lab",model="NVIDIA A10"} 20.0' in text


def test_a_new_leader_or_ledger_loses_only_what_ended_since_the_last_save():
    world = Teams(a_node(cards=2), an_own_queue("a"), *pods_in("a", 2)).wait(60)
    world.wait(20).remove("a-1").wait(20).rebuild().wait(20)

    assert totals(world) == {("allot/a", "default"): 120 + 60}


def test_orders_that_come_late_twice_or_from_two_leaders_count_nothing_twice():
    world = Teams(a_node(cards=2), an_own_queue("a"), *pods_in("a", 2), stalled=[SaveUsage])
    world.wait(60).wait(30).remove("a-1").wait(30)
    late = [order for order in world.orders if isinstance(order, SaveUsage)]
    world.stalled.clear()

    for order in (*late, *reversed(late)):
        world.carry_out(order)
    assert (len(late), totals(world)) == (3, {("allot/a", "default"): 120})
    world.wait(60).carry_out(late[-1])
    assert totals(world) == {("allot/a", "default"): 180 + 90}


def test_deleting_the_object_starts_the_sums_anew():
    world = Teams(a_node(), an_own_queue("a"), in_queue("a", "a-0")).wait(600)

    assert totals(world.remove("allot", "usage").wait(60)) == {("allot/a", "default"): 60}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [({"format": 2, "until": "noon"}, "it has format 2"), ({"format": 1, "until": -1}, "spec.until")],
)
def test_sums_that_cannot_be_read_are_left_as_they_are(spec, cause, caplog):
    world = Teams(a_node(), an_own_queue("a"), a_usage(START, {}) | {"spec": spec}, in_queue("a", "a-0"))

    assert world.wait(600).objects["usage", "allot"]["spec"] == spec
    assert world.running() == {"a": 1}
    assert caplog.text.count(cause) == 1


def test_a_cluster_without_queues_writes_nothing():
    world = Teams(a_node(), a_pod("p", 1000), **REMEMBERING).wait(600)

    assert not any(isinstance(order, SaveUsage) for order in world.orders)


def test_the_object_stays_small_and_use_that_has_no_row_is_still_counted(monkeypatch):
    monkeypatch.setattr(past_use, "MOST_BYTES", 400)
    names = [f"q{i}" for i in range(20)]
    pods = (in_queue(name, name, namespace=name) for name in names)
    world = Teams(a_node(cards=20), *map(an_own_queue, names), *pods, **REMEMBERING).wait(60).wait(60)

    assert len(msgspec.json.encode(saved_usage(world.view).sums)) < 1100
    assert sum(totals(world).values()) == 20 * 120 > totals(world)["", OVERFLOW.namespace] > 0


def test_rounds_that_past_use_moved_replay_the_same(tmp_path):
    world = RecordedWorld(a_node(cards=4), an_own_queue("a"), an_own_queue("b"), **REMEMBERING)
    world.add(*pods_in("a", 4)).wait(3600).add(*pods_in("b", 4)).finish().wait(60)

    result = verify(Recording(world.save(tmp_path / "run.jsonl")))

    assert len(world.evicted) == 4  # Without past use, 2.
    assert (result.same, result.different, result.broken_promises) == (result.decisions, 0, 0)
