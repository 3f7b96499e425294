"""Queue objects on the real API server: Allot's CRD, what is written on queues, and how they are shown."""

import json

import pytest
import yaml

from allot.sandbox.podgroups import podgroup_crds
from runtime.kube import ApiError
from schemas import keys
from schemas.seat import read_assigned
from tests.live.test_gangs import UPSTREAM_CRDS, defined, until_group
from tests.live.test_queues import crds  # noqa: F401
from tests.queues.test_admission import asking
from tests.support.builders import a_node
from tests.support.chart import run_tool
from tests.support.cluster import collection_of, eventually
from tests.support.gangs import members
from tests.support.queues import APIS, a_kai_queue, a_volcano_queue, an_own_queue, in_queue, pods_in

MISTAKES = {
    "spec.resources.gpu.quota": {"resources": {"gpu": {"quota": "two"}}},
    "spec.resources.gpu.limit": {"resources": {"gpu": {"limit": -1}}},
    "spec.models.H100.guarantee": {"models": {"H100": {"guarantee": -0.5}}},
    "A card model goes under models": {"resources": {"H100": {"quota": 1}}},
    "spec.reclaimMinRuntime": {"reclaimMinRuntime": "1 day"},
    "spec.namespaces": {"namespaces": ["Team A"]},
    "spec.weight": {"weight": -1},
}


def path_of(dialect, name):
    return f"/apis/{APIS[dialect]}/queues/{name}"


async def until_queue(cluster, dialect, name, test):
    async def probe():
        queue = await cluster.kube.get(path_of(dialect, name))
        return queue if test(queue.get("status", {})) else None

    return await eventually(probe, f"the status of {name}")


def has_cards(count):
    return lambda status: status.get("allocated", {}).get("nvidia.com/gpu") == count


async def test_the_crd_names_mistakes_and_the_command_shows_the_tree_from_either_source(cluster):
    for complaint, spec in MISTAKES.items():
        mistaken = an_own_queue("mistaken") | {"spec": spec}
        with pytest.raises(ApiError, match=complaint):
            await cluster.kube.post(collection_of(mistaken), mistaken)

    terms = {"gpu": {"quota": 0.5, "limit": 2}, "memory": {"limit": "1.5Gi"}}
    await cluster.given(an_own_queue("p"), an_own_queue("a", parent="p", resources=terms, weight=0.5))
    await cluster.create(a_node(cards=4), *pods_in("a", 3))
    await cluster.settled()

    _, drawn, _ = await cluster.allot("queues")
    assert ["a", "GPUs", "0.5", "-", "2", "2", "2", "1.5", "1"] in map(str.split, drawn.splitlines())
    _, from_ledger, _ = await cluster.allot("queues", "--json")
    _, from_kubernetes, _ = await cluster.allot("queues", "--json", "--source", "kubernetes")
    assert json.loads(from_ledger) == json.loads(from_kubernetes)

    await until_queue(cluster, "allot", "a", lambda status: status.get("pods") == 2)
    await cluster.kube.patch(path_of("allot", "a"), {"spec": {"resources": {"gpu": {"limit": None}}}})
    queue = await until_queue(cluster, "allot", "a", lambda status: status.get("pods") == 3)
    assert queue["status"]["conditions"][0]["observedGeneration"] == 2
    connection = (
        "--kubeconfig",
        cluster.servers.kubeconfig,
        "--cache-dir",
        cluster.servers.folder / "kubectl",
    )
    for name in ("aq", "queues"):
        heading, row = (await run_tool("kubectl", "get", name, "a", *connection)).splitlines()
        assert heading.split()[:5] == ["NAME", "PARENT", "STATE", "GPU-QUOTA", "LIMIT"]
        assert row.split()[:-1] == ["a", "p", "Open", "0.5", "3", "3", "0"]


async def test_queues_get_their_status_and_their_problem_but_no_other_controller_is_fought(cluster):
    await cluster.create(a_node(cards=4), in_queue("", "early", percent=50))
    await cluster.running("early")
    queues = [a_kai_queue("k", 1), a_volcano_queue("v"), a_kai_queue("lost", parent="gone")]
    *_, lost, _ = await cluster.given(*queues, an_own_queue("own", namespaces=["default"]))
    await cluster.create(in_queue("k", "k-0", "kai", percent=50), in_queue("v", "v-0", "volcano"))

    await until_queue(cluster, "kai", "k", has_cards("500m"))
    await until_queue(cluster, "volcano", "v", has_cards("1"))

    async def events():
        selector = f"regarding.uid={lost['metadata']['uid']}"
        return (await cluster.kube.get("/apis/events.k8s.io/v1/events", fieldSelector=selector))["items"]

    (event,) = await eventually(events)
    notice = (await cluster.kube.get(path_of("kai", "lost")))["metadata"]["annotations"][keys.NOTICE]
    assert (event["reason"], event["note"]) == ("BrokenQueue", notice)
    assert "has the parent 'gone', which was not found" in notice

    def record(pod):
        return read_assigned(pod["metadata"]["uid"], pod["status"])

    early = record(await cluster.until_pod("early", lambda pod: record(pod).charge))
    assert (early.charge.queue, len(early.grants)) == ("allot/own", 1)

    # KAI's controller sums PodGroups, of which there are none.
    await cluster.kube.patch(f"{path_of('kai', 'k')}/status", {"status": {"allocated": None}})
    for count in ("2", "3"):
        await cluster.create(in_queue("v", f"v-{count}", "volcano"))
        await until_queue(cluster, "volcano", "v", has_cards(count))
    assert "allocated" not in (await cluster.kube.get(path_of("kai", "k")))["status"]
    await cluster.stop()  # Or its leader would leave KAI's queues alone in later tests too.


async def test_a_volcano_group_is_admitted_on_a_full_cluster_and_the_next_when_the_limit_has_room(
    bare_cluster,
):
    upstream = UPSTREAM_CRDS / "volcano-podgroups.yaml"
    crd = yaml.safe_load(upstream.read_text()) if upstream.exists() else podgroup_crds()[0]

    async def until_phase(name, phase):
        return await until_group(cluster, name, "volcano", lambda status: status.get("phase") == phase)

    async with defined(bare_cluster.kube, [crd]):
        cluster = await bare_cluster.run()
        await cluster.given(a_node(cards=2), a_volcano_queue("idle", 0), a_volcano_queue("q", 2, limit=2))
        await cluster.create(*pods_in("idle", 2, "volcano"))
        await cluster.settled()
        await cluster.given(asking("first", 2))
        await cluster.given(asking("second", 2))

        await until_phase("first", "Inqueue")
        (condition,) = (await until_phase("second", "Pending"))["status"]["conditions"]
        assert "exceed the limit of queue q beside what is held and admitted" in condition["message"]

        await cluster.create(*members("first", 1))
        await cluster.running("first-0")
        await until_phase("first", "Running")
        await until_phase("second", "Pending")
        await cluster.set_status("first-0", phase="Succeeded")
        await until_phase("second", "Inqueue")
