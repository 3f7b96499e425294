"""Whether the tools read the ledger or Kubernetes."""

import asyncio
import signal
import socket
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from allot.reports import sources
from allot.reports.sources import Source, one_picture, pictures
from allot.sandbox.role_processes import child_environment
from schemas.errors import InputError
from tests.support.builders import a_node
from tests.support.cluster import eventually
from tests.support.proxy import failure


@pytest.fixture
def refusing_url():
    """A port that is bound, so that nobody else has it, and on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"redis://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def by_default(monkeypatch):
    """The real default address may be another program's, so one of the test's own takes its place."""

    def make_default(settings):
        monkeypatch.setattr(sources, "DEFAULT_REDIS_URL", settings.redis_url)
        return settings

    return make_default


@pytest.fixture(params=["cannot reach Redis", "is empty or being rebuilt"])
def outage(request):
    return request.param


@pytest.fixture
async def without_ledger(bare_cluster, refusing_url, outage):
    """The settings of a cluster with one node, in which Allot does not run."""
    await bare_cluster.stop()
    await bare_cluster.create(a_node())
    if outage == "cannot reach Redis":
        return replace(bare_cluster.settings, redis_url=refusing_url)
    return bare_cluster.settings


async def test_without_a_ledger_the_tools_read_kubernetes_and_say_so(without_ledger, by_default, capsys):
    picture = await one_picture(by_default(without_ledger), Source.AUTO)

    assert picture.surveyed and list(picture.view.nodes) == ["n"]
    assert "without a ledger" in capsys.readouterr().err


async def test_a_ledger_whose_address_was_given_must_answer(without_ledger, outage):
    with pytest.raises(InputError, match=outage):
        await one_picture(without_ledger, Source.AUTO)


async def test_a_ledger_that_was_asked_for_must_answer(without_ledger, outage, by_default):
    with pytest.raises(InputError, match=outage):
        await one_picture(by_default(without_ledger), Source.LEDGER)


@pytest.mark.parametrize("flags", [["--json"], []], ids=["json", "text"])
async def test_a_watch_that_is_piped_tells_of_an_outage_on_stderr(flags, servers, refusing_url):
    command = (sys.executable, "-m", "allot", "top", "--watch", "--source", "ledger", *flags)
    environment = child_environment(servers.environment | {"ALLOT_REDIS_URL": refusing_url})
    top = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE, env=environment)
    try:
        told = await asyncio.wait_for(top.stderr.readline(), 90)
    finally:
        top.send_signal(signal.SIGINT)

    assert await top.communicate() == (b"", b"")
    assert told.decode().startswith(f"allot: cannot reach Redis at {refusing_url} ")


async def test_a_ledger_that_is_found_is_read_and_its_loss_is_not_hidden(bare_cluster, by_default, capsys):
    cluster = await bare_cluster.run(workers=1, binders=0)
    await cluster.given(a_node())
    settings = by_default(cluster.settings)

    assert not (await one_picture(settings, Source.AUTO)).surveyed
    assert capsys.readouterr().err == ""
    assert (await one_picture(settings, Source.KUBERNETES)).surveyed

    async with aclosing(pictures(settings, Source.AUTO)) as stream:
        assert list((await anext(stream)).view.nodes) == ["n"]
        await cluster.stop()
        with pytest.raises(InputError, match="is empty or being rebuilt"):
            async for picture in stream:
                assert not picture.surveyed


async def test_a_picture_says_when_the_watcher_cannot_follow_a_kind(bare_cluster, proxy):
    cluster = await bare_cluster.run(workers=1, binders=0, proxy=proxy)

    async def no_nodes(call):
        return failure(500) if call.path == "/api/v1/nodes" else None

    async def freshness():
        return (await one_picture(cluster.settings, Source.LEDGER)).freshness

    async def is_hindered():
        return "the watcher waits for Kubernetes (node watch)" in (await freshness()).obstacle

    with proxy.rule(no_nodes):
        proxy.cut_watches()
        await eventually(is_hindered, "the obstacle to show")
        mended_at = time.time()

    async def has_moved_on():
        return (await freshness()).current_at > mended_at

    await eventually(has_moved_on, "the ledger to be current again")
