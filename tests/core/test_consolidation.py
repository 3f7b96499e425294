import os
from collections import Counter
from random import Random

import pytest

from allot.offline.cluster import at_once
from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.reports.defrag import remarks_on_moving, to_free, to_start, unmovable
from allot.reports.top import holdings, occupancy
from allot.reports.why import explain_pod, find_pod
from scheduler.commits import transaction_for
from scheduler.core.actions.free_up import card_targets, node_targets
from schemas import keys
from schemas.ledger import Commit
from schemas.orders import Evict
from tests.support.builders import CARD_MIB, a_node, a_pod, assignment_of, merged
from tests.support.gangs import a_gang, sla
from tests.support.moving import EVICTABLE, a_replica, replace_evicted, successor_of
from tests.support.preemption import a_budget, a_high_pod, a_low_pod
from tests.support.queues import an_own_queue, in_queue
from tests.support.quotas import a_quota
from tests.support.recordings import RecordedWorld
from tests.support.rules import HOST, a_term, apart
from tests.support.topology import RACK
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

BIG = a_pod("big", CARD_MIB)


def replicas(mib=6000, **fields):
    return [a_replica(f"web-{card}", mib, card=card, labels={"app": "web"}, **fields) for card in range(2)]


def two_cards(*manifests, kind=World, **conditions):
    return kind(a_node(cards=2), *(manifests or replicas()), **{"consolidation": True} | conditions)


def why(world, name):
    return explain_pod(world.view, find_pod(world.view, name), world.now)


def test_one_replica_moves_beside_the_other_and_the_waiting_pod_gets_its_card():
    world = two_cards().add(BIG)
    assert world.evicted == ["web-0"]
    assert [order.reason for order in world.orders if isinstance(order, Evict)] == ["Moved"]
    assert why(world, "web-0").preemption == (
        "Moved to make room for pod default/big on node n. Room is held for its replacement on node n."
    )
    assert {(each.holder, each.cause) for each in holdings(world.view)} == {
        ("pod default/big", "preempting"),
        ("the replacement of default/web-0", "moving"),
    }
    tenants = occupancy(world.view).nodes[0].cards[1].pods
    assert [(each.pod, each.stage) for each in tenants] == [
        ("default/web-0", "held"),
        ("default/web-1", "bound"),
    ]

    world.add(successor_of(world.pod("web-0")))
    assert world.cards_of("web-0-next") == [1]

    assert (world.finish().cards_of("big"), world.evicted) == ([0], ["web-0"])
    assert not world.wait(60).view.holds


@pytest.mark.parametrize(
    ("manifests", "conditions", "cause"),
    [
        (replicas(10000), {}, None),
        ([merged(pod, {"metadata": {"ownerReferences": None}}) for pod in replicas()], {}, "no controller"),
        (replicas(annotations={keys.PREEMPTIBLE: "false"}), {}, "not preemptible"),
        (replicas(annotations={keys.MOVABLE: "false"}), {}, "is not true"),
        (replicas(annotations={keys.MIN_RUNTIME: "1h"}), {}, "minimum runtime"),
        (replicas(annotations={keys.GANG: "g", keys.GANG_MINIMUM: "2"}), {}, "in a gang"),
        ([*replicas(), a_budget("web", 0, app="web")], {}, "PodDisruptionBudget"),
        (replicas(kind="Job"), {}, "its Job may not replace it"),
        (replicas(spec={"schedulerName": "other"}), {}, "other would place"),
        (replicas(spec=apart(a_term(HOST, app="db"))), {}, "required affinity"),
        (replicas(annotations={keys.TOPOLOGY_REQUIRED: HOST}), {}, "topology"),
        (replicas(priority=1), {}, None),
        (replicas(), {"consolidation": False}, None),
        (replicas(), {"preemption": False}, None),
    ],
)
def test_nothing_moves_that_may_not_or_would_be_stranded(manifests, conditions, cause):
    world = two_cards(*manifests, **conditions).add(BIG).wait(20)

    assert (world.evicted, world.view.holds) == ([], {})
    causes = unmovable(world.view, world.now)
    assert [cause in each for each in causes] == ([True] if cause else [])


