"""The binder's own code, in every interleaving with the loss of the ledger.

A node has room for one of the pods a and b. The old epoch has ordered a bound there, and the order is sent
twice. The new epoch gives the room to b, unless its list shows that a has it.
"""

import time
from types import SimpleNamespace

import pytest

from binders import bind
from binders.status import void
from runtime.epochs import Epochs, leases_path
from runtime.kube import node_path, pod_path
from runtime.settings import Settings
from scheduler.core.placement.seats import seat_of
from schemas import keys
from schemas.lock import Ticket, read_lock
from schemas.orders import Bind, Void
from schemas.pod import read_pod
from schemas.policy import Policy
from schemas.seat import Grant, Mark, Stage
from schemas.vendors import vendors_of
from schemas.vendors.cards import ANONYMOUS
from tests.protocol.search import SteppedKube, end_states

HAMI, STOCK_PLUGIN, NO_DEVICES = "HAMi's plugin", "NVIDIA's own plugin", "no devices"
LEASE, NODE, WATCH = f"{leases_path('allot')}/allot-epoch", node_path("n"), "what the binders' watch has seen"
VENDORS, KUBE = vendors_of(Policy()), SteppedKube()


@pytest.fixture(autouse=True)
def _one_moment(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000.0)


def an_object(name, **spec):
    metadata = {"namespace": "default", "name": name, "uid": name, "resourceVersion": "1", "annotations": {}}
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending", "conditions": []}}


def an_order(name, epoch, kind):
    tags = (ANONYMOUS,) if kind == STOCK_PLUGIN else ()
    grant = Grant(container=0, vendor="NVIDIA", card="GPU-0", memory_mib=16384, cores=100, tags=tags)
    return Bind(
        ticket=Ticket(order=name, namespace="default", name=name, uid=name, version="1"),
        epoch=epoch,
        node="n",
        why="",
        locks=(keys.NODE_LOCK,) if kind == HAMI else (),
        mark=None if kind == NO_DEVICES else Mark(order=name, uid=name, node="n", grants=(grant,)),
    )


async def a_binder():
    async def confirm(epoch):
        return await Epochs(KUBE, "allot").read() == epoch

    async def stop_binds():
        return False

    watched = (await KUBE.get(WATCH))["spec"]["epoch"]
    return SimpleNamespace(
        kube=KUBE,
        settings=Settings(),
        epochs=SimpleNamespace(confirm=confirm, seems_current=watched.__eq__),
        pauses=SimpleNamespace(stop_binds=stop_binds),
        events=SimpleNamespace(emit=lambda *_, **__: None),
        clock=SimpleNamespace(now=time.time),
    )


async def seat_of_a():
    return seat_of(read_pod(await KUBE.get(pod_path("default", "a")), VENDORS.annotation_keys), VENDORS)


async def serve_locked_pod():
    """Do as HAMi's plugin does."""
    ticket = read_lock((await KUBE.get(NODE))["metadata"]["annotations"]).ticket
    if ticket and (await KUBE.get(pod_path("default", ticket.name)))["spec"].get("nodeName"):
        await KUBE.patch(NODE, {"metadata": {"annotations": {keys.NODE_LOCK: None}}})


def outcomes(kind, copies=2):
    """Return each set of pods that can end up bound."""
    old, new = an_order("a", "1", kind), an_order("b", "2", kind)

    async def old_order():
        await bind.bind(await a_binder(), old)

    async def new_epoch():
        await KUBE.patch(LEASE, {"spec": {"holderIdentity": "2"}})
        seat, binder = await seat_of_a(), await a_binder()
        if seat and seat.stage is Stage.MARKED:
            await void(binder, Void(ticket=old.ticket, node="n", message="withdrawn"))
            seat = await seat_of_a()
        if seat is None:
            await bind.bind(binder, new)

    async def watch():
        await KUBE.patch(WATCH, {"spec": {"epoch": await Epochs(KUBE, "allot").read()}})

    pods = {pod_path("default", name): an_object(name, containers=[{"name": "main"}]) for name in "ab"}
    objects = {
        LEASE: an_object("", holderIdentity="1"),
        NODE: an_object("n"),
        WATCH: an_object("", epoch="1"),
    }
    actors = [*[old_order] * copies, new_epoch, serve_locked_pod if kind == HAMI else watch]
    return {
        "".join(end[path]["metadata"]["name"] for path in pods if end[path]["spec"].get("nodeName"))
        for end in end_states(objects | pods, actors)
    }


def without_the_mark(monkeypatch):
    async def unchanged(_, order, mark):
        return order.ticket.version

    monkeypatch.setattr(bind, "_mark", unchanged)


def without_the_confirmation(monkeypatch):
    async def yes(*_):
        return True

    monkeypatch.setattr(bind, "_is_in_force", yes)


def confirming_by_the_watch(monkeypatch):
    async def watched(context, order, _):
        return context.epochs.seems_current(order.epoch) or await context.epochs.confirm(order.epoch)

    monkeypatch.setattr(bind, "_is_in_force", watched)


def confirming_before_the_mark(monkeypatch):
    mark = bind._mark

    async def confirm_and_mark(context, order, what):
        return await mark(context, order, what) if await context.epochs.confirm(order.epoch) else None

    without_the_confirmation(monkeypatch)
    monkeypatch.setattr(bind, "_mark", confirm_and_mark)


@pytest.mark.parametrize("kind", [HAMI, STOCK_PLUGIN])
def test_a_card_goes_to_either_pod_and_never_to_both(kind):
    assert outcomes(kind) - {""} == {"a", "b"}


@pytest.mark.parametrize("kind", [HAMI, STOCK_PLUGIN])
@pytest.mark.parametrize(
    "shorten",
    [without_the_mark, without_the_confirmation, confirming_by_the_watch, confirming_before_the_mark],
)
def test_each_shorter_protocol_can_overbook_a_card(monkeypatch, kind, shorten):
    shorten(monkeypatch)

    assert "ab" in outcomes(kind, copies=1)


def test_for_a_pod_without_devices_the_watch_allows_no_outcome_that_a_read_prevents(monkeypatch):
    async def read(context, order, _):
        return await context.epochs.confirm(order.epoch)

    by_the_watch = outcomes(NO_DEVICES)
    monkeypatch.setattr(bind, "_is_in_force", read)

    assert by_the_watch == outcomes(NO_DEVICES) == {"a", "b", "ab"}
