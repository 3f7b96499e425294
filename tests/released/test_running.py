"""What running roles and the tools that read them offer: routes, metrics, --json and annotations."""

import os
import signal

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.released.kept import assert_nothing_lost, json_fields
from tests.released.scene import on, running_scene
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.cluster import eventually
from tests.support.moving import a_set_of_replicas
from tests.support.queues import an_own_queue, in_queue
from tests.support.recordings import read_lines
from tests.support.vendors import VENDORS

REGISTRATION = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/allot"
LIBRARY_METRICS = ("python_", "process_")
# These also show other roles' metrics, which they or the fork server import, and never count in them.
OWN_METRICS = {"extender": "allot_extender", "auditor": ("allot_audit", "allot_drift")}


@pytest.fixture(scope="module")
async def scene(tmp_path_factory):
    async with running_scene(tmp_path_factory.mktemp("scene")) as running:
        yield running


async def call(url, body=None):
    """Return the reply of a route that answers 200, as JSON if it is that."""
    async with (
        aiohttp.ClientSession(raise_for_status=True) as session,
        session.request("POST" if body else "GET", url, json=body, ssl=False) as reply,
    ):
        return await reply.json() if reply.content_type == "application/json" else await reply.text()


async def call_extender(scene, verb):
    pod = a_pod("asked", 1000, spec={"schedulerName": "by-extender"})
    pod["metadata"] |= {"uid": "asked", "resourceVersion": "1"}
    bodies = {
        "bind": {"PodName": "asked", "PodNamespace": "default", "PodUID": "asked", "Node": "n"},
        "preempt": {"Pod": pod, "NodeNameToMetaVictims": {}},
    }
    return await call(
        f"http://{scene.extender_address}/{verb}", bodies.get(verb, {"Pod": pod, "NodeNames": ["n"]})
    )


async def call_webhook(scene, pod):
    (webhook,) = (await scene.kube.get(REGISTRATION))["webhooks"]
    origin = webhook["clientConfig"]["url"].rpartition("/")[0]
    return await call(f"{origin}/webhook", {"request": {"uid": "1", "namespace": "default", "object": pod}})


async def test_every_route_answers_with_the_fields_that_it_had(scene):
    replies = {}
    for role, address in scene.addresses.items():
        for path in ("/healthz", "/readyz", "/metrics"):
            replies[f"{role} GET {path}"] = await call(f"http://{address}{path}")
    for verb in ("filter", "prioritize", "bind", "preempt"):
        replies[f"extender POST /{verb}"] = await call_extender(scene, verb)
    for path in ("", "api/state", "api/why?pod=default/train-0"):
        replies[f"dashboard GET /{path}"] = await call(scene.dashboard["url"] + path)
    pod = a_pod("reviewed", annotations={"gpu-fraction": "0.5"})
    replies["webhook POST /webhook"] = await call_webhook(scene, pod)

    fields = (json_fields(reply, f"{route} ") for route, reply in replies.items())

    assert_nothing_lost("routes", set(replies).union(*fields))


async def test_every_metric_has_the_type_and_the_labels_that_it_had(scene):
    async def eviction_is_counted():
        return "allot_evictions_total{" in await call(f"http://{scene.addresses['binder']}/metrics")

    await call_extender(scene, "filter")
    await eventually(eviction_is_counted)

    seen = set()
    for role, address in scene.addresses.items():
        for family in text_string_to_metric_families(await call(f"http://{address}/metrics")):
            if family.name.startswith(LIBRARY_METRICS) or family.name.endswith("_created"):
                continue
            if not family.name.startswith(OWN_METRICS.get(role, "")):
                continue
            seen.add(f"{role} {family.name} is a {family.type}")
            for sample in family.samples:
                seen |= {
                    f"{role} {sample.name}",
                    *(f"{role} {sample.name}{{{label}}}" for label in sample.labels),
                }

    assert_nothing_lost("metrics", seen)


async def test_every_annotation_and_label_that_was_written_is_written(scene):
    assert_nothing_lost("annotations-written", scene.written)


