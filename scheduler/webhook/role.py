"""The webhook's server. It needs no other server to be ready, so that an outage never blocks a pod."""

import asyncio
import base64
import logging

import msgspec
from aiohttp import web
from prometheus_client import Counter

from runtime.service import Process
from runtime.settings import Settings
from runtime.tls import Certificates, listening_with_tls
from scheduler.ledger.connection import connect_redis
from scheduler.webhook.admission import admit
from scheduler.webhook.quota import Usage
from schemas.errors import InputError
from schemas.fact import Json

ROUTE = "/webhook"
LARGEST_REVIEW = 8 * 2**20  # The API server takes objects of up to 3 MiB.

_VERSION = "admission.k8s.io/v1"

ADMISSIONS = Counter("allot_admissions_total", "Pods reviewed by the webhook, by result.", ["result"])
log = logging.getLogger(__name__)


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    operation: str = "CREATE"
    resource: Json = {}
    sub_resource: str = ""
    namespace: str = ""
    object: Json | None = None


class _Review(msgspec.Struct, rename="camel"):
    request: _Request
    api_version: str = _VERSION


async def run_webhook(process: Process) -> None:
    settings, usage = process.settings, Usage()
    if not (settings.webhook_cert_file and settings.webhook_key_file):
        raise InputError(
            "Kubernetes calls a webhook over TLS. Set --webhook-cert-file and --webhook-key-file"
        )
    certificates = Certificates(settings.webhook_cert_file, settings.webhook_key_file)
    process.health.starting("the webhook")
    async with (
        connect_redis(settings) as redis,
        listening_with_tls(webhook_app(settings, usage), settings.webhook_address, certificates) as address,
    ):
        log.info("serving", extra={"webhook_address": address})
        process.health.up("the webhook")
        if settings.webhook_over_quota == "deny":
            await usage.follow(redis, settings.policy)
        else:
            await asyncio.Event().wait()


def webhook_app(settings: Settings, usage: Usage) -> web.Application:
    async def handle(call: web.Request) -> web.Response:
        try:
            review = msgspec.json.decode(await call.read(), type=_Review)
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"this is not an AdmissionReview: {error}\n") from None
        response = {"uid": review.request.uid, **await _answer(review.request, settings, usage)}
        reply = {"apiVersion": review.api_version, "kind": "AdmissionReview", "response": response}
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

    app = web.Application(client_max_size=LARGEST_REVIEW)
    app.router.add_post(ROUTE, handle)
    return app


async def _answer(request: _Request, settings: Settings, usage: Usage) -> Json:
    # A pod's resources and scheduler are fixed once it exists, however widely the webhook is registered.
    is_pod = request.resource.get("resource", "pods") == "pods" and not request.sub_resource
    if request.operation != "CREATE" or not is_pod:
        return {"allowed": True}
    try:
        admission = admit(request.object or {}, request.namespace, settings)
    except InputError as error:
        return _denial("denied", 400, f"{error}.")
    if admission.pod and (excess := await usage.excess(admission.pod, admission.requests)):
        cure = "Ask for less, wait for other pods to end, or have the quota raised"
        return _denial("over_quota", 403, f"the pod exceeds {excess}. {cure}.")
    ADMISSIONS.labels("mutated" if admission.patch else "unchanged").inc()
    if not admission.patch:
        return {"allowed": True}
    patch = base64.b64encode(msgspec.json.encode(admission.patch)).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": patch, "warnings": admission.warnings}


def _denial(result: str, code: int, message: str) -> Json:
    ADMISSIONS.labels(result).inc()
    reason = "Forbidden" if code == 403 else "BadRequest"
    return {"allowed": False, "status": {"code": code, "reason": reason, "message": message}}
