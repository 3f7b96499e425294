import itertools

import pytest

from allot.reports.top import Holding, holdings
from allot.reports.why import explain_pod, find_pod
from scheduler.core.actions import collect
from scheduler.core.pending import shape_of
from scheduler.core.sleepers import index as sleepers
from schemas.gangs.duration import positive_seconds
from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang, a_group, members, sla
from tests.support.preemption import HIGH, a_high_pod
from tests.support.rules import HOST, a_term, apart
from tests.support.world import World

PREFIXED = "volcano.sh/sla-waiting-time"


def full_nodes(count, cards=1):
    """Nodes n0, n1 and so on, with the pod old-NODE-CARD on each card."""
    for i in range(count):
        yield a_node(f"n{i}", cards=cards)
        yield from (a_running_pod(f"old-{i}-{card}", CARD_MIB, f"n{i}", card) for card in range(cards))


def first_holds_after(world, seconds):
    return not world.wait(seconds - 1).held() and bool(world.wait(1).held())


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[
            ("90s", 90),
            ("1h30m", 5400),
            ("1.5h", 5400),
            (".5s", 0.5),
            ("5.s", 5),
            ("+5m", 300),
            ("1ns", 1e-9),
        ],
        *[("2ms", 0.002), ("1us", 1e-6), ("1\u00b5s", 1e-6), ("1\u03bcs", 1e-6), ("1m1ms", 60.001)],
        ("9223372036854775807ns", (2**63 - 1) / 1e9),
        *[
            (text, None)
            for text in ("30", "1d", "1H", "1h 30m", "1e3s", "", "0", "0s", "-5m", ".s", "s", "+")
        ],
        *[(text, None) for text in ("0.5ns", "2562048h", "5m\n", " 5m", "\u0665m", "1s" * 10**5)],
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert positive_seconds(text) == seconds


@pytest.mark.parametrize(
    ("on_group", "on_pods", "setting", "seconds"),
    [
        (sla("50s"), [sla("10s"), {}], "5s", 50),
        ({}, [sla("40s"), sla("20s")], "5s", 20),
        ({}, [{}, {}], "30s", 30),
        ({PREFIXED: "70s"} | sla("10s"), [{}, {}], "", 70),
        ({PREFIXED: "1d"} | sla("25s"), [{}, {}], "", 25),
        (sla("0s"), [sla("soon"), sla("35s")], "5s", 35),
        (sla("-1m"), [sla("30"), {}], "45s", 45),
    ],
)
def test_the_group_wins_then_the_shortest_pod_then_the_setting(on_group, on_pods, setting, seconds):
    pods = [members("g", range(i, i + 1), annotations=notes)[0] for i, notes in enumerate(on_pods)]
    for order in itertools.permutations([a_group("g", 2, annotations=on_group), *pods]):
        world = World(*full_nodes(2), sla_waiting_time=setting).add_in_turn(*order)

        assert first_holds_after(world, seconds)


def test_the_clock_starts_with_the_group_or_else_the_oldest_member():
    grouped = World(*full_nodes(2), a_group("g", 2)).wait(40)
    assert first_holds_after(grouped.add(*members("g", 2, annotations=sla("60s"))), 20)

    first, second = a_gang("g", 2, annotations=sla("60s"))
    assert first_holds_after(World(*full_nodes(2), first).wait(15).add(second), 45)


def test_edits_and_deletions_move_the_deadline():
    world = World(*full_nodes(2), *a_gang("g", 3, minimum=2, annotations=sla("1h"))).wait(60)
    assert world.change("g-2", {"metadata": {"annotations": sla("1m")}}).held()
    assert not world.remove("g-2").held()

    world.add(a_pod("a", cards=1, annotations=sla("1h"))).wait(60)
    assert world.change("a", {"metadata": {"annotations": sla("1m")}}).held() == {"a": "n0"}
    assert not world.change("a", {"metadata": {"annotations": sla(None)}}).held()