def test_doctor_names_what_moves_would_help_and_what_has_no_effect():
    guest = a_pod("guest", 99999, annotations=EVICTABLE)
    world = two_cards(preemption=False).add(BIG, guest)

    subjects = [subject for _, subject in remarks_on_moving(world.view, world.now)]

    assert subjects == ["the setting consolidation", "pod default/big", "default/guest"]


def test_a_pod_that_never_preempts_moves_nobody():
    assert two_cards().add(a_pod("big", CARD_MIB, spec={"preemptionPolicy": "Never"})).evicted == []


def test_a_jobs_pod_moves_if_it_says_that_it_may():
    assert two_cards(*replicas(kind="Job", annotations={keys.MOVABLE: "true"})).add(BIG).evicted == ["web-0"]


def test_moving_goes_before_preempting():
    lower = a_low_pod("lower", CARD_MIB, "m", priority=-5)
    world = two_cards(*replicas(), a_node("m"), lower).add(a_high_pod("big", CARD_MIB))

    assert world.evicted == ["web-0"]


def test_the_place_is_kept_from_every_other_pod_for_as_long_as_the_old_one_takes_to_end():
    world = two_cards(*replicas(kind="StatefulSet", annotations={keys.MIN_RUNTIME: "1s"})).add(BIG)
    never = {"preemptionPolicy": "Never"}
    world.add(a_high_pod("rival", 6000, spec=never), a_pod("overdue", 6000, annotations=sla("1s")))
    world.remove("big").change("web-0", {"metadata": {"deletionTimestamp": "2100-01-01T00:00:00Z"}})
    world.change("n", {"metadata": {"annotations": {keys.CARD_CORDON: "0"}}}, "node")
    for _ in range(10):
        world.wait(50)

    assert replace_evicted(world) == ["web-0"]
    assert world.cards_of("web-0") == [1]


def test_a_place_that_no_replacement_takes_is_given_up():
    world = two_cards().add(BIG).finish().add(a_pod("next", 6000))
    assert not world.wait(59).node_of("next")

    assert world.wait(61).node_of("next")


def test_a_replacement_keeps_its_place_while_its_quota_is_still_in_use():
    world = two_cards(*replicas(namespace="team"), a_quota(12000, namespace="team")).add(BIG)
    world.add(successor_of(world.pod("web-0"))).add(a_pod("rival", 6000))
    assert world.held() == {"big": "n", "web-0-next": "n"}

    assert world.finish().bound() == ["big", "web-0-next", "web-1"]


def test_a_replacement_keeps_its_place_in_its_queue_and_from_other_queues():
    team = {keys.QUEUE: "team"}
    pods = [merged(pod, {"metadata": {"labels": team}}) for pod in replicas(4096)]
    world = two_cards(*pods, an_own_queue("team", 0, limit=0.5), an_own_queue("other", 9)).add(BIG).finish()

    world.add(in_queue("team", "sibling", mib=4096))
    world.add(in_queue("other", "entitled", mib=12000, spec={"preemptionPolicy": "Never"}))

    assert world.add(successor_of(pods[0])).bound() == ["big", "web-0-next", "web-1"]


def test_a_queues_minimum_runtime_holds_for_moves():
    pods = [merged(pod, {"metadata": {"labels": {keys.QUEUE: "team"}}}) for pod in replicas(age=0)]
    world = two_cards(*pods, an_own_queue("team", reclaimMinRuntime="1m")).add(BIG)

    assert (list(world.wait(59).evicted), world.wait(16).evicted) == ([], ["web-0"])


def test_after_a_refusal_another_pod_moves():
    world = two_cards(refusing=["web-0"]).add(BIG).wait(20)

    assert world.evicted == ["web-1"]
    assert [hold.move.path for hold in world.view.placeholders.values() if hold.move] == ["default/web-1"]


