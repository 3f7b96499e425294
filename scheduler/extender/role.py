"""The extender's HTTP routes."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from ipaddress import ip_address
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Histogram

from runtime.health import listening, split_address
from runtime.service import Process
from runtime.settings import Settings
from runtime.tls import Certificates, listening_with_tls
from scheduler.core.view.view import View
from scheduler.extender import wire
from scheduler.extender.bind import NOT_READY, Attachment, Binding
from scheduler.extender.filter import judging
from scheduler.extender.preempt import refine
from scheduler.extender.retry import Reminders
from scheduler.session import run_attached
from schemas.errors import InputError
from schemas.fact import Json
from schemas.pod import Pod, read_pod

LARGEST_BODY_MIB = 64  # Without nodeCacheCapable, a call carries every node's whole object.

CALLS = Histogram(
    "allot_extender_seconds",
    "Time to answer kube-scheduler, by verb.",
    ["verb"],
    buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
)


async def run_extender(process: Process) -> None:
    verbs = _Verbs(process.settings)
    process.health.starting("the ledger")
    async with _listening(verbs.application(), process.settings):
        await run_attached(process, verbs.attachment.keep, verbs.reminders.run, guest=True)


def check_settings(settings: Settings) -> None:
    if not settings.extender_scheduler_name:
        raise InputError(
            "the extender serves no scheduler. Give every role of Allot the name of kube-scheduler's "
            "profile, like --extender-scheduler-name default-scheduler"
        )
    if both := next(filter(settings.serves, settings.extender_scheduler_name), None):
        raise InputError(
            f"extender_scheduler_name has {both}, which Allot schedules by itself. Use another name"
        )
    files = (settings.extender_cert_file, settings.extender_key_file)
    if not all(files) and (any(files) or settings.extender_client_ca_file):
        raise InputError("the extender needs both extender_cert_file and extender_key_file to serve HTTPS")
    if not (settings.extender_client_ca_file or _is_loopback(split_address(settings.extender_address)[0])):
        raise InputError(
            f"extender_address is {settings.extender_address}, where anyone could bind pods. Use 127.0.0.1, "
            "or set extender_cert_file, extender_key_file and extender_client_ca_file"
        )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _listening(app: web.Application, settings: Settings) -> AbstractAsyncContextManager[str]:
    if not settings.extender_cert_file:
        return listening(app, settings.extender_address)
    files = (settings.extender_cert_file, settings.extender_key_file, settings.extender_client_ca_file)
    return listening_with_tls(app, settings.extender_address, Certificates(*files))


class _Verbs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.attachment, self.reminders = Attachment(), Reminders()

    def application(self) -> web.Application:
        app = web.Application(client_max_size=LARGEST_BODY_MIB << 20)
        app.add_routes(
            [
                web.post("/filter", _handler(wire.NodesCall, self._filter)),
                web.post("/prioritize", _handler(wire.NodesCall, self._prioritize)),
                web.post("/bind", _handler(wire.BindCall, self._bind)),
                web.post("/preempt", _handler(wire.PreemptCall, self._preempt)),
            ]
        )
        return app

    async def _filter(self, call: wire.NodesCall) -> wire.FilterReply:
        names = call.names()
        try:
            now = self.attachment.now()
            view, pod = self._read(call.pod)
            if pod.key in view.seats:
                raise InputError("an earlier attempt to bind the pod has not ended yet")
            with judging(view, pod, now) as judge:
                sorting = judge.sort(list(dict.fromkeys(names)))
        except InputError as error:
            return wire.FilterReply(error=str(error))
        self.reminders.note(pod, names, fitted=bool(sorting.fitting), now=now)
        fitting, by_name = set(sorting.fitting), call.node_names is not None
        offered = () if by_name or not call.nodes else zip(names, call.nodes.items or (), strict=True)
        return wire.FilterReply(
            node_names=sorting.fitting if by_name else None,
            nodes=None if by_name else wire.NodeList([raw for name, raw in offered if name in fitting]),
            failed_nodes=sorting.crowded,
            failed_and_unresolvable_nodes=sorting.hopeless,
        )

    async def _prioritize(self, call: wire.NodesCall) -> list[wire.HostScore]:
        with judging(*self._read(call.pod), self.attachment.now()) as judge:
            return [wire.HostScore(host=name, score=n) for name, n in judge.scores(call.names()).items()]

    async def _bind(self, call: wire.BindCall) -> wire.BindReply:
        try:
            await Binding(self.attachment, call).run(self._settings.extender_bind_seconds)
        except InputError as error:
            return wire.BindReply(error=str(error))
        return wire.BindReply()

    async def _preempt(self, call: wire.PreemptCall) -> wire.PreemptReply:
        with judging(*self._read(call.pod), self.attachment.now()) as judge:
            return wire.PreemptReply(node_name_to_meta_victims=refine(judge, call.proposals()))

    def _read(self, raw: Json) -> tuple[View, Pod]:
        """The pod is read from the call, as it may be newer than the ledger."""
        if self.attachment.session is None:
            raise InputError(NOT_READY)
        view = self.attachment.session.mirror.view
        try:
            pod = read_pod(raw, view.vendors.annotation_keys)
            if pod is None:
                raise ValueError("it has finished")
            # The API server has not checked this copy, so its types are checked here.
            return view, msgspec.json.decode(msgspec.json.encode(pod), type=Pod)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"the call's Pod cannot be read ({type(error).__name__}: {error})") from None


def _handler(kind: type, verb: Callable[[Any], Awaitable[object]]) -> Handler:
    decode: Callable[[bytes], object] = msgspec.json.Decoder(kind).decode

    async def handle(request: web.Request) -> web.Response:
        try:
            if (request.content_length or 0) > request.client_max_size:
                raise web.HTTPRequestEntityTooLarge(request.client_max_size, request.content_length or 0)
            body = await request.read()
            with CALLS.labels(request.path[1:]).time():
                reply = await verb(decode(body))
        except web.HTTPRequestEntityTooLarge:
            text = f"the body exceeds {LARGEST_BODY_MIB} MiB. Set nodeCacheCapable: true\n"
            return web.Response(status=413, text=text)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return web.Response(
                status=400, text=f"the body is not kube-scheduler's {request.path} call: {error}\n"
            )
        except InputError as error:
            return web.Response(status=503 if str(error) == NOT_READY else 400, text=f"{error}\n")
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

    return handle