def test_an_unusable_value_is_reported_whether_the_pod_waits_or_not():
    world = World(a_node(), *(a_pod(name, cards=1, annotations=sla("1d")) for name in "ab"))
    words = "sla-waiting-time '1d' of the pod is ignored: write a duration above zero, such as 90s or 1h30m."
    assert world.pod("a")["metadata"]["annotations"]["allot.io/why"].endswith(words)
    assert world.message("b").endswith(words)

    world.add(a_group("g", 1, annotations=sla("30")), *members("g", 1))
    assert "'30' of PodGroup default/g is ignored" in world.message("g-0")
    assert "'30' of PodGroup default/g" in world.group("g")["metadata"]["annotations"]["allot.io/notice"]

    unset = World(a_pod("a"), sla_waiting_time="never")
    assert "'never' of Allot's settings is ignored" in unset.message("a")


@pytest.mark.parametrize("waiting_first", [False, True], ids=["all at once", "once room frees"])
def test_within_a_priority_earlier_deadlines_go_first(waiting_first):
    units = [
        a_pod("a-none", cards=1),
        a_pod("b-hour", cards=1, annotations=sla("1h")),
        *[a_group("c-day", 1, annotations=sla("24h")), *members("c-day", 1)],
        *[a_group("d-minute", 1, annotations=sla("1m")), *members("d-minute", 1)],
        *a_gang("e-none", 1),
        a_pod("z-high", cards=1, spec={"priority": 5, "preemptionPolicy": "Never"}),
    ]
    world = World(*units).add(a_node()) if waiting_first else World(a_node(), *units)

    for name in ("z-high", "d-minute-0", "b-hour", "c-day-0", "a-none", "e-none-0"):
        assert world.bound() == [name]
        world.remove(name)


@pytest.mark.parametrize("notes", [sla("1m"), {}], ids=["overdue", "without an SLA"])
def test_only_an_overdue_gang_keeps_free_nodes_from_a_later_pod(notes):
    world = World(*full_nodes(2), a_node("x"), a_node("y"), *a_gang("g", 4, annotations=notes)).wait(60)
    world.add(a_pod("single", cards=1))

    assert world.bound() == ["old-0-0", "old-1-0", *([] if notes else ["single"])]
    assert set(world.held().values()) == ({"n0", "n1", "x", "y"} if notes else set())


@pytest.mark.parametrize(
    ("wide", "start"),
    [
        (a_gang("w", 4, annotations=sla("60s")), 75),
        ([a_pod("w-0", cards=4, annotations=sla("60s"))], 75),
        (a_gang("w", 4), None),
    ],
    ids=["four pods", "one pod", "no SLA"],
)
def test_a_stream_of_small_pods_delays_a_wide_unit_by_one_lifetime_past_its_deadline(wide, start):
    world = World(a_node(cards=4), *(a_pod(f"s{i:02}", cards=1) for i in range(4)))
    world.add(*wide)
    for running, seconds in enumerate(range(5, 200, 5)):  # A pod ends every 5 s, so each lasts 20 s.
        world.wait(5).add(a_pod(f"s{running + 4:02}", cards=1)).remove(f"s{running:02}")
        if world.node_of("w-0"):
            assert (seconds, len(world.bound())) == (start, len(wide))
            return
    assert start is None


def test_parts_of_a_card_are_held_before_the_pod_fits():
    tenants = [a_running_pod(f"t{i}", 4096) for i in range(4)]
    world = World(a_node(), *tenants, a_pod("big", 12288, annotations=sla("1m"))).wait(60)

    world.remove("t0").add(a_pod("small", 4096)).remove("t1")
    assert world.bound() == ["t2", "t3"]
    assert world.message("small").endswith("Room is held for pod default/big, which is overdue.")
    assert world.remove("t2").bound() == ["big", "t3"]


def test_what_the_hold_does_not_need_stays_in_use():
    world = World(*full_nodes(1, cards=4), *a_gang("g", 2, annotations=sla("1m"))).wait(60)
    world.remove("old-0-3").add(a_pod("single", cards=1), a_pod("cpu-only", cpu=1))
    assert world.bound() == ["cpu-only", "old-0-0", "old-0-1", "old-0-2"]

    world.remove("old-0-0").remove("old-0-1")
    assert world.bound() == ["cpu-only", "g-0", "g-1", "old-0-2", "single"]


