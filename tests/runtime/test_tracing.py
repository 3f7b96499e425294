"""Switching tracing on, and the exporters, against collectors that decode with OTLP's own definitions."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import grpc
import pytest
from aiohttp import web
from opentelemetry.context import Context
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

from allot.sandbox.processes import free_port
from runtime import exporters
from runtime.health import listening
from runtime.settings import Settings
from runtime.tracer import Tracer
from runtime.tracing import trace_id, trace_link
from runtime.tracing_setup import is_wanted, tracer_for
from schemas.errors import InputError
from tests.support.cluster import eventually

UID = "0b5e4f9c-3a1d-4c7e-9f20-6d8a1b2c3d4e"
TRACE = UID.replace("-", "")


@pytest.fixture
def configure(monkeypatch):
    def make_tracer(**variables):
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            monkeypatch.delenv(name)
        for name, value in {"OTEL_BSP_SCHEDULE_DELAY": "10", **variables}.items():
            monkeypatch.setenv(name, value)
        return tracer_for.__wrapped__("binder")

    return make_tracer


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "x", "OTEL_EXPORTER_OTLP_ENDPOINT": " "}, False),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4318"}, True),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, True),
        ({"OTEL_TRACES_EXPORTER": "None", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4318"}, False),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_SDK_DISABLED": "TRUE"}, False),
    ],
)
def test_the_standard_variables_switch_it_on(variables, wanted):
    assert is_wanted(variables) is wanted


def test_a_span_stays_in_its_trace_while_another_thread_writes_one(monkeypatch):
    tracer = Tracer("scheduler", [], lambda: True)
    ours, theirs = tracer.root(UID), tracer.root(str(UUID(int=7)))

    def interrupted_context():
        """A span at the top of its trace asks for a context just after its id is chosen."""
        monkeypatch.undo()
        with ThreadPoolExecutor() as threads:
            threads.submit(tracer.span, "apply", theirs, {}).result()
        return Context()

    monkeypatch.setattr("runtime.tracer.Context", interrupted_context)

    assert tracer.span("gang", ours, {}, top=True).trace_id == ours.trace_id


def test_no_role_imports_the_tracing_sdk_while_it_is_off():
    code = (
        "import sys, watchers.role, scheduler.role, binders.role, runtime.tracing_setup as t;"
        "print(t.tracer_for('binder'), [name for name in sys.modules if 'opentelemetry.sdk.trace' in name])"
    )

    assert subprocess.check_output([sys.executable, "-c", code], env={}, text=True) == "None []\n"


@pytest.mark.parametrize(
    ("setting", "link"),
    [
        ("", ""),
        ("http://jaeger:16686/", f"http://jaeger:16686/trace/{TRACE}"),
        (
            "https://user:secret@tempo/explore?id={trace_id}&x={y}",
            f"https://tempo/explore?id={TRACE}&x={{y}}",
        ),
    ],
)
def test_the_link_follows_from_the_uid(setting, link):
    assert trace_link(Settings(trace_url=setting), UID) == link


def test_a_uid_that_is_no_uuid_still_gives_a_valid_id():
    assert all(len(trace_id(uid)) == 32 and int(trace_id(uid), 16) for uid in ("", "web.1", "0" * 32))


def test_every_process_samples_the_same_pods_at_the_ratio_asked_for(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.1")
    uids = [str(UUID(int=number, version=4)) for number in range(2000)]

    watcher, binder = (
        {uid for uid in uids if tracer.root(uid).trace_flags.sampled}
        for tracer in (Tracer(role, [], lambda: True) for role in ("watcher", "binder"))
    )

    assert watcher == binder
    assert 150 < len(watcher) < 250


def test_headers_carry_each_context_in_the_w3c_form_and_junk_is_ignored():
    tracer = Tracer("watcher", [], lambda: True)
    roots = [tracer.root(uid) for uid in (UID, "b", "c")]

    headers = tracer.headers(roots)

    assert headers["traceparent"] == f"00-{TRACE}-{roots[0].span_id:016x}-01"
    assert tracer.parents(headers) == roots
    assert tracer.parents({"traceparent": "junk"}) == tracer.parents(None) == []


@pytest.fixture(params=["http/protobuf", "grpc"])
async def collector(request):
    """Give the variables that point at a collector, and the list of requests that it has decoded."""
    requests, variables = [], {"OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=gpu"}
    if request.param == "grpc":

        class Service(otlp_grpc.TraceServiceServicer):
            def Export(self, request, context):  # noqa: N802
                requests.append((dict(context.invocation_metadata())["x-tenant"], request))
                return otlp.ExportTraceServiceResponse()

        server = grpc.server(ThreadPoolExecutor(1))
        otlp_grpc.add_TraceServiceServicer_to_server(Service(), server)
        endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        variables |= {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
        yield variables, requests
        server.stop(None).wait()
        return

    async def receive(request):
        decoded = otlp.ExportTraceServiceRequest.FromString(await request.read())
        requests.append((request.headers["x-tenant"], decoded))
        return web.Response(content_type="application/x-protobuf")

    (app := web.Application()).add_routes([web.post("/v1/traces", receive)])
    async with listening(app, "127.0.0.1:0") as address:
        yield variables | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}"}, requests


def text_of(attributes):
    return {each.key: each.value.string_value for each in attributes}


async def test_spans_arrive_as_otlp(collector, configure):
    variables, requests = collector
    tracer = configure(**variables, OTEL_RESOURCE_ATTRIBUTES="k8s.cluster.name=lab")
    other = tracer.root("other")

    tracer.span("evict", tracer.root(UID), {"allot.message": "<b>é"}, (5, 7), links={"preemptor": [other]})

    ((tenant, request),) = await eventually(lambda: requests)
    (span,) = request.resource_spans[0].scope_spans[0].spans
    resource = text_of(request.resource_spans[0].resource.attributes)
    assert (tenant, resource["service.name"], resource["k8s.cluster.name"]) == ("gpu", "allot-binder", "lab")
    assert (span.name, span.trace_id.hex(), span.end_time_unix_nano) == ("evict", TRACE, 7 * 10**9)
    assert int.from_bytes(span.parent_span_id) == tracer.root(UID).span_id
    assert [link.trace_id.hex() for link in span.links] == [trace_id("other")]
    assert text_of(span.attributes) == {
        "allot.message": "<b>é",
        "allot.preemptor.trace_id": trace_id("other"),
    }


async def test_a_dead_collector_is_logged_once_and_no_span_is_made_until_it_is_back(
    configure, caplog, monkeypatch
):
    monkeypatch.setattr(exporters, "REST_SECONDS", 0.01)
    address = f"127.0.0.1:{free_port()}"
    tracer = configure(OTEL_TRACES_EXPORTER="zipkin", OTEL_EXPORTER_ZIPKIN_ENDPOINT=f"http://{address}/spans")

    tracer.span("bind", tracer.root(UID), {})
    await eventually(lambda: not tracer.is_on())

    async def accept(request):
        return web.Response(status=202)

    (app := web.Application()).add_routes([web.post("/spans", accept)])
    async with listening(app, address):
        await eventually(tracer.is_on)
    assert caplog.text.count("spans are dropped") == 1


def test_a_queue_size_that_cannot_be_honoured_is_refused(configure):
    with pytest.raises(InputError, match="max_queue_size"):
        configure(OTEL_TRACES_EXPORTER="console", OTEL_BSP_MAX_QUEUE_SIZE="-1")


def test_an_unknown_exporter_alone_is_a_warning_and_nothing_is_traced(configure, caplog):
    assert configure(OTEL_TRACES_EXPORTER="jaeger") is None
    assert "in OTEL_TRACES_EXPORTER. Use otlp, zipkin" in caplog.text


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_TRACES_EXPORTER", "jaeger"),
        ("OTEL_TRACES_EXPORTER", "jaeger,otlp"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
    ],
)
async def test_an_unknown_value_is_a_warning_and_the_rest_holds(
    collector, configure, caplog, variable, value
):
    variables, requests = collector
    tracer = configure(**variables, **{variable: value})

    tracer.span("bind", tracer.root(UID), {})

    await eventually(lambda: requests)
    assert [record.levelname for record in caplog.records if variable in record.getMessage()] == ["WARNING"]
