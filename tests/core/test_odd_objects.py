"""Objects that Kubernetes accepts, and that nobody expects."""

import json

import msgspec
import pytest

from runtime.bus import LARGEST_MESSAGE
from runtime.kube import decode_reply
from scheduler import intake
from schemas import keys
from schemas.events import FORMAT, Batch
from schemas.gangs.quorum import read_start
from schemas.kinds import decode_fact
from schemas.pod import read_pod
from schemas.text import to_json
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import a_group, members
from tests.support.world import World
from watchers.publisher import LARGEST_FACT, _next_batch

DEEP = '{"x":' + "[" * 5000 + "]" * 5000 + "}"


def test_an_object_that_is_nested_too_deeply_is_read_with_its_neighbours():
    text = 'brackets ]}[{, a quote " and a backslash \\'
    reply = decode_reply(f'{{"items":[{json.dumps(text)},{DEEP},{DEEP},{{"a":[1]}}]}}'.encode())

    first, deep, _, last = reply["items"]
    assert (first, list(deep), last) == (text, ["x"], {"a": [1]})


@pytest.mark.parametrize("key", [keys.MARK, keys.SETBACK, keys.LOCK_TICKET])
def test_a_note_that_is_nested_too_deeply_counts_as_absent(key):
    lock = {keys.NODE_LOCK: "2100-01-01T00:00:00Z,default,other"}
    world = World(a_node(annotations={key: DEEP, **lock}), a_pod("a", cpu=1, annotations={key: DEEP}))

    assert world.bound() == ["a"]


def test_a_mark_without_an_order_books_nothing():
    grant = {"container": 0, "vendor": "NVIDIA", "card": "GPU-n-0", "memory_mib": 16384, "cores": 0}
    mark = {"order": "", "uid": "u", "node": "n", "grants": [grant]}
    pod = a_pod("a", 1000, annotations={keys.MARK: json.dumps(mark)})
    pod["metadata"]["uid"] = "u"

    assert World(a_node(), pod).used()[0] == 1000


def test_a_pod_whose_annotations_leave_no_room_for_a_mark_is_told_so_and_counted_once_bound():
    notes = {"blob": "é" * 125 * 1024}
    world = World(a_node(), a_pod("a", 1000, annotations=notes), a_running_pod("r", 500, annotations=notes))

    assert "annotations exceed 240 KiB" in world.message("a")
    assert world.add(a_pod("b", 2000, annotations={"blob": "x" * 239 * 1024})).used()[0] == 2500


def test_a_controllers_pod_that_is_too_large_to_send_keeps_its_node_and_owner():
    pod = a_running_pod("r", 500, labels={f"label-{i}": "x" * 60 for i in range(LARGEST_FACT // 60)})
    pod["metadata"] |= {"uid": "u", "resourceVersion": "1"}
    pod["metadata"]["ownerReferences"] = [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "j", "controller": True}
    ]

    [data] = _next_batch([read_pod(pod, ())], LARGEST_MESSAGE, "").facts

    sent = decode_fact(data)
    assert len(data) <= LARGEST_FACT
    assert (sent.node, sent.owner.name, sent.problem) == ("n", "job", "its scheduling fields exceed 512 KiB")


def test_a_bound_pod_that_makes_the_intake_fail_is_not_taken_for_nothing(monkeypatch):
    def faulty(fact, *given, update_for=intake.update_for):
        if fact.containers:
            raise ZeroDivisionError
        return update_for(fact, *given)

    monkeypatch.setattr(intake, "update_for", faulty)
    view = World(a_running_pod("r", 500)).view
    batch = Batch(format=FORMAT, facts=tuple(msgspec.Raw(to_json(pod)) for pod in view.pods.values()))

    [update] = intake.Intake(None, view.policy, "")._updates(batch, 1)

    assert json.loads(update.booking)["amounts"]["node/n/blind:"] == 1


def test_a_podgroups_condition_with_an_absurd_number_does_not_stop_its_status():
    group = a_group("g", 2, "kai") | {"status": {"schedulingConditions": [{"transitionID": "9" * 5000}]}}

    conditions = (
        World(group, *members("g", 2, "kai")).wait(2).group("g", "kai")["status"]["schedulingConditions"]
    )

    assert conditions[-1]["transitionID"] == "1"


@pytest.mark.parametrize("at", [-(2**63), 2**63])
def test_a_gangs_start_at_a_time_without_a_date_counts_as_absent(at):
    assert read_start({keys.GANG_START: json.dumps({"format": 1, "minimum": 2, "at": at})}) is None
