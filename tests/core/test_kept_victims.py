"""What a search keeps from the last one, or from a pod's replicas, never changes its answer."""

import pytest

from scheduler.core.actions import collect
from scheduler.core.victims import kept_bounds, search
from scheduler.core.victims.bounds import Bounds
from scheduler.core.victims.candidates import CandidateReader, candidate_of
from tests.support.builders import a_node, a_running_pod
from tests.support.busy_world import Story
from tests.support.world import World


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_kept_bounds_and_quick_drains_equal_those_that_are_worked_out_in_full(seed, monkeypatch):
    def checked(view, needs, counted, lowest_weight):
        kept = kept_bounds.least_harms(view, needs, counted, lowest_weight)
        everywhere = kept.possible | True
        fresh = Bounds(needs, everywhere, counted).least_harms(lowest_weight)
        assert list(kept.in_order(view, 0, everywhere)) == list(fresh.in_order(view, 0, everywhere))
        searches.append(counted)
        return kept

    searches = []
    monkeypatch.setattr(search, "least_harms", checked)
    quick = Story(seed).run(30)
    monkeypatch.setattr(collect, "_only_room_counts", lambda _: False)
    full = Story(seed).run(30)

    assert searches
    assert (quick.evicted, quick.view.seats) == (full.evicted, full.view.seats)


def test_a_pod_that_differs_from_its_replicas_is_judged_by_itself():
    daemons = [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}]
    differences = [
        {},
        {},
        {"spec": {"priority": 7}},
        {"annotations": {"allot.io/preemptible": "false"}},
        {"annotations": {"allot.io/min-runtime": "1h"}},
        {"labels": {"volcano.sh/preemptable": "false"}},
        {"labels": {"kai.scheduler/queue": "q"}},
        {"annotations": {"kubernetes.io/config.mirror": "1"}},
        {"namespace": "kube-system", "spec": {"schedulerName": "volcano"}},
    ]
    pods = [a_running_pod(f"p{i}", 100, **fields) for i, fields in enumerate([*differences, {}])]
    pods[-1]["metadata"]["ownerReferences"] = daemons
    view = World(a_node(), *pods).view

    together = CandidateReader(view).among(view.seats)

    assert together == sorted(filter(None, (candidate_of(view, key) for key in view.seats)))
    assert sorted(each.path for each in together) == [f"default/p{i}" for i in (0, 1, 2, 4, 6)]
