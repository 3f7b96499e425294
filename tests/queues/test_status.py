"""What is written on Queues, and on the pods that ran before they had one."""

from msgspec.structs import replace

from scheduler.core.queues.accounts import accounts_of
from schemas import keys
from schemas.orders import TellQueue
from tests.support.builders import a_node, a_running_pod
from tests.support.queues import Teams, a_kai_queue, a_volcano_queue, an_own_queue, in_queue, pods_in


def queue(world, name, dialect="allot"):
    return world.wait(3).objects[f"{dialect}-queue", name]


def writes(world):
    return [order for order in world.orders if isinstance(order, TellQueue)]


def test_allots_queue_shows_its_figures_and_they_follow_its_pods_and_its_spec():
    own = an_own_queue("a", 0.5, limit=2, models={"a10": {"quota": 1}})
    world = Teams(a_node(cards=4), own, *pods_in("a", 3, cpu=1))

    status = queue(world, "a")["status"]

    gpu = {"quota": "0.5", "guarantee": "0", "share": "2", "held": "2", "borrowed": "1.5", "waiting": "1"}
    assert status["resources"]["gpu"] == gpu | {"limit": "2"}
    assert (status["state"], status["pods"], status["waitingPods"]) == ("Open", 2, 1)
    assert (status["models"]["A10"]["held"], status["resources"]["cpu"]["held"]) == ("2", "2")

    world.change("a", {"spec": {"resources": {"gpu": {"limit": None}}, "models": None}}, "allot-queue")
    later = queue(world, "a")["status"]
    assert later["resources"]["gpu"] == gpu | {"share": "3", "held": "3", "borrowed": "2.5", "waiting": "0"}
    assert "models" not in later
    assert later["conditions"] == status["conditions"]


def test_a_broken_queue_says_why_until_it_is_mended():
    world = Teams(an_own_queue("a", parent="p"), a_kai_queue("k", parent="k"))

    (condition,) = queue(world, "a")["status"]["conditions"]
    assert (condition["status"], condition["reason"]) == ("False", "Broken")
    assert condition["message"] == "Queue a has the parent 'p', which was not found. Create that."
    assert "is its own ancestor" in queue(world, "k", "kai")["metadata"]["annotations"][keys.NOTICE]

    mended = queue(world.add(an_own_queue("p", closed=True)), "a")
    assert (mended["status"]["state"], mended["status"]["conditions"][0]["status"]) == ("Closed", "True")
    assert keys.NOTICE not in mended["metadata"]["annotations"]


def test_the_peers_queues_get_the_fields_of_their_own_controllers():
    fixed = in_queue("k", "fixed", "kai", percent=25, annotations={keys.PREEMPTIBLE: "false"})
    queues = [a_kai_queue("p", 9), a_kai_queue("k", 1, limit=2, parent="p"), a_volcano_queue("v")]
    world = Teams(
        a_node(cards=4), *queues, fixed, *pods_in("k", 2, "kai"), *pods_in("v", 1, "volcano", cpu=2)
    )

    assert queue(world, "p", "kai")["status"] == {
        "allocated": {"nvidia.com/gpu": "1250m"},
        "allocatedNonPreemptible": {"nvidia.com/gpu": "250m"},
        "requested": {"nvidia.com/gpu": "2250m"},
        "childQueues": ["k"],
    }
    allocated = {"nvidia.com/gpu": "1", "cpu": "2", "pods": "1"}
    assert queue(world, "v", "volcano")["status"] == {"allocated": allocated}
    assert queue(world.remove("v-0"), "v", "volcano")["status"] == {
        "allocated": dict.fromkeys(allocated, "0")
    }


def test_a_status_that_another_controller_writes_is_left_to_it_until_that_is_gone():
    left_over = a_kai_queue("a") | {"status": {"allocated": {"nvidia.com/gpu": "7"}}}
    world = Teams(a_node(cards=4), left_over, a_kai_queue("b"), *pods_in("a", 1, "kai"))
    assert queue(world, "a", "kai")["status"]["allocated"] == {"nvidia.com/gpu": "1"}

    world.change("a", {"status": {"allocated": None}}, "kai-queue").add(*pods_in("b", 1, "kai"))
    before = len(writes(world))
    assert len(writes(world.wait(3).wait(600))) == before

    assert queue(world.wait(1300), "b", "kai")["status"]["allocated"] == {"nvidia.com/gpu": "1"}


def test_many_queues_are_written_at_a_bounded_rate_the_broken_first_and_nothing_is_counted_anew():
    world = Teams(*(an_own_queue(f"q{i}") for i in range(200)), an_own_queue("z", parent="lost"))
    editions = accounts_of(world.view).editions
    assert "z" in [order.name for order in writes(world)]

    for _ in range(20):
        world.wait(1)
    assert 75 <= len(writes(world)) <= 115
    for _ in range(60):
        world.wait(1)
    assert len(writes(world)) == 201
    assert len(writes(world.rebuild().wait(10))) == 201
    assert accounts_of(world.view).editions == editions


def test_a_pod_that_ran_before_its_queue_was_made_stays_charged_to_it_whatever_its_owner_edits():
    label = {keys.QUEUE: "a"}
    world = Teams(a_node(cards=4), a_running_pod("a-foreign", 16384, labels=label), in_queue("", "a-own"))
    world.add(an_own_queue("a", limit=2, namespaces=["default"]), an_own_queue("b")).wait(1).wait(3)

    for name in ("a-foreign", "a-own"):
        world.change(name, {"metadata": {"labels": {keys.QUEUE: "b"}}})

    assert "held 2, asked 1, limit 2" in world.rebuild().add(in_queue("a", "a-next")).message("a-next")
    assert all(pod.recorded_grants for pod in world.view.pods.values() if pod.node)


def test_neither_a_second_leaders_write_nor_two_in_one_second_pass_for_another_controllers():
    world = Teams(a_node(cards=4), a_kai_queue("a"), *pods_in("a", 1, "kai"), stalled=[TellQueue])
    world.now += 3
    world.stalled.clear()
    world.carry_out(replace(writes(world)[-1], status=writes(world)[-1].status | {"childQueues": ["late"]}))

    world.add(in_queue("a", "a-1", "kai"))
    assert queue(world, "a", "kai")["status"]["allocated"] == {"nvidia.com/gpu": "2"}
