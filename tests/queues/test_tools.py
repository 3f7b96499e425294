"""Queues in `why`, `top`, `doctor` and the metrics, and the lines about them that have no effect."""

import pytest

from allot.reports.doctor import check_manifests
from allot.reports.queue_findings import excesses
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from scheduler.core.placement.seats import view_of
from schemas import keys
from schemas.compatibility.entry import On, Treatment
from schemas.compatibility.table import TABLE
from schemas.kinds import KINDS
from schemas.orders import Evict
from tests.core.test_compatibility import line
from tests.deploy.test_monitoring import scrape
from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import a_controller, a_gang, a_group, members, pods_of
from tests.support.queues import (
    MAKERS,
    Teams,
    a_definition,
    a_kai_queue,
    a_volcano_queue,
    an_own_queue,
    in_queue,
    pods_in,
)

VALUES = {"spec.affinity.nodeGroupAffinity": {"required": ["g"]}}
VALUES["spec.affinity.nodeGroupAntiAffinity"] = VALUES["spec.affinity.nodeGroupAffinity"]
REPORTED = [
    (project.lower(), key)
    for project, entries in TABLE.items()
    for entry in entries
    if On.QUEUE in entry.on and entry.treatment is not Treatment.HONOURED
    for key in entry.keys
]


def without_a_ledger(world):
    facts = [fact for kind in KINDS for fact in world.view.facts(kind.fact).values()]
    return view_of(world.view.policy, facts)


def why(view, name):
    return explain_pod(view, find_pod(view, name), 1_900_000_000)


def doctor(world):
    return {each.message: (each.subjects, each.blocking) for each in check_manifests(world.view)}


def test_why_gives_the_place_in_the_queue_and_what_is_ahead_with_a_ledger_or_without():
    queues = [an_own_queue("a", 1, limit=3), an_own_queue("b", 2)]
    world = Teams(a_node(), *queues, *pods_in("a", 7), preemption=False).wait(1)
    world.add(in_queue("a", "a-urgent", spec={"priority": 5}), *pods_in("b", 1)).wait(2)

    for view in (world.view, without_a_ledger(world)):
        last = why(view, "a-5")
        assert last.queue.message == (
            "It is number 6 of 7 in queue a (GPUs: held 1, share 1, quota 1, limit 3). Ahead of it, asking "
            "for 5 GPU(s): default/a-urgent, default/a-1, default/a-2 and 2 more. "
            "Queue b gets free room first, for what its pods fit."
        )
        assert (last.queue.place, last.queue.first_queue, last.reason) == (6, "allot/b", "Waiting")
        assert "held 1, ahead of it 2, asked 1, limit 3" in last.message
        assert why(view, "a-1").reason == world.condition("a-1")["reason"] == "Unschedulable"
        assert why(view, "a-0").queue.message.startswith("It is in queue a (GPUs: held 1,")
    assert why(world.add(a_pod("plain", cpu=1)).view, "plain").queue is None


def test_a_reclaiming_gang_is_shown_as_that_and_its_victims_get_their_own_reason():
    world = Teams(a_node(cards=2), an_own_queue("a"), an_own_queue("b", 2), *pods_in("a", 2))

    world.add(*a_gang("g", 2, labels={keys.QUEUE: "b"})).wait(2)

    assert [(each.cause, len(each.pods)) for each in occupancy(world.view).held] == [("reclaiming", 2)]
    assert {order.reason for order in world.orders if isinstance(order, Evict)} == {"Reclaimed"}


def test_doctor_says_beforehand_who_borrows_who_is_over_their_share_and_who_over_their_limit():
    def said(*manifests, **policy):
        world = Teams(a_node(cards=4), *pods_in("a", 4, "kai"), **policy).add(*manifests)
        return {subject: text.split(",")[0] for text, subject in excesses(without_a_ledger(world))}

    queues = [a_kai_queue("a", 1), a_kai_queue("b", 3)]
    assert said(*queues) == {"kai/a (GPUs: held 4, quota 1)": "These hold more than their quota"}
    waiting = pods_in("b", 2, "kai", spec={"preemptionPolicy": "Never"})
    assert said(*queues, *waiting) == {
        "kai/a (GPUs: held 4, share 2)": "These hold more than their fair share"
    }
    assert said(*queues, *waiting, preemption=False) == {}
    assert said(a_kai_queue("a", limit=3)) == {
        "kai/a (GPUs: held 4, limit 3)": "These hold more than their limit"
    }


