"""How long pods wait behind a node's device plugin, and how tightly a burst is packed."""

from collections import Counter

import pytest

from allot.bench.work import as_facts, gpu_nodes, gpu_pod, gpu_pods
from allot.offline.cluster import Offline
from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.reports.doctor import _nodes
from allot.reports.top import occupancy
from allot.sandbox.plugin import PLUGIN_SECONDS, Throttle
from runtime.exposition import Page
from scheduler.extender.filter import judging
from scheduler.telemetry.cluster_metrics import fill_page
from schemas import keys
from schemas.orders import Annotate, Bind
from schemas.policy import Policy
from tests.support.binder import annotated
from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_group, members
from tests.support.plugins import PluginWorld, a_node_taking
from tests.support.world import World

SIZES = (2048, 4096, 8192)


def fractions(count, prefix="p", sizes=(1024,), **fields):
    return [a_pod(f"{prefix}{i}", sizes[i % len(sizes)], **fields) for i in range(count)]


def pods_by_node(world):
    return dict(Counter(seat.node for seat in world.view.seats.values()))


def reserving(*manifests, **policy):
    """No pod is bound, so all that are placed stay in line."""
    return World(*manifests, stalled=[Bind], **policy)


def noted_nodes(**seconds):
    return [a_node_taking(0, name, noted=each) for name, each in seconds.items()]


def test_the_simulated_plugin_serves_one_pod_at_once_and_then_keeps_its_pace():
    throttle, node = Throttle(), a_node_taking(2)

    assert [throttle.delay(node, now) for now in (100, 100, 103, 110, 110)] == [0, 2, 1, 0, 2]
    assert throttle.delay(a_node_taking(2, "other"), 110) == throttle.delay(a_node(), 110) == 0


def test_on_a_fresh_cluster_slow_plugins_start_a_burst_nearly_as_fast_as_under_spread(tmp_path):
    def started(**policy):
        world = PluginWorld(*(a_node_taking(2, name) for name in "abcd"), **policy)
        seconds = world.add(*fractions(32, sizes=SIZES)).serve()
        assert len(world.bound()) == 32
        return world, seconds

    world, seconds = started()

    assert seconds <= 1.4 * 14  # Eight pods on each node, of which the first is served at once.
    assert started(plugin_wait_seconds=3600)[1] > 40
    assert [world.noted(name) for name in "abc"] == [pytest.approx(2, abs=0.1)] * 3
    world.add(*fractions(20, "later", SIZES)).serve()
    result = verify(Recording(world.save(tmp_path / "burst.jsonl")))
    assert (result.different, result.breaches) == (0, []) and result.same > 6


def test_workers_that_each_see_an_empty_line_do_not_all_fill_it():
    """Each of the three decides one size. All pods would fit one card, so no ceiling stops them."""
    world = PluginWorld(*(a_node(name, [{"count": 100}]) for name in "abcd"))

    world.add(*fractions(24, sizes=(100, 200, 300)))

    assert len(world.view.seats) == 24
    assert max(pods_by_node(world).values()) <= 8 + 2  # The first pod of each rival may join unseen.


def test_plugins_that_prove_fast_get_the_next_burst_packed_also_on_new_nodes_and_after_a_rebuild():
    world = PluginWorld(a_node_taking(0, "first", cards=1), *fractions(5, "early", [3072]))
    world.serve()
    assert world.noted("first") < 0.1

    rebuilt = reserving(*world.objects.values(), *(a_node(name, 8) for name in "ab"))

    assert pods_by_node(rebuilt.add(*fractions(30, sizes=[2048]))) == {"first": 5, "a": 30}


def test_a_steady_plugin_is_noted_once_and_a_changed_one_again():
    world = PluginWorld(a_node_taking(1), *fractions(12))
    world.serve()
    assert sum(isinstance(order, Annotate) for order in world.orders) == 1

    world.change("n", annotated({PLUGIN_SECONDS: "3"}), "node").add(*fractions(8, "later")).serve()

    assert world.noted() == pytest.approx(3, abs=0.1)


def test_lone_pods_do_not_pass_for_a_fast_plugin_as_its_burst_allowance_serves_them():
    world = PluginWorld(a_node_taking(2))

    for pod in fractions(8):
        assert world.wait(10).add(pod).serve() < 0.1

    assert world.noted() is None


def test_a_busy_api_server_does_not_pass_for_a_slow_plugin():
    world = PluginWorld(a_node_taking(0), *fractions(8), api_seconds=1)
    world.serve()

    assert len(world.bound()) == 8 and world.noted() is None


def test_a_slow_bind_does_not_hide_part_of_a_slow_plugins_time():
    world = PluginWorld(a_node_taking(2), *fractions(8), api_seconds=0.4)
    world.serve()

    assert world.noted() == pytest.approx(2, abs=0.1)


def test_a_plugin_too_slow_for_any_line_recovers_by_lone_pods():
    world = PluginWorld(a_node_taking(0, noted=60))

    for pod in fractions(4):
        world.wait(10).add(pod).serve()

    assert world.noted() == 2