@pytest.mark.parametrize("other", [("m", 0), ("n", 1)], ids=["another node", "another card"])
def test_a_hold_moves_to_where_room_frees_up(other):
    tenants = [
        a_running_pod(f"{n}{c}-{i}", 4096, n, c) for n, c in (("m", 0), ("n", 0), ("n", 1)) for i in range(4)
    ]
    world = World(a_node("m"), a_node("n", 2), *tenants, a_pod("big", cards=1, annotations=sla("1m")))
    world.wait(60).remove("n0-0")
    stem = "{}{}".format(*other)

    assert world.remove(f"{stem}-0").remove(f"{stem}-1").add(a_pod("small", 4096)).cards_of("small") == [0]
    world.add(a_pod("later", 8192)).remove(f"{stem}-2").remove(f"{stem}-3")
    assert (world.node_of("big"), *world.cards_of("big")) == other


def test_cpu_is_collected_too():
    tenants = [a_pod(f"t{i}", cpu=1) for i in range(4)]
    world = World(a_node(cards=0, allocatable={"cpu": "4"}), *tenants)
    world.add(a_pod("big", cpu=3, annotations=sla("1m"))).wait(60).add(a_pod("small", cpu=1))

    assert world.remove("t0").remove("t1").remove("t2").bound() == ["big", "t3"]


def test_of_two_overdue_gangs_the_earlier_deadline_takes_all_that_it_needs():
    world = World(*full_nodes(4), *a_gang("late", 3, annotations=sla("1m"))).wait(60)
    world.remove("old-0-0").remove("old-1-0").add(*a_gang("soon", 3, annotations=sla("1s"))).wait(1)
    assert sorted(world.held()) == ["late-0", "late-1", "late-2"]

    world.change("late-0", {"metadata": {"annotations": sla("2m")}})
    world.change("late-1", {"metadata": {"annotations": sla("2m")}})
    world.change("late-2", {"metadata": {"annotations": sla("2m")}}).wait(60)
    assert sorted(world.held()) == ["soon-0", "soon-1", "soon-2"]
    assert world.remove("old-3-0").bound() == ["old-2-0", "soon-0", "soon-1", "soon-2"]
    for name in ("soon-0", "soon-1", "soon-2"):
        world.remove(name)
    assert world.bound() == ["late-0", "late-1", "late-2", "old-2-0"]


@pytest.mark.parametrize(
    "gang",
    [
        a_gang("g", 3),
        a_gang("g", 2, cards=2),
        a_gang("g", 2, spec={"nodeSelector": {"kubernetes.io/hostname": "n0"}}),
        a_gang("g", 1, minimum=2),
    ],
    ids=["too many", "too large", "too picky", "too few"],
)
def test_a_gang_that_could_never_fit_holds_nothing(gang):
    world = World(*full_nodes(2), *gang, sla_waiting_time="1m").wait(60).remove("old-1-0")

    assert not world.held()
    assert world.add(a_pod("single", cards=1)).node_of("single")


def test_a_daemon_sets_room_is_never_counted_on():
    daemon = a_running_pod("daemon", 1024)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}
    daemon["metadata"]["ownerReferences"] = [owner]
    world = World(a_node(), daemon, a_pod("a", cards=1, annotations=sla("1m"))).wait(60)

    assert not world.held()
    assert "holds no room" in world.message("a")


def test_holds_end_when_the_gang_can_no_longer_fit():
    world = World(*full_nodes(2), *a_gang("g", 2, annotations=sla("1m"))).wait(60)

    assert not world.change("n1", {"spec": {"unschedulable": True}}, "node").held()
    assert len(world.change("n1", {"spec": {"unschedulable": None}}, "node").held()) == 2
    assert not world.remove("n1", "node").held()


