from dataclasses import replace

from allot.recording.reader import Recording
from allot.replay.verify import verify
from scheduler import set_aside
from scheduler.core.sleepers.probes import ProbeTable
from scheduler.dispatch import binding
from scheduler.worker import MOST_FUTILE_ROUNDS
from schemas.ledger import Ceiling
from tests.support.builders import a_node, a_pod
from tests.support.preemption import a_high_pod
from tests.support.recordings import RecordedWorld
from tests.support.world import World


def break_the_core(monkeypatch, fault):
    """Apply `fault` to each decision about the pod called cursed. The worker around it is the real one."""

    def faulty(view, keys, now, lane, decide=set_aside.decide):
        decision = decide(view, keys, now, lane)
        return fault(decision) if any(view.pods[key].name == "cursed" for key in keys) else decision

    monkeypatch.setattr(set_aside, "decide", faulty)


def overbook(decision):
    ceilings = (Ceiling(counter="node/n/pods", limit=0),)
    return replace(decision, plans=tuple(replace(plan, ceilings=ceilings) for plan in decision.plans))


def test_a_pod_that_makes_the_core_fail_is_told_so_and_holds_up_no_other(monkeypatch, caplog):
    break_the_core(monkeypatch, lambda decision: 1 / 0)

    world = World(a_node(), a_pod("cursed", 1024), a_pod("other", 2048), faulty=True)

    assert world.bound() == ["other"]
    assert world.condition("cursed")["reason"] == "SchedulerError"
    assert [record.pods for record in caplog.records] == [["default/cursed"]]
    monkeypatch.undo()
    assert world.wait(set_aside.RETRY_SECONDS).bound() == ["cursed", "other"]


def test_a_shape_that_keeps_losing_to_no_rival_is_parked_and_holds_up_no_other(monkeypatch):
    break_the_core(monkeypatch, overbook)

    world = World(a_node(), a_high_pod("cursed", 1024), a_pod("other", 2048), faulty=True)

    assert world.bound() == ["other"]
    assert world.rounds == MOST_FUTILE_ROUNDS + 2
    assert "a plan that the ledger keeps refusing" in world.message("cursed")
    monkeypatch.undo()
    assert world.wait(set_aside.RETRY_SECONDS).bound() == ["cursed", "other"]


def test_three_workers_park_such_a_shape_too_and_their_rounds_replay(monkeypatch, tmp_path):
    break_the_core(monkeypatch, overbook)
    world = RecordedWorld(a_node(), a_high_pod("cursed", 1024), a_pod("other", 2048), faulty=True)

    result = verify(Recording(world.save(tmp_path / "run.jsonl")))

    assert world.bound() == ["other"]
    assert result.same == result.decisions > MOST_FUTILE_ROUNDS


def test_an_order_that_cannot_be_made_holds_up_no_other(monkeypatch, caplog):
    def faulty(view, pod, seat, node, bind_order=binding.bind_order):
        return 1 / 0 if pod.name == "cursed" else bind_order(view, pod, seat, node)

    monkeypatch.setattr(binding, "bind_order", faulty)

    assert World(a_node(), a_pod("cursed"), a_pod("other"), faulty=True).bound() == ["other"]
    assert "ZeroDivisionError" in caplog.text


def test_a_failure_to_screen_the_sleeping_shapes_ends_no_worker(monkeypatch, caplog):
    world = World(a_node(), a_pod("first", cards=1), faulty=True).add(a_pod("second", cards=1))
    monkeypatch.setattr(ProbeTable, "may_fit", lambda *_: 1 / 0)

    assert world.remove("first").bound() == ["second"]
    assert [record.subject for record in caplog.records] == ["sleeping shapes"]
