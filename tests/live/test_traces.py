"""Whole traces, from real roles to a real Jaeger."""

import asyncio
import json

import aiohttp
import pytest

from allot.sandbox.jaeger import running_jaeger
from runtime.tracing import trace_id
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
from tests.support.gangs import a_gang
from tests.support.history import URGENT, a_priority_class


@pytest.fixture(scope="module")
async def jaeger(servers):
    async with running_jaeger(servers.folder) as running:
        yield running


@pytest.fixture
async def traced(bare_cluster, jaeger):
    return await bare_cluster.run(workers=1, binders=1, environment=jaeger.exporting, trace_url=jaeger.url)


async def spans_of(jaeger, trace, *names):
    """Wait until a trace has spans of these names, and return all its spans in the order of their starts."""

    async def probe():
        async with aiohttp.request("GET", f"{jaeger.url}/api/traces/{trace}") as response:
            found = ((await response.json(content_type=None))["data"] or [{"spans": []}])[0]
        spans = [
            {
                "name": span["operationName"],
                "service": found["processes"][span["processID"]]["serviceName"],
                "id": span["spanID"],
                "parent": next((each["spanID"] for each in span["references"]), None),
                "seconds": span["duration"] / 1e6,
                **{tag["key"]: tag["value"] for tag in span["tags"]},
            }
            for span in sorted(found["spans"], key=lambda span: span["startTime"])
        ]
        return spans if set(names) <= {span["name"] for span in spans} else None

    return await eventually(probe, f"the spans {names}")


def last(spans, name):
    return [span for span in spans if span["name"] == name][-1]


def trace_of(pod):
    return trace_id(pod["metadata"]["uid"])


async def test_a_pod_has_one_trace_through_a_sleep_and_a_restart(traced, jaeger):
    await traced.create(a_node(), a_pod("first", 12000))
    await traced.running("first")
    (pod,) = await traced.create(a_pod("second", 8000))
    await spans_of(jaeger, trace_of(pod), "pod", "apply", "decide", "report")
    (worker,) = traced.role("scheduler")
    await worker.stop()
    worker.start()
    await traced.delete("first")

    spans = await spans_of(jaeger, trace_of(pod), "queue", "node lock", "send bind", "bind", "bound")

    assert {span["service"] for span in spans} == {"allot-watcher", "allot-scheduler", "allot-binder"}
    waited, placed = [span for span in spans if span["name"] == "decide"]
    assert "best card has 4384" in waited["allot.message"]
    assert (placed["k8s.node.name"], placed["allot.cards"]) == ("n", "GPU-n-0: 8000 MiB, 0 cores")
    assert waited["allot.worker"] != placed["allot.worker"]
    assert last(spans, "commit")["parent"] == placed["id"]
    assert last(spans, "queue")["seconds"] > placed["seconds"]
    # These parents are known only from the messages' headers.
    # An order may be sent again, and only one of its copies binds.
    (bind,) = [span for span in spans if span["name"] == "bind" and span["allot.result"] == "bound"]
    assert bind["parent"] in [span["id"] for span in spans if span["name"] == "send bind"]
    assert {span["parent"] for span in spans} <= {None, *(span["id"] for span in spans)}
    why = json.loads((await traced.allot("why", "second", "--json"))[1])
    assert why["trace_url"] == f"{jaeger.url}/trace/{trace_of(pod)}"


async def test_a_collector_that_hangs_holds_up_no_bind(traced, jaeger):
    async with traced.frozen(jaeger.child):
        await traced.create(a_node(cards=2), *(a_pod(f"p{i}", 1000) for i in range(12)))
        bound, _ = await traced.settled()

        assert len(bound) == 12
        assert all(await asyncio.gather(*(role.is_ready() for role in traced.roles)))


async def test_a_victim_links_to_its_preemptor_and_members_to_their_gang(traced, jaeger):
    await traced.given(a_node(cards=3), a_priority_class("urgent", 1000))
    *members, victim = await traced.create(*a_gang("train", 2, spec=URGENT), a_pod("victim", 9000))
    await traced.settled()
    (urgent,) = await traced.create(a_pod("urgent", 12000, spec=URGENT))

    spans = await spans_of(jaeger, trace_of(victim), "preempted", "evict")

    assert {last(spans, name)["allot.preemptor.trace_id"] for name in ("preempted", "evict")} == {
        trace_of(urgent)
    }
    spans = await spans_of(jaeger, trace_of(urgent), "queue")
    assert trace_of(victim) in [span.get("allot.victim.trace_id") for span in spans]
    decisions = [
        last(await spans_of(jaeger, trace_of(member), "bound", "node lock"), "decide") for member in members
    ]
    (gang,) = {decision["allot.gang.trace_id"] for decision in decisions}
    linked = last(await spans_of(jaeger, gang, "gang"), "gang")["allot.member.trace_id"]
    assert set(linked.split(",")) == set(map(trace_of, members))
