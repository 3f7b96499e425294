"""A trial beside another scheduler, without servers."""

import gc
from collections import deque
from types import FunctionType, ModuleType

from allot.recording.reader import Recording
from allot.replay.compare import compare
from allot.shadow.evictions import RealEvictions
from allot.shadow.feed import Feed
from allot.shadow.trial import Trial
from schemas.events import Gone, ListEnd
from schemas.kinds import KINDS
from schemas.node import read_node
from schemas.pod import read_pod
from schemas.policy import Policy
from schemas.vendors import vendors_of
from tests.support.builders import a_node, a_pod, a_running_pod

START = 1_800_000_000
WANTED = vendors_of(Policy()).annotation_keys


def fact(manifest):
    manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "resourceVersion": "1"}
    return (read_pod if manifest["kind"] == "Pod" else read_node)(manifest, WANTED)


def waiting(name, mib):
    return fact(a_pod(name, mib, spec={"schedulerName": "hami-scheduler"}))


def test_the_sides_are_compared_and_the_recording_replays_alike(tmp_path):
    with (tmp_path / "trial").open("wb") as file:
        trial = Trial(Policy(), [fact(a_node())], START, file.write)
        trial.give([waiting("a", 10000), waiting("b", 10000), waiting("small", 1000)], START + 1)
        trial.give([fact(a_running_pod(name, 10000)) for name in "ab"], START + 5)
        interim = trial.report(START + 5, 0)
        report = trial.report(START + 10, 0)
        trial.end_recording()

    assert (report.real.mean_wait_seconds, report.allot.mean_wait_seconds) == (4, 0)
    assert {(each.pod, each.by) for each in report.started_by_one} == {
        ("default/b", "real"),
        ("default/small", "allot"),
    }
    assert report.started_by_one == interim.started_by_one
    assert report.real.placed_only_here == 1
    assert report.real.mean_cards_opened == 0.5
    assert report.books_differ == ["card GPU-n-0 of n is overbooked: 20000 of 16384 MiB"]
    replayed = compare(Recording(tmp_path / "trial"), {"node_policy": "spread"})
    assert replayed.recorded.mean_gpu_memory_allocated == report.real.mean_gpu_memory_allocated
    assert replayed.rerun.mean_gpu_memory_allocated == report.allot.mean_gpu_memory_allocated


async def test_a_new_list_removes_what_went_unseen():
    delivered, pod = [], waiting("a", 1000)
    feed = Feed(delivered.append)
    await feed.publish([pod], listed_at="5")
    for kind in KINDS:
        await feed.end_list(ListEnd(kind=kind.name, version="5", epoch=""))
    await feed.end_list(ListEnd(kind="pod", version="9", epoch=""))

    assert delivered == [[pod], [Gone(key=pod.key, version="")]]


def test_a_victim_counts_once_and_only_if_it_was_evicted_during_the_trial():
    def marked(kind, reason):
        return a_pod("any") | {"status": {"conditions": [{"type": kind, "reason": reason}]}}

    evictions, victim = RealEvictions(), marked("DisruptionTarget", "PreemptionByScheduler")
    evictions.note_pod("pod/earlier", victim, has_begun=False)
    evictions.note_pod("pod/drained", marked("DisruptionTarget", "EvictionByEvictionAPI"), has_begun=True)
    for key in ("pod/earlier", "pod/new", "pod/new"):
        evictions.note_pod(key, victim, has_begun=True)

    assert evictions.count == 1


def entries_under(root):
    """Count the entries of every table that can be reached."""
    seen, todo, entries = set(), [root], 0
    while todo:
        each = todo.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            entries += len(each) if isinstance(each, dict | list | set | deque) else 0
            todo += gc.get_referents(each)
    return entries


def test_no_table_grows_with_the_pods_that_have_come_and_gone(monkeypatch):
    monkeypatch.setattr("scheduler.ledger.memory.MemoryLedger.__init__.__defaults__", ("memory", 20))
    monkeypatch.setattr("scheduler.core.view.view.RowLog.add", _short_log)
    trial = Trial(Policy(), [fact(a_node())], START, len)
    sizes = []
    for number in range(600):
        name, now = f"p{number}", START + 3 * number
        trial.give([waiting(name, 1000)], now)
        trial.give([fact(a_running_pod(name, 1000))], now + 1)
        trial.give([Gone(key=f"pod/{name}", version="")], now + 2)
        trial.look(now + 2)
        if number in (349, 599):
            sizes.append(entries_under(trial))

    assert sizes[1] - sizes[0] < 100, sizes


def _short_log(log, row):
    """A row log is bounded too, but far beyond this test's length."""
    log._rows = [*log._rows[-9:], row]
    log.clock += 1
