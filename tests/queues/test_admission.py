"""When a Volcano PodGroup gets the phase Inqueue, without which its job has no pods."""

import pytest

from schemas.orders import TellGroup
from tests.support.builders import a_node
from tests.support.gangs import a_class, a_group, members
from tests.support.queues import Teams, a_volcano_queue, pods_in

pytestmark = pytest.mark.usefixtures("no_refreshes")


def asking(name, cards, queue="q", minimum=1, **spec):
    return a_group(name, minimum, queue=queue, minResources={"nvidia.com/gpu": str(cards)}, **spec)


def phases(world, *names):
    return [world.group(name)["status"]["phase"] for name in names]


def refusal(world, name):
    status = world.group(name)["status"]
    assert status["phase"] == "Pending"
    return status["conditions"][0]["message"]


def test_a_full_cluster_keeps_no_group_out_and_its_pods_then_reclaim():
    tree = [a_volcano_queue(f"p{n}", 4) for n in "ab"] + [a_volcano_queue(n, 4, parent=f"p{n}") for n in "ab"]
    world = Teams(a_node(cards=8), *tree, *pods_in("a", 8, "volcano")).add(asking("b", 4, "b", 4))

    assert phases(world, "b") == ["Inqueue"]
    assert world.add(*members("b", 4)).replace_victims().running() == {"a": 4, "b": 4}
    assert len(world.evicted) == 4


def test_of_two_groups_that_each_fill_the_limit_the_second_waits_until_the_first_has_ended():
    world = Teams(a_node(cards=8), a_volcano_queue("q", limit=2), asking("x", 2), asking("y", 2))
    driver, executor = members("x", 2)
    assert phases(world, "x", "y") == ["Inqueue", "Pending"]
    assert refusal(world, "y") == (
        "Its minResources exceed the limit of queue q beside what is held and admitted "
        "(nvidia.com/gpu: asked 2, limit 2)."
    )

    assert phases(world.rebuild(), "x", "y") == ["Inqueue", "Pending"]
    assert phases(world.add(driver), "x", "y") == ["Running", "Pending"]
    assert phases(world.add(executor), "x", "y") == ["Running", "Pending"]
    assert phases(world.enter("Succeeded", "x-0", "x-1"), "x", "y") == ["Completed", "Inqueue"]
    assert "conditions" not in world.group("y")["status"]


def test_groups_go_by_priority_and_age_and_one_that_does_not_fit_blocks_nobody():
    tree = [
        a_volcano_queue("p", 0, limit=0),
        a_volcano_queue("q", parent="p"),
        a_volcano_queue("r", parent="p"),
    ]
    world = Teams(a_class("high", 10), *tree)
    later = [asking("wide", 9), asking("old", 2, "r"), asking("new", 2), asking("small", 1)]
    for group in (*later, asking("urgent", 2, priorityClassName="high")):
        world.add(group).wait(1)

    world.change("p", {"spec": {"capability": {"nvidia.com/gpu": "5"}}}, "volcano-queue")

    assert phases(world, "urgent", "old", "small") == ["Inqueue"] * 3
    assert "limit of queue p (nvidia.com/gpu: asked 9, limit 5)" in refusal(world, "wide")
    assert phases(world, "new") == ["Pending"]
    assert phases(world.remove("old", "volcano-podgroup"), "new") == ["Inqueue"]


def test_an_admission_whose_write_is_on_its_way_is_not_given_to_another():
    world = Teams(a_class("high", 10), a_volcano_queue("q", limit=2), asking("first", 2), stalled=[TellGroup])
    world.wait(1).add(asking("urgent", 2, priorityClassName="high")).wait(1).wait(1)

    told = {(each.name, each.progress.phase) for each in world.orders if isinstance(each, TellGroup)}
    assert told == {("first", "Inqueue"), ("urgent", "Pending")}


def test_a_queue_that_is_missing_closed_or_no_leaf_admits_nothing_until_that_changes():
    closed = a_volcano_queue("closed", 1, parent="inner") | {"status": {"state": "Closed"}}
    groups = (a_group(name, 1, queue=name) for name in ("missing", "closed", "inner", "default"))
    world = Teams(a_volcano_queue("inner", 1), closed, *groups)

    assert "was not found" in refusal(world, "missing")
    assert "is closed" in refusal(world, "closed")
    assert "only a leaf" in refusal(world, "inner")
    assert phases(world, "default") == ["Inqueue"]

    world.add(a_volcano_queue("missing")).change("closed", {"status": {"state": "Open"}}, "volcano-queue")
    assert phases(world, "missing", "closed", "inner") == ["Inqueue", "Inqueue", "Pending"]


def test_a_group_that_comes_with_its_pods_is_pending_while_the_limit_keeps_them_back():
    world = Teams(a_node(cards=8), a_volcano_queue("q", limit=2), *pods_in("q", 1, "volcano"))

    assert phases(world.add(asking("g", 2, minimum=2), *members("g", 2)), "g") == ["Pending"]
    assert phases(world.remove("q-0"), "g") == ["Running"]