@pytest.mark.parametrize(
    ("seconds", "limit", "placed"),
    [
        ({"a": 2, "b": 2}, 15, {"a": 8, "b": 4}),
        ({"a": 2, "b": 2}, 16, {"a": 9, "b": 3}),
        ({"a": 2, "b": 2}, 60, {"a": 12}),
        ({"a": 2, "b": 2}, 0, {"a": 6, "b": 6}),
        ({"a": 5, "b": 0.1}, 15, {"a": 4, "b": 8}),
        ({"a": 0.1, "b": 5}, 15, {"a": 12}),
        ({"a": 10, "b": 5}, 15, {"a": 4, "b": 8}),  # Where all waits are too long, the shortest wins.
        ({"a": None, "b": 0.1, "c": 0.2, "d": 9}, 15, {"a": 12}),  # It counts as the median.
        ({"a": None, "b": 0.1, "c": 5, "d": 9}, 15, {"a": 4, "b": 8}),
    ],
)
def test_a_pod_waits_for_the_better_node_as_long_as_the_setting_allows(seconds, limit, placed):
    assert (
        pods_by_node(reserving(*noted_nodes(**seconds), *fractions(12), plugin_wait_seconds=limit)) == placed
    )


@pytest.mark.parametrize("text", ["", "fast", "NaN", "-1", "1e999", "[" * 5000, '"2"'])
def test_a_note_that_cannot_be_read_counts_as_none(text):
    assert pods_by_node(reserving(*noted_nodes(a=text, b=None), *fractions(12))) == {"a": 8, "b": 4}


def test_the_reason_names_the_node_that_was_passed_over():
    def reasons(seconds):
        world = reserving(*noted_nodes(a=seconds, b=None), *fractions(9))
        return {seat.node: seat.why for seat in world.view.seats.values()}

    assert "was better" not in reasons(2)["a"]
    assert (
        "a was better, but its device plugin had 8 pod(s) to serve first, at 2 s each (measured), "
        "and plugin_wait_seconds is 15."
    ) in reasons(2)["b"]
    assert "at 2 s each (assumed)" in reasons(None)["b"]


def test_the_guess_that_plugins_are_slow_opens_few_nodes():
    world = reserving(*(a_node(f"n{i}", 8) for i in range(40)), *fractions(160))

    assert len(pods_by_node(world)) == 9


def test_a_gang_is_spread_too_but_a_preference_or_the_lack_of_another_node_goes_first():
    nodes = noted_nodes(a=2, b=2)
    on_a = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["a"]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": on_a}]}
    preferring = fractions(12, spec={"affinity": {"nodeAffinity": preferred}})

    assert pods_by_node(reserving(*nodes, a_group("g", 12), *members("g", 12, mib=1024))) == {"a": 8, "b": 4}
    assert pods_by_node(reserving(*nodes, *preferring)) == {"a": 12}
    assert pods_by_node(reserving(nodes[0], *fractions(12))) == {"a": 12}


def test_cards_that_need_no_lock_are_packed_however_many_pods_come():
    stock = [a_node(name, 0, labels={"stock": "yes"}, allocatable={"nvidia.com/gpu": "16"}) for name in "ab"]
    pods = [a_pod(f"p{i}", cards=1) for i in range(12)]

    assert pods_by_node(reserving(*stock, *pods, stock_plugin_nodes=("stock",))) == {"a": 12}


def test_the_extender_scores_a_node_with_too_long_a_wait_last():
    world = reserving(*noted_nodes(a=2), *fractions(8), extender_scheduler_name=("other",))
    world.add(*noted_nodes(b=2), a_pod("asked", 1024, spec={"schedulerName": "other"}))
    [pod] = (pod for pod in world.view.pods.values() if pod.name == "asked")

    with judging(world.view, pod, world.now) as judge:
        assert judge.scores("ab") == {"a": 1, "b": 10}


def test_top_doctor_and_the_metrics_tell_a_slow_plugin():
    world, page = World(*noted_nodes(a=2, b=9.5, c=None)), Page()
    list(fill_page(page, world.view, world.now, legacy=False))

    assert [node.plugin_seconds for node in occupancy(world.view).nodes] == [2, 9.5, None]
    assert [(each.subject, each.blocking) for each in _nodes(world.view, world.now)] == [("b (9.5 s)", False)]
    assert [line for line in page.render().decode().splitlines() if line.startswith("allot_plugin")] == [
        'allot_plugin_seconds{node="a"} 2.0',
        'allot_plugin_seconds{node="b"} 9.5',
    ]


def room_opened(pods, at_once):
    """Return the numbers of cards and of nodes that pods open if they arrive so many at a time."""
    policy, nodes = Policy(), gpu_nodes(60)
    nodes[-1]["metadata"]["annotations"][keys.PLUGIN_SECONDS] = "0"
    cluster, facts = Offline(policy), list(as_facts(pods, policy))
    cluster.observe(as_facts(nodes, policy))
    for start in range(0, len(facts), at_once):
        cluster.observe(facts[start : start + at_once])
        while cluster.step(0):
            pass
    seats = cluster.view.seats.values()
    assert len(seats) == len(pods)
    return len({seat.grants[0].card for seat in seats}), len({seat.node for seat in seats})


@pytest.mark.parametrize("at_once", [10, 100, 200, 300])
def test_least_waste_opens_no_card_for_a_rounding_error(at_once):
    cards, _ = room_opened([gpu_pod(f"p{i}", SIZES[i % 3], 0) for i in range(300)], at_once)

    assert cards <= 90  # 88 suffice.


def test_least_waste_opens_no_node_for_a_rounding_error():
    cards, nodes = room_opened(gpu_pods(200), at_once=10)

    assert nodes == -(-cards // 8)