@pytest.mark.parametrize(
    "event",
    [
        lambda world: world.remove("big"),
        lambda world: world.change("n", {"metadata": {"annotations": {keys.CARD_CORDON: "1"}}}, "node"),
        lambda world: world.add(successor_of(world.pod("web-0"))),
    ],
    ids=["the waiting pod goes", "the place goes", "one more replica takes the place"],
)
def test_a_move_that_has_not_begun_is_called_off(event):
    world = two_cards(stalled=[Evict]).add(BIG)
    assert world.view.preemptors

    event(world).wait(5).stalled.clear()

    assert world.wait(60).evicted == []
    assert not world.view.holds


@pytest.mark.parametrize("first", ["web-0", "web-1"])
def test_the_first_replacement_does_not_call_off_the_move_of_its_sibling(first):
    small = (a_node("small", mib=12000), a_replica("tiny", 100, "small", of="tiny"))
    world = two_cards(*replicas(4000), *small, stalled=[Evict]).add(a_pod("wide", cards=2))
    plan = dict(world.view.holds)

    world.terminate(first).add(successor_of(world.pod(first)))

    assert world.node_of(f"{first}-next") == "small"
    assert plan.keys() - world.view.holds.keys() == {f"move/{world.pod(first)['metadata']['uid']}"}


def spread_thin(nodes, cards=1):
    for node in (f"n{i}" for i in range(nodes)):
        yield a_node(node, cards)
        yield from (
            a_replica(f"{node}-{card}", 1024, node, card, of=f"{node}-{card}") for card in range(cards)
        )


def test_a_gang_has_all_its_moves_made_or_none():
    world = World(*spread_thin(4), consolidation=True).add(*a_gang("too-wide", 4))
    assert world.evicted == []

    world.remove_all([f"too-wide-{i}" for i in range(4)]).add(*a_gang("g", 3))

    assert len(world.evicted) == 3
    assert {world.node_of(name) for name in replace_evicted(world)} == {world.node_of(world.bound()[-1])}
    assert len(world.bound()) == 7


def test_pods_are_moved_out_of_one_rack_for_a_gang_that_requires_one():
    racks = [a_node(f"{rack}{i}", labels={RACK: rack}) for rack in "ab" for i in range(2)]
    pods = [a_replica(f"web-{node}", 1024, node) for node in ("a0", "a1", "b0")]
    gang = a_gang("g", 2, annotations={keys.TOPOLOGY_REQUIRED: RACK})

    world = World(*racks, *pods, consolidation=True).add(*gang).wait(1)

    assert world.evicted == ["web-b0"]
    assert [world.node_of(name)[0] for name in (*replace_evicted(world), "g-0", "g-1")] == ["a", "b", "b"]


def test_rival_workers_keep_to_the_rate_and_their_rounds_replay(tmp_path):
    world = RecordedWorld(*spread_thin(8), consolidation=True, moves_per_minute=2)
    world.add(*(a_pod(f"big-{i}", CARD_MIB - i) for i in range(5)))
    assert len(world.evicted) == 2
    assert "more than is left of moves_per_minute (2)" in "".join(world.message(f"big-{i}") for i in range(5))
    counts = []
    for seconds in (45, 15, 45, 15):
        replace_evicted(world)
        counts.append(len(world.wait(seconds).evicted))
    replace_evicted(world)

    assert (counts, len(world.bound())) == ([2, 4, 4, 5], 13)
    result = verify(Recording(world.save(tmp_path / "run.jsonl")))
    assert (result.same, result.breaches) == (result.decisions, [])
    assert result.conflicts


def test_after_a_rebuild_the_move_ends_as_planned_and_nothing_else_moves():
    world = two_cards().add(BIG).wait(2).rebuild()

    assert world.cards_of(replace_evicted(world)[0]) == [1]
    assert (world.cards_of("big"), world.evicted) == ([0], ["web-0"])


def applied(world, proposals):
    plans = [plan for proposal in proposals for plan in proposal.plans]
    transactions = (transaction_for(world.view, sum(plans[1:], plans[0])),)
    assert at_once(
        world.offline.ledger.commit(Commit(position=world.view.position, transactions=transactions))
    )
    return world.settle()


