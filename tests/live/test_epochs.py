"""The epoch's Lease, as watchers write it and binders follow it."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from binders.context import EpochChecker
from runtime.epochs import Epochs
from runtime.kube import Kube
from tests.support.chart import token_of
from tests.support.cluster import eventually
from tests.support.proxy import Gate


@pytest.fixture
async def epochs(bare_cluster, proxy):
    await bare_cluster.stop()
    proxy.calls.clear()
    async with Kube(str(proxy.kubeconfig())) as kube:
        yield Epochs(kube, "kube-system")


@asynccontextmanager
async def following(cluster, proxy):
    token = await token_of(cluster.kube, "kube-system", "allot-binder")
    async with Kube(str(proxy.kubeconfig("binder", token=token))) as kube:
        checker = EpochChecker(Epochs(kube, "kube-system"))
        task = asyncio.create_task(checker.follow())
        try:
            yield checker
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


async def test_a_binder_hears_of_a_new_epoch_without_asking(bare_cluster, proxy, epochs):
    old = await epochs.advance("old")
    async with following(bare_cluster, proxy) as checker:
        await eventually(lambda: checker.seems_current(old))

        new = await epochs.advance("new")

        await eventually(lambda: checker.seems_current(new))
        assert not checker.seems_current(old)


async def test_a_watch_that_a_read_has_shown_to_be_silent_is_not_believed(bare_cluster, proxy, epochs):
    old, silence = await epochs.advance("old"), Gate(lambda call: call.is_watch)
    with proxy.rule(silence):
        async with following(bare_cluster, proxy) as checker:
            await silence.reached.wait()
            new = await epochs.advance("new")
            assert checker.seems_current(old)

            assert await checker.confirm(new)

            assert not checker.seems_current(old)
        silence.open()


async def test_kinds_that_are_listed_together_are_noted_in_one_write(proxy, epochs):
    epoch, kinds = await epochs.advance("noting"), [f"kind-{i}" for i in range(20)]
    proxy.calls.clear()

    await asyncio.gather(
        epochs.note_served("late", "earlier"), *(epochs.note_served(kind, epoch) for kind in kinds)
    )

    assert [call.method for call in proxy.calls] == ["GET", "PUT"]
    assert [kind for kind in (*kinds, "late") if await epochs.was_served(kind, epoch)] == kinds
