"""Objects that are larger than NATS carries."""

import asyncio
import os
from functools import partial

import pytest

from allot.reports.why import find_pod
from allot.sandbox.processes import Child, accepts_connections, free_port
from allot.sandbox.role_processes import start_all
from runtime.bus import EVENTS, connected_bus
from runtime.kube import pod_path
from runtime.service import Process
from runtime.settings import Settings
from scheduler.history.stream import Appender, history_stream, read_parcels
from schemas.history import Cursor
from tests.support.builders import a_node, a_pod

PADDING = {f"example.com/label-{i}": "x" * 60 for i in range(6000)}  # 510 KB


@pytest.fixture(scope="module")
async def small_nats(servers, tmp_path_factory):
    """The URL of a NATS whose max_payload is 512 KB."""
    folder, port = tmp_path_factory.mktemp("nats"), free_port()
    (folder / "nats.conf").write_text(
        f"listen: 127.0.0.1:{port}\nmax_payload: 512KB\njetstream {{store_dir: data}}\n"
    )
    command = [servers.nats.command[0], "--config", "nats.conf"]
    server = Child("nats", command, folder, partial(accepts_connections, port))
    await start_all([server])
    yield f"nats://127.0.0.1:{port}"
    await server.stop()


async def test_oversize_pods_hold_up_no_other_and_are_charged_once_bound(bare_cluster, small_nats):
    cluster = await bare_cluster.run(workers=1, binders=1, environment={"ALLOT_NATS_URL": small_nats})
    await cluster.create(a_node(), a_node("other", cards=0), a_pod("grows", 12000))
    await cluster.running("grows")

    await cluster.create(
        a_pod("named", spec={"schedulerName": "x" * 1_100_000}),
        a_pod("named-and-bound", cpu=3, spec={"schedulerName": "x" * 1_100_000, "nodeName": "n"}),
        a_pod("padded", 1000, labels=PADDING),
        *(a_pod(f"large-{i}", spec={"schedulerName": "x" * 300_000}) for i in range(3)),
    )
    await cluster.create(a_pod("later", 1000))

    await cluster.running("later")
    await cluster.waiting("padded", "its scheduling fields exceed 447 KiB")

    await cluster.kube.patch(pod_path("default", "grows"), {"metadata": {"labels": PADDING}})
    view = await cluster.until_view(lambda view: find_pod(view, "grows").problem)
    assert view.seats[find_pod(view, "named-and-bound").key].amounts["cpu"] == 3000
    await cluster.until_used(13000)
    await cluster.assert_sound()

    # The watcher learns of a limit on the stream only from its refusal.
    async with connected_bus(Process(Settings(nats_url=small_nats))) as bus:
        await bus.jetstream.update_stream((await bus.ensure(EVENTS)).config, max_msg_size=100_000)
    await cluster.create(a_pod("large", spec={"schedulerName": "x" * 300_000}))
    await cluster.create(a_pod("last", cpu=1))
    assert (await cluster.running("last"))["spec"]["nodeName"] == "other"
    await cluster.stop()


async def test_history_travels_in_chunks_that_a_small_nats_takes(small_nats):
    settings, parcel = Settings(nats_url=small_nats), os.urandom(2_000_000)
    async with asyncio.timeout(30), connected_bus(Process(settings)) as bus:
        appender = await Appender.open(bus, history_stream(settings))
        first = appender.sequence + 1

        await appender.append(parcel, Cursor())

        assert [each.data async for each in read_parcels(bus, first, appender.sequence)] == [parcel]