def test_a_higher_priority_displaces_a_hold():
    world = World(*full_nodes(1), a_node("free"), *a_gang("g", 2, annotations=sla("1m"))).wait(60)

    assert world.add(a_pod("high", cards=1, spec={"priority": 1})).node_of("high") == "free"
    world.add(a_pod("peer", cards=1)).remove("high").remove("old-0-0")
    assert world.bound() == ["g-0", "g-1"]


@pytest.mark.parametrize("wide", [a_gang("w", 2), [a_pod("w-0", cards=2)]], ids=["gang", "pod"])
def test_a_hold_ends_after_its_time_pauses_as_long_and_begins_again(wide):
    world = World(
        a_node(cards=2), a_running_pod("old", CARD_MIB), sla_waiting_time="1m", sla_hold_seconds=100
    )
    world.add(*wide).wait(150).add(a_pod("single", cards=1))
    assert not world.wait(9).node_of("single")

    assert world.wait(1).node_of("single")
    assert "has held room for as long as it may, and tries again at" in world.message("w-0")
    assert first_holds_after(world, 98.5)


def test_a_waiting_holder_costs_no_rounds_until_something_happens():
    world = World(
        *full_nodes(3), *a_gang("a", 2), *a_gang("b", 2), a_pod("c", cards=1), sla_waiting_time="1m"
    )
    rounds = world.wait(60).wait(5).rounds

    assert world.wait(600).rounds == rounds


def test_only_the_most_overdue_of_many_pods_hold_room():
    pods = (a_pod(f"p{i:02}", cards=1, annotations=sla(f"{i + 1}s")) for i in range(40))
    world = World(*full_nodes(5, cards=8), *pods).wait(60)

    assert sorted(world.held()) == [f"p{i:02}" for i in range(32)]


def test_why_and_top_show_what_is_held_and_for_whom():
    world = World(*full_nodes(2), *a_gang("g", 2, annotations=sla("1m"))).wait(60)

    assert world.condition("g-0")["reason"] == "Unschedulable"
    assert world.message("g-0").endswith(
        "It is overdue since 2027-01-15T08:01:00Z, and holds room as it frees up, until 2027-01-15T08:31:00Z."
    )
    explanation = explain_pod(world.view, find_pod(world.view, "g-1"))
    assert (explanation.state, explanation.node, explanation.cards[0].card) == ("held", "n1", "GPU-n1-0")
    assert holdings(world.view) == [
        Holding(
            holder="Gang default/g",
            cause="overdue",
            pods=["default/g-0", "default/g-1"],
            nodes=["n0", "n1"],
            cards=2,
            memory_mib=2 * CARD_MIB,
        )
    ]


def test_a_replica_that_is_passed_over_displaces_the_hold_that_it_needs():
    """The ledger once refused its plan for ever, as the hold had been lifted and not put back."""
    name = "statefulset.kubernetes.io/pod-name"
    guard = a_running_pod("guard", 8000, spec={"priority": HIGH} | apart(a_term(HOST, **{name: "s-0"})))
    world = World(a_node(), guard, a_pod("wide", CARD_MIB, annotations=sla("1s"))).wait(5)
    assert world.held() == {"wide": "n"}

    world.add(*(a_high_pod(f"s-{i}", 1000, labels={name: f"s-{i}"}) for i in range(2)))

    assert world.bound() == ["guard", "s-1"]


def test_replicas_of_different_ages_each_have_their_own_deadline():
    world = World(*full_nodes(1), a_pod("first", cards=1, annotations=sla("10m"))).wait(2410)
    world.add(a_pod("second", cards=1, annotations=sla("10m")))

    assert "overdue since 2027-01-15T08:10:00Z, has held room for as long as it may" in world.message("first")
    assert "overdue" not in world.message("second")
    assert first_holds_after(world, 597)
    assert world.held() == {"second": "n0"}
    assert "overdue since 2027-01-15T08:50:10Z, and holds room as it frees up" in world.message("second")
    assert "overdue since 2027-01-15T08:10:00Z, has held room" in world.message("first")
    assert world.remove("old-0-0").node_of("second") == "n0"


