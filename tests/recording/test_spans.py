"""The spans of rounds that a live test cannot bring about at will."""

import msgspec
from msgspec.structs import replace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from runtime.tracer import Tracer
from scheduler.telemetry.spans import RoundSpans
from schemas.events import Batch
from schemas.pod import Condition, Pod
from schemas.policy import Policy
from schemas.text import to_json
from tests.support.builders import a_node, a_pod
from tests.support.recordings import RecordedWorld
from watchers.spans import WatcherSpans


def traced_world(*manifests):
    world, exporter = RecordedWorld(), InMemorySpanExporter()
    tracer = Tracer("scheduler", [SimpleSpanProcessor(exporter)], lambda: True)
    spans = {worker: RoundSpans(tracer, worker) for worker in world.workers}
    begin_round = world.begin_round

    def begin_traced(worker):
        commit = begin_round(worker)
        return commit and (lambda: spans[worker].decided(commit(), 0.001))

    world.begin_round = begin_traced
    return world.add(*manifests), exporter


def outline(world, exporter, name):
    trace = Tracer("test", [], lambda: True).root(world.pod(name)["metadata"]["uid"]).trace_id
    spans = (span for span in exporter.get_finished_spans() if span.context.trace_id == trace)
    return [
        span.attributes.get("allot.outcome") or span.attributes.get("allot.result") or span.name
        for span in spans
    ]


def test_a_conflict_and_the_wait_after_it_are_in_the_losers_trace():
    world, exporter = traced_world(a_node(), a_pod("a", 9000), a_pod("b", 9001))
    (winner,) = world.bound()
    (loser,) = {"a", "b"} - {winner}

    assert outline(world, exporter, winner) == ["queue", "reserved", "accepted"]
    assert outline(world, exporter, loser) == ["reserved", "conflict", "waiting", "accepted"]


def test_a_pod_that_is_tried_again_for_the_same_reason_gets_no_more_spans():
    world, exporter = traced_world(a_node(), a_pod("huge", 99_000))
    rounds = world.rounds

    world.change("n", {"metadata": {"labels": {"rack": "7"}}}, "node")

    assert world.rounds > rounds
    assert outline(world, exporter, "huge") == ["waiting", "accepted"]


def test_a_watcher_begins_a_trace_once_and_a_fact_that_cannot_be_read_spoils_no_other():
    exporter = InMemorySpanExporter()
    tracer = Tracer("watcher", [SimpleSpanProcessor(exporter)], lambda: True)
    new = Pod(uid="u", name="p", version="1", scheduler="allot", gated=True)
    told = replace(new, gated=False, condition=Condition(reason="Unschedulable"))

    for pods in ([new, new, told], [told, replace(told, node="n"), replace(told, node="n")]):
        facts = tuple(map(msgspec.Raw, ['{"kind":"pod"}', *map(to_json, pods)]))
        headers = WatcherSpans(tracer, Policy()).publishing(Batch(format=1, facts=facts))
        assert len(tracer.parents(headers)) == 2

    assert [span.name for span in exporter.get_finished_spans()] == ["pod", "ungated", "listed", "bound"]