def test_why_and_defrag_name_the_fewest_moves_and_make_them_only_when_told():
    crowded = [a_replica(f"extra-{card}", 1024, "n0", card) for card in range(8)]
    world = World(*spread_thin(2, cards=8), *crowded).add(a_pod("wide", cards=8))
    assert why(world, "wide").moves == (
        "Moving default/n1-0, default/n1-1, default/n1-2 and 5 more would let it start: "
        "see `allot defrag default/wide`."
    )

    proposal = to_start(world.view, find_pod(world.view, "wide"), world.now)

    assert {(move.source.node, move.destination.node) for move in proposal.goal.moves} == {("n1", "n0")}
    assert (world.settle().evicted, world.view.holds) == ([], {})
    assert all(map(world.node_of, replace_evicted(applied(world, [proposal]))))
    assert world.node_of("wide") == "n1"


@pytest.mark.parametrize(
    ("targets", "count", "moves", "cards_in_use"), [(card_targets, 9, 5, 1), (node_targets, 1, 2, 4)]
)
def test_cards_and_nodes_are_freed_without_using_up_free_ones(targets, count, moves, cards_in_use):
    world = World(*spread_thin(3, cards=2), a_node("empty", 2), node_policy="spread", card_policy="spread")

    applied(world, to_free(world.view, targets(world.view), count, world.now))

    assert len(replace_evicted(world)) == moves
    cards = {card for name in world.bound() for card, _, _ in assignment_of(world.pod(name))}
    assert (len(world.bound()), len(cards)) == (6, cards_in_use)
    assert not any("empty" in card for card in cards)


def test_freeing_cards_spends_a_budget_only_once():
    pods = [a_replica(f"web-{card}", 1024, card=card, labels={"app": "web"}) for card in range(4)]
    world = World(a_node(cards=4), *pods, a_budget("web", 1, app="web"))

    first, rest = to_free(world.view, card_targets(world.view), 3, world.now)

    assert (len(first.goal.moves), rest.goal.goal) == (1, "free 2 more")


def a_fragmented_world(random, seed):
    manifests = [a_node(f"n{i}", cards=2) for i in range(3)]
    for node, card in ((f"n{i}", card) for i in range(3) for card in range(2)):
        for i, mib in enumerate(
            random.choice([[2048], [4096, 2048], [6144], [6144, 6144], [10240], [12288]])
        ):
            kind, name = (
                random.choice(["ReplicaSet", "ReplicaSet", "StatefulSet", "Job"]),
                f"{node}-{card}-{i}",
            )
            manifests.append(
                a_replica(name, mib, node, card, of=name, kind=kind, cores=random.choice([0, 30]))
            )
    return RecordedWorld(*manifests, seed=seed, consolidation=True)


def test_the_replacement_of_every_moved_pod_is_bound_and_no_card_is_overbooked():
    moves = 0
    for seed in range(int(os.environ.get("MOVING_SEEDS", "6"))):
        random = Random(seed)
        world = a_fragmented_world(random, seed)
        for wave in range(3):
            sizes = (random.choice([8000, 12000, CARD_MIB]) - i for i in range(2))
            gang = a_gang(f"g{wave}", 2, 12000) if random.random() < 0.3 else []
            world.add(*gang, *(a_pod(f"p{wave}-{i}", mib) for i, mib in enumerate(sizes)))
            # These would all like the places that are held.
            world.wait(1).add(
                *(a_pod(f"rival{wave}-{i}", 2048, annotations=sla("1s")) for i in range(4))
            ).wait(2)
            while successors := replace_evicted(world):
                assert all(map(world.node_of, successors)), seed
                moves += len(successors)
            used = Counter()
            for card, mib, _ in (share for name in world.bound() for share in assignment_of(world.pod(name))):
                used[card] += mib
            assert max(used.values()) <= CARD_MIB, seed
            world.remove_all([name for _, name in world.objects if name.startswith(("rival", "p"))]).wait(20)
    assert moves > 10