def test_a_replica_is_told_of_its_deadline_though_the_shape_s_reason_stays_the_same():
    world = World(a_node(), a_pod("first", cards=2), sla_waiting_time="1m").wait(30)
    world.add(a_pod("second", cards=2)).wait(40)
    assert "overdue since" in world.message("first") and "overdue" not in world.message("second")

    assert "overdue since 2027-01-15T08:01:30Z, but holds no room" in world.wait(20).message("second")


def test_a_unit_over_the_limit_on_holds_is_told_so_and_takes_the_next_that_ends(no_refreshes):
    pods = (a_pod(f"p{i:02}", cards=1, annotations=sla(f"{i + 1}s")) for i in range(40))
    world = World(*full_nodes(5, cards=8), *pods).wait(60)
    assert "32 pods or gangs ahead of it hold room on nodes that it could use" in world.message("p32")
    last = shape_of(find_pod(world.view, "p39"), world.view.policy)
    verdict = world.view.verdicts[last]

    world.remove("p00")

    assert sorted(world.held()) == [f"p{i:02}" for i in range(1, 33)]
    assert world.view.verdicts[last] is verdict, "those further behind are not tried"
    assert sorted(world.remove_all(["old-0-0", "old-0-1"]).held()) == [f"p{i:02}" for i in range(3, 35)]


def test_a_unit_takes_the_hold_that_ends_in_its_pool_however_many_are_refused_ahead_of_it(
    monkeypatch, no_refreshes
):
    monkeypatch.setattr(collect, "MOST_COLLECTORS", 1)
    monkeypatch.setattr(sleepers, "_FEW", 2)
    nodes = [
        each for n in "ab" for each in (a_node(n, labels={"pool": n}), a_running_pod(f"old-{n}", 9000, n))
    ]

    def due(name, seconds, pool=""):
        spec = {"nodeSelector": {"pool": pool}} if pool else {}
        return a_pod(name, cards=1, annotations=sla(f"{seconds}s"), labels={"run": name}, spec=spec)

    anywhere = [due(f"any{i}", 3) for i in range(3)]
    world = World(*nodes, due("in-a", 1, "a"), due("in-b", 2, "b"), *anywhere, due("next", 4, "b")).wait(9)
    assert sorted(world.held()) == ["in-a", "in-b"]

    assert sorted(world.remove("in-b").held()) == ["in-a", "next"]


def test_a_node_that_leaves_a_pool_takes_its_holds_out_of_that_pools_limit(monkeypatch, no_refreshes):
    monkeypatch.setattr(collect, "MOST_COLLECTORS", 1)
    nodes = [
        each for n in "ab" for each in (a_node(n, labels={"pool": "p"}), a_running_pod(f"old-{n}", 9000, n))
    ]
    in_pool = a_pod("second", cards=1, annotations=sla("2s"), spec={"nodeSelector": {"pool": "p"}})
    world = World(*nodes, a_pod("first", cards=1, annotations=sla("1s")), in_pool).wait(9)
    assert world.held() == {"first": "a"}

    world.change("a", {"metadata": {"labels": {"pool": "other"}}}, "node")

    assert world.held() == {"first": "a", "second": "b"}


def test_the_limit_on_holds_is_not_shared_between_node_pools():
    pods = (a_pod(f"p{i:02}", cards=1, annotations=sla("1s")) for i in range(32))
    pool = {"taints": [{"key": "pool", "effect": "NoSchedule"}]}
    own = {"nodeSelector": {"pool": "own"}, "tolerations": [{"key": "pool", "operator": "Exists"}]}
    other_pool = a_node("own", labels={"pool": "own"}, spec=pool), a_running_pod("tenant", CARD_MIB, "own")
    world = World(*full_nodes(4, cards=8), *other_pool, *pods).wait(5)

    world.add(a_pod("late", cards=1, annotations=sla("1s"), spec=own)).wait(5)

    assert len(world.held()) == 33
    assert world.held()["late"] == "own"
