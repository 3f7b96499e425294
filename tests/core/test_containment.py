from allot import offline
from scheduler import containment
from scheduler.dispatch import handover
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.worker import Worker
from tests.support.builders import a_node, a_pod
from tests.support.world import World


def test_a_pod_that_makes_the_core_fail_is_told_so_and_holds_up_no_other(monkeypatch, caplog):
    def faulty(view, keys, now, decide=containment.decide):
        if broken and any(view.pods[key].name == "cursed" for key in keys):
            raise ZeroDivisionError
        return decide(view, keys, now)

    broken = True
    monkeypatch.setattr(containment, "decide", faulty)
    monkeypatch.setattr(offline, "Worker", lambda *given: Worker(*given, containment.decide_or_set_aside))

    world = World(a_node(), a_pod("cursed", 1024), a_pod("other", 2048))

    assert world.bound() == ["other"]
    assert world.condition("cursed")["reason"] == "SchedulerError"
    assert [record.pods for record in caplog.records] == [["default/cursed"]]
    broken = False
    assert world.wait(containment.RETRY_SECONDS).bound() == ["cursed", "other"]


def test_an_order_that_cannot_be_made_holds_up_no_other(monkeypatch, caplog):
    def faulty(view, pod, seat, node, bind_order=handover.bind_order):
        return 1 / 0 if pod.name == "cursed" else bind_order(view, pod, seat, node)

    monkeypatch.setattr(handover, "bind_order", faulty)
    monkeypatch.setattr("tests.support.world.Dispatcher", lambda view: Dispatcher(view, containment.SetAside))

    assert World(a_node(), a_pod("cursed"), a_pod("other")).bound() == ["other"]
    assert "ZeroDivisionError" in caplog.text
