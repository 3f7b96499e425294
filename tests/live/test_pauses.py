"""`allot pause` and `allot resume`, on real servers."""

import pytest
from msgspec.structs import replace

from allot.sandbox.kubelet import STOP_SECONDS
from binders.bind import bind
from binders.context import Context, EpochChecker
from binders.event_recorder import EventWriter
from binders.evict import evict
from runtime.epochs import Epochs
from runtime.kube import home_namespace
from schemas.evictions import Victim
from schemas.orders import Bind, Evict, ticket_for
from schemas.pause import PAUSES, editions_of, read_pause
from schemas.pod import read_pod
from tests.live.test_preemption import SLOW, WHOLE, ranked, start
from tests.support.builders import a_node, a_pod
from tests.support.preemption import is_terminating, with_priority_classes


@pytest.fixture
async def cluster(bare_cluster):
    yield await with_priority_classes(bare_cluster)
    await bare_cluster.kube.request("DELETE", PAUSES)
    await bare_cluster.until_view(lambda view: not view.pauses)


async def allot(cluster, *arguments):
    code, output, errors = await cluster.allot(*arguments)
    assert code == 0, errors
    return output


async def test_a_pause_outlives_a_wipe_and_resuming_decides_afresh(cluster):
    await cluster.given(a_node("n"), a_node("m"))
    await start(cluster, ranked("low", "low", WHOLE, annotations={STOP_SECONDS: "0"}))
    assert "Paused binds" in await allot(cluster, "pause", "binds", "--reason", "a drill")
    await allot(cluster, "pause", "evictions")
    await cluster.redis.flushall()

    await cluster.create(ranked("high", "first", WHOLE))
    await cluster.waiting("first", "paused Allot's binds ('a drill')")
    assert "a drill" in await allot(cluster, "top")
    assert "Evictions are still paused" in await allot(cluster, "resume", "binds")
    await cluster.running("first")
    await cluster.create(ranked("high", "second", WHOLE))
    await cluster.waiting("second", "paused Allot's evictions")
    assert not is_terminating(await cluster.pod("low"))

    await allot(cluster, "resume", "evictions")
    await cluster.running("second")
    await cluster.assert_sound()


async def test_a_binder_by_itself_refuses_orders_during_a_pause_and_evictions_from_before_it(cluster):
    await cluster.given(a_node("n"))
    (low,) = await start(cluster, ranked("low", "low", WHOLE, annotations=SLOW))
    (waiting,) = await cluster.create(a_pod("waiting", spec={"schedulerName": "another"}))
    epochs = Epochs(cluster.kube, home_namespace(cluster.settings))
    context = Context(
        cluster.settings, cluster.kube, EpochChecker(epochs), EventWriter(cluster.kube, "test", bool)
    )
    binding = Bind(ticket=ticket_for(read_pod(waiting, ()), "1"), epoch=await epochs.read(), node="n", why="")
    eviction = Evict(epoch=binding.epoch, victims=(Victim(ticket=ticket_for(read_pod(low, ()))),), message="")

    await allot(cluster, "pause", "binds")
    await bind(context, binding)
    await evict(context, eviction)
    await allot(cluster, "resume", "binds")
    await evict(context, eviction)

    assert not (await cluster.pod("waiting"))["spec"].get("nodeName")
    assert not is_terminating(await cluster.pod("low"))
    pauses = map(read_pause, (await cluster.kube.get(PAUSES))["items"])
    await evict(context, replace(eviction, pauses=editions_of(pauses)))
    await bind(context, binding)
    assert (await cluster.pod("waiting"))["spec"]["nodeName"] == "n"
    assert is_terminating(await cluster.pod("low"))