def test_doctor_blocks_on_a_broken_queue_and_on_the_pods_of_a_missing_one():
    found = doctor(Teams(a_node(), a_kai_queue("a", parent="a"), in_queue("gone", "p", "kai")))

    assert sorted(found.values()) == [(["Queue kai/a"], True), (["default/p"], True)]


@pytest.mark.parametrize(("dialect", "key"), REPORTED)
def test_each_line_of_a_queue_that_is_not_enforced_is_reported_on_it_and_by_doctor(dialect, key):
    queue = merged(MAKERS[dialect]("q"), line(key, VALUES.get(key, "x")))
    world = Teams(a_node(), queue, *pods_in("q", 1, dialect)).wait(3)

    notice = world.objects[f"{dialect}-queue", "q"]["metadata"]["annotations"][keys.NOTICE]
    assert notice.startswith(f"{key.removeprefix('spec.')} is not enforced")
    assert doctor(world) == {notice: ([f"Queue {dialect}/q"], False)}
    assert world.bound() == ["q-0"]


@pytest.mark.parametrize("dialect", MAKERS)
def test_a_named_queue_is_reported_only_while_its_crd_is_absent(dialect):
    crd = a_definition(dialect)["metadata"]["name"]
    world = Teams(a_node(cards=2), in_queue("q", "p", dialect))
    assert (
        f"Queue 'q' is not enforced: the CRD {crd} is absent"
        in world.pod("p")["metadata"]["annotations"][keys.WHY]
    )
    assert list(doctor(world).values()) == [(["Pod default/p"], False)]

    assert doctor(world.add(MAKERS[dialect]("q"))) == {}


@pytest.mark.parametrize("dialect", ["volcano", "kai"])
def test_a_podgroup_is_told_so_too_until_the_crd_comes(dialect):
    world = Teams(a_node(), a_group("g", 1, dialect, queue="q"), *members("g", 1, dialect))
    assert "Queue 'q' is not enforced" in world.group("g", dialect)["metadata"]["annotations"][keys.NOTICE]

    world.add(a_definition(dialect), kind=f"{dialect}-queue-crd")
    assert keys.NOTICE not in world.group("g", dialect)["metadata"]["annotations"]


@pytest.mark.parametrize(("pods_label", "is_reported"), [({}, True), ({keys.QUEUE: "q"}, False)])
def test_a_workloads_queue_that_its_pods_do_not_follow_is_reported(pods_label, is_reported):
    job = a_controller("Job", labels={keys.QUEUE: "q"})
    (pod,) = pods_of(job, 1)
    world = Teams(a_node(), an_own_queue("q"), job, merged(pod, {"metadata": {"labels": pods_label}}))

    assert any("Its Job has the queue 'q', which is ignored" in text for text in doctor(world)) == is_reported


def test_the_metrics_have_allots_names_and_each_peers_for_its_own_queues():
    queues = [
        an_own_queue("lost", parent="gone"),
        a_kai_queue("k", 0.5, displayName='Team "K"'),
        a_volcano_queue("v", 1, limit=2, weight=3),
    ]
    world = Teams(a_node(cards=4), *queues, *pods_in("k", 1, "kai", cpu=2), *pods_in("v", 3, "volcano"))

    found = scrape(world)

    k = {"queue": "k", "dialect": "kai", "resource": "gpu"}
    assert (k, 0.5) in found["allot_queue_borrowed"]
    assert (k | {"resource": "cpu"}, 2) in found["allot_queue_held"]
    assert found["allot_queue_limit"] == [
        ({"queue": "v", "dialect": "volcano", "resource": "nvidia.com/gpu"}, 2)
    ]
    assert [named["queue"] for named, _ in found["allot_queue_info"] if named["state"] == "Broken"] == [
        "lost"
    ]
    kais = {"queue_name": "k", "queue_metadata_name": "k", "queue_display_name": 'Team "K"'}
    assert found["kai_queue_deserved_gpus"] == [(kais, 0.5)]
    assert found["kai_queue_quota_cpu_cores"] == [(kais, -1)]
    assert found["kai_queue_fair_share_gpu"] == [(kais | {"queue_name": 'Team "K"'}, 1)]
    cards = {"queue_name": "v", "resource": "nvidia.com/gpu"}
    for name, amount in {"allocated": 2000, "request": 3000, "deserved": 1000, "capacity": 2000}.items():
        assert (cards, amount) in found[f"volcano_queue_{name}_scalar_resources"]
    for name, value in {"share": 2, "weight": 3, "overused": 1}.items():
        assert ({"queue_name": "v"}, value) in found[f"volcano_queue_{name}"]
    assert "allot_queue_info" not in scrape(Teams(a_node()))
