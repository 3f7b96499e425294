import pytest

from schemas.orders import TellGroup
from tests.support.builders import a_node
from tests.support.gangs import a_group, members
from tests.support.world import World


def status(world, dialect="volcano"):
    return world.group("g", dialect).get("status", {})


def summary(world, dialect="volcano"):
    told = status(world, dialect)
    reasons = [condition["reason"] for condition in told.get("conditions", ())]
    return (told["phase"], told["running"], told["succeeded"], told["failed"], *reasons)


@pytest.mark.parametrize("preset", [{}, {"status": {"phase": "Pending"}}])
def test_a_volcano_group_without_pods_is_inqueue(preset):
    assert status(World(a_group("g", 0) | preset))["phase"] == "Inqueue"


@pytest.mark.parametrize(
    ("queues", "queue", "phase"),
    [(("ml",), "ml", "Inqueue"), (("ml",), "web", None), (("default",), "", "Inqueue"), ((), "ml", None)],
)
def test_a_setting_narrows_which_empty_groups_are_admitted(queues, queue, phase):
    assert status(World(a_group("g", 2, queue=queue), volcano_queues=queues)).get("phase") == phase


def test_a_group_is_written_when_its_pods_are_allots_and_never_when_they_are_anothers():
    ours = World(a_group("g", 2), *members("g", 1), volcano_queues=())
    assert status(ours)["phase"] == "Inqueue"

    theirs = World(a_group("g", 2, queue="q"), *members("g", 1, spec={"schedulerName": "volcano"}))
    assert theirs.wait(5).orders == []
    assert World(a_group("g", 2) | {"status": {"phase": "Running"}}).wait(5).orders == []


def test_a_volcano_groups_status_follows_its_gang():
    world = World(a_node(), a_group("g", 2), *members("g", 1))
    assert summary(world) == ("Inqueue", 0, 0, 0, "NotEnoughTasks")
    assert summary(world.add(*members("g", range(1, 2)))) == ("Inqueue", 0, 0, 0, "NotEnoughResources")
    assert status(world)["conditions"][0]["message"] == world.message("g-0")
    assert summary(world.add(a_node("m"))) == ("Running", 0, 0, 0, "Scheduled")
    assert summary(world.enter("Running", "g-0", "g-1")) == ("Running", 2, 0, 0, "Scheduled")
    assert summary(world.remove("g-1")) == ("Inqueue", 1, 0, 0)  # Pending would withhold its replacement.

    world.add(*members("g", range(2, 3))).enter("Succeeded", "g-0").enter("Failed", "g-2")
    assert summary(world) == ("Completed", 0, 1, 1, "Scheduled")


def test_a_status_that_is_right_is_not_written_again():
    world = World(a_node(), a_group("g", 2, queue="q"), *members("g", 2)).wait(5)
    world.orders.clear()

    assert not [order for order in world.wait(5).wait(600).orders if isinstance(order, TellGroup)]


def test_the_conditions_of_other_writers_are_kept():
    foreign = {"type": "Audited", "status": "True"}
    world = World(a_group("g", 1) | {"status": {"conditions": [foreign]}}, *members("g", 1))

    assert status(world)["conditions"][0] == foreign
    assert [each["type"] for each in status(world.add(a_node()))["conditions"]] == ["Audited", "Scheduled"]


@pytest.mark.parametrize("succeeded", [(), ("g-0",), ("g-0", "g-1")])
def test_a_volcano_group_is_completed_when_its_job_has_deleted_the_pods(succeeded):
    world = World(a_node(cards=2), a_group("g", 2), *members("g", 2)).enter("Running", "g-0", "g-1").wait(1)
    world.enter("Succeeded", *succeeded)
    for name in {"g-0", "g-1"}.difference(succeeded):
        world.wait(1).remove(name)
    assert status(world)["phase"] == "Completed"

    for name in succeeded:
        assert status(world.remove(name, "finished-member"))["phase"] == "Completed"
    assert status(world.add(*members("g", range(2, 4))))["phase"] == "Running"


@pytest.mark.parametrize(("cards", "kind"), [(2, "Scheduled"), (1, "Unschedulable")])
def test_a_condition_that_volcanos_scheduler_writes_is_left_to_it(cards, kind):
    world = World(a_node(cards=cards), a_group("g", 2), *members("g", 2)).wait(5)
    world.orders.clear()

    for cycle in "abc":
        theirs = [{"type": kind, "status": "True", "transitionID": cycle}]
        assert status(world.change_group("g", {"status": {"conditions": theirs}}))["conditions"] == theirs
    assert world.orders == []


def test_an_ended_group_that_volcanos_scheduler_queues_again_is_left_so():
    world = World(a_node(cards=2), a_group("g", 2), *members("g", 2)).enter("Succeeded", "g-0").remove("g-1")
    assert status(world)["phase"] == "Completed"
    world.orders.clear()

    theirs = {
        "phase": "Inqueue",
        "conditions": [{"type": "Scheduled", "status": "True", "transitionID": "a"}],
    }

    assert status(world.change_group("g", {"status": theirs}))["phase"] == "Inqueue"
    assert world.orders == []


def test_a_kai_group_has_a_condition_only_while_it_waits():
    world = World(a_node(), a_group("g", 2, "kai"), *members("g", 2, "kai"))
    (condition,) = status(world, "kai")["schedulingConditions"]
    assert (condition["type"], condition["status"]) == ("UnschedulableOnNodePool", "True")
    assert condition["reasons"] == [{"reason": "Unschedulable", "message": world.message("g-0")}]

    assert status(world.add(a_node("m")), "kai") == {}


@pytest.mark.parametrize(
    ("ending", "last"), [("Succeeded", ("Finished", 0, 2, 0)), ("Failed", ("Failed", 0, 1, 1))]
)
def test_a_coscheduling_group_goes_through_the_phases_of_that_plugin(ending, last):
    first, second = members("g", 2, "coscheduling")
    world = World(a_node(cards=2), a_group("g", 2, "coscheduling"), first)
    assert summary(world, "coscheduling") == ("Pending", 0, 0, 0)
    assert summary(world.add(second), "coscheduling") == ("Scheduling", 0, 0, 0)
    assert summary(world.enter("Running", "g-0").enter("Succeeded", "g-1"), "coscheduling") == (
        "Running",
        1,
        1,
        0,
    )
    assert summary(world.enter(ending, "g-0"), "coscheduling") == last


@pytest.mark.parametrize(
    ("dialect", "queue", "told"), [("volcano", "ml", 1), ("kai", "ml", 1), ("volcano", "default", 0)]
)
def test_a_named_queue_is_reported_once_on_the_group(dialect, queue, told):
    world = World(a_group("g", 2, dialect, queue=queue)).add_in_turn(*members("g", 2, dialect))
    world.wait(1).add(a_node(cards=2)).wait(1).remove("g-0").remove("g-1").wait(1)

    notices = [
        o.progress.notice
        for o in world.orders
        if isinstance(o, TellGroup) and o.progress.notice != o.seen.notice
    ]
    assert [notice.partition(" queues.")[0] for notice in notices] == [
        "Queue 'ml' is not enforced: the CRD"
    ] * told