async def test_every_annotation_that_reached_the_workers_reaches_them(scene, tmp_path):
    """The watcher drops the annotations that nothing reads, so a recording shows which are read."""
    notes = dict.fromkeys(VENDORS.annotation_keys, "1")
    await scene.cluster.create(a_pod("noted", annotations=notes, spec={"schedulerName": "another"}))

    async def recorded():
        await scene.allot("record", "-o", path := tmp_path / "recording.jsonl")
        values = (change["value"] or {} for line in read_lines(path) for change in line.get("changes", ()))
        return next((value for value in values if value.get("name") == "noted"), None)

    assert_nothing_lost("annotations-read", (await eventually(recorded))["annotations"])


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("volcano", {"volcano.sh/preemptable": "false"}),
        ("kai", {"kai.scheduler/preemptibility": "non-preemptible"}),
    ],
)
async def test_a_label_still_keeps_a_pod_from_being_a_victim(scene, name, labels):
    await scene.cluster.create(a_node(name), a_pod(f"{name}-kept", 9000, labels=labels, spec=on(name)))
    await scene.cluster.running(f"{name}-kept")

    await scene.cluster.create(a_pod(f"{name}-urgent", 9000, spec=on(name, priorityClassName="urgent")))

    await scene.cluster.waiting(f"{name}-urgent")
    assert (await scene.allot("why", f"{name}-urgent"))["state"] == "pending"


async def test_a_label_still_keeps_the_webhook_off_a_pod(scene):
    pod = a_pod("left-alone", annotations={"gpu-fraction": "0.5"}, labels={"hami.io/webhook": "ignore"})

    reply = await call_webhook(scene, pod)

    assert reply["response"] == {"uid": "1", "allowed": True}


async def test_the_tools_print_the_fields_that_they_printed(scene, tmp_path):
    printed = {
        "sandbox": scene.sandbox,
        "dashboard": scene.dashboard,
        "top": await scene.allot("top"),
        "top --quotas": await scene.allot("top", "--quotas"),
        "why": await scene.allot("why", "default/train-0"),
        "doctor": await scene.allot("doctor"),
        "record": await scene.allot("record", "-o", tmp_path / "recording.jsonl"),
    }
    watcher = scene.sandbox["roles"]["watcher-0"]["pid"]
    os.kill(watcher, signal.SIGSTOP)  # So that the audit has a difference to print.
    try:
        await scene.cluster.create(a_node("unseen"))
        printed["audit"] = await scene.allot("audit")
    finally:
        os.kill(watcher, signal.SIGCONT)

    fields = (json_fields(value, f"{command} ") for command, value in printed.items())

    assert_nothing_lost("json-fields", set().union(*fields))


async def test_the_tools_for_teams_and_plans_print_the_fields_that_they_printed(scene):
    """It is the last, since the cluster then has queues."""
    await scene.cluster.create(a_node("split", cards=2), a_set_of_replicas("web", 2, 6000, spec=on("split")))
    await scene.cluster.until_view(lambda view: len(getattr(view.nodes.get("split"), "seats", ())) == 2)
    await scene.cluster.create(a_pod("whole", CARD_MIB, spec=on("split")))
    await scene.cluster.waiting("whole")
    await scene.cluster.create(a_node("teams"), an_own_queue("team", 1, limit=2))
    await scene.cluster.create(in_queue("team", "charged", spec=on("teams")))
    await scene.cluster.running("charged")

    async def defrag_with_a_move():
        plan = await scene.allot("defrag", "whole")
        return any(goal["moves"] for goal in plan["goals"]) and plan

    printed = {
        "defrag": await eventually(defrag_with_a_move),
        "queues": await scene.allot("queues"),
        "usage": await scene.allot("usage"),
        "shadow": await scene.allot("shadow", "--for", "1s"),
    }
    fields = (json_fields(value, f"{command} ") for command, value in printed.items())

    assert_nothing_lost("json-fields-teams", set().union(*fields))
