import asyncio
import itertools
import json
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web

from allot.sandbox.podgroups import CRDS, install_crds, minimal_crd, podgroup_crds
from binders.podgroups import outgrown
from runtime.kube import Kube
from schemas import keys
from schemas.gangs.quorum import Quorum
from tests.support.builders import a_node, a_pod, merged
from tests.support.cluster import eventually
from tests.support.gangs import (
    DIALECTS,
    QUEUE,
    a_controller,
    a_gang,
    a_group,
    a_pytorch_job,
    members,
    pytorch_pods,
    sla,
)
from tests.support.proxy import Gate, failure

UPSTREAM_CRDS = Path(__file__).parents[3] / "shared" / "crds"


@pytest.fixture(scope="module")
async def crds(servers):
    async with Kube(str(servers.kubeconfig)) as kube, defined(kube, podgroup_crds()):
        yield


@pytest.fixture
async def cluster(crds, bare_cluster, proxy):
    proxy.calls.clear()
    return await bare_cluster.run(environment={"KUBECONFIG": str(proxy.kubeconfig())}, partial_gang_seconds=3)


@asynccontextmanager
async def defined(kube, definitions):
    await install_crds(kube, definitions)
    try:
        yield
    finally:
        paths = [f"{CRDS}/{crd['metadata']['name']}" for crd in definitions]
        await asyncio.gather(*(kube.request("DELETE", path) for path in paths))

        async def gone():
            return not any([await kube.find(path) for path in paths])

        await eventually(gone, "the CRDs to go")


async def bound_names(cluster):
    return sorted(pod["metadata"]["name"] for pod in await cluster.pods() if "nodeName" in pod["spec"])


async def until_group(cluster, name, dialect, test):
    async def probe():
        group = await cluster.kube.get(DIALECTS[dialect].api_path("default", name))
        return group if test(group.get("status", {})) else None

    return await eventually(probe, f"the status of {name}")


async def test_rival_gangs_never_split_the_cards_and_the_second_starts_when_the_first_ends(cluster):
    await cluster.given(a_node(cards=4))
    for pod in itertools.chain(*zip(a_gang("a", 3), a_gang("b", 3), strict=True)):
        await cluster.create(pod)
    bound, waiting = await cluster.settled()
    (first,) = {pod["metadata"]["name"][0] for pod in bound}
    assert (len(bound), len(waiting)) == (3, 3)
    for pod in waiting:
        condition = await cluster.waiting(pod["metadata"]["name"], "has room for 1 of the 3")
        assert condition["reason"] == "Unschedulable"

    for i in range(3):
        await cluster.set_status(f"{first}-{i}", phase="Succeeded")
    for pod in waiting:
        await cluster.running(pod["metadata"]["name"])
    await cluster.assert_sound()


@pytest.mark.parametrize("notes", [{}, sla("1s")], ids=["starves without an SLA", "starts with one"])
async def test_a_gang_on_four_nodes_that_free_up_under_a_stream_of_single_pods(cluster, notes):
    await cluster.create(
        *(a_node(f"n{i}") for i in range(4)), *(a_pod(f"old-{i}", cards=1) for i in range(4))
    )
    await asyncio.gather(*(cluster.running(f"old-{i}") for i in range(4)), cluster.given(a_group("g", 4)))
    await cluster.create(*members("g", 4, annotations=notes))
    await cluster.waiting("g-0", "holds room as it frees up" if notes else "has room for 0 of the 4")
    if notes:
        (_, top, _), (_, why, _) = await asyncio.gather(cluster.allot("top"), cluster.allot("why", "g-1"))
        assert "Held for PodGroup default/g (overdue): 65536 MiB of 4 card(s) on n0, n1, n2 and 1 more" in top
        assert "default/g-1 is held on n" in why

    for i in range(4):
        assert not [name for name in await bound_names(cluster) if name.startswith("g-")]
        await cluster.create(a_pod(f"single-{i}", cards=1))
        await cluster.delete(f"old-{i}")
        await cluster.settled()

    stem = "g" if notes else "single"
    assert await bound_names(cluster) == [f"{stem}-{i}" for i in range(4)]


async def test_new_members_that_overtake_a_raised_minimum_are_not_bound(cluster, proxy):
    await cluster.given(a_node(cards=3), a_group("g", 2))
    await cluster.create(*members("g", 2))
    await cluster.settled()

    with proxy.rule(stalled := Gate(lambda call: call.is_watch and call.path.endswith("podgroups"))):
        proxy.cut_watches()
        await stalled.reached.wait()
        await cluster.kube.patch(DIALECTS["volcano"].api_path("default", "g"), {"spec": {"minMember": 4}})
        await cluster.create(*members("g", range(2, 4)))

        async def refused():
            return "its group now needs 4 members" in json.dumps(await cluster.pods())

        await eventually(refused, "the binder's refusal")
        stalled.open()
    await cluster.waiting("g-2", "has room for 3 of the 4")
    assert await bound_names(cluster) == ["g-0", "g-1"]

    await cluster.create(a_node("more"))
    await asyncio.gather(cluster.running("g-2"), cluster.running("g-3"))


async def test_a_gang_that_stays_partly_bound_is_evicted(cluster, proxy):
    async def refuse(call):
        return failure(403, "denied by policy") if call.path.endswith("/g-1/binding") else None

    def leaves(pod):
        return pod is None or "deletionTimestamp" in pod["metadata"]

    with proxy.rule(refuse):
        await cluster.given(a_node("m"), a_node("n"))
        await cluster.create(*a_gang("g", 2))
        first = await cluster.bound("g-0")
        await cluster.waiting("g-1", "It is partly bound")

        async def evicted():
            events = await cluster.kube.get(
                "/apis/events.k8s.io/v1/events", fieldSelector="reason=GangIncomplete"
            )
            told = [event["regarding"]["uid"] for event in events["items"]]
            return leaves(await cluster.pod("g-0")) and first["metadata"]["uid"] in told

        await eventually(evicted, "the eviction")


async def test_a_gang_is_derived_from_an_owner_once_it_can_be_read_and_absent_kinds_are_not_polled(
    cluster, proxy
):
    async def hide(call):
        if call.path == "/apis":
            return web.json_response({"groups": []})
        return failure(404) if "kubeflow.org" in call.path else None

    async def forbid(call):
        return failure(403) if call.path == "/apis/kubeflow.org/v1/pytorchjobs" else None

    async with AsyncExitStack() as stack:
        # The owner exists first, unseen, since the garbage collector deletes pods that have none.
        with proxy.rule(hide):
            crd = minimal_crd("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
            await stack.enter_async_context(defined(cluster.kube, [crd]))
            (job,), pods = await cluster.create(a_pytorch_job(2)), pytorch_pods(2)
            for pod in pods:
                pod["metadata"]["ownerReferences"][0]["uid"] = job["metadata"]["uid"]
            await cluster.create(a_node(cards=2), *pods)
            await cluster.waiting("job-master-0", "PyTorchJob default/job cannot be read")
        proxy.calls.clear()
        with proxy.rule(forbid):
            await cluster.create(a_pod("other", cpu=1))
            await eventually(lambda: [call for call in proxy.calls if call.path.endswith("/tfjobs")])
            await cluster.running("other")
            await cluster.waiting("job-master-0", "cannot be read")
        await cluster.waiting("job-master-0", "has room for 2 of the 3")
        await cluster.create(a_node("more"))
        for pod in pods:
            await cluster.running(pod["metadata"]["name"])
    assert not [call for call in proxy.calls if "ray.io" in call.path]


@pytest.fixture(params=["minimal", "upstream"])
async def schemas(request, cluster):
    async def define(crd):
        path = f"{CRDS}/{crd['metadata']['name']}"
        await cluster.kube.request("PUT", path, await cluster.kube.get(path) | {"spec": crd["spec"]})

    if request.param == "minimal":
        yield
        return
    if not UPSTREAM_CRDS.exists():
        pytest.skip("the upstream CRDs are not here")
    for dialect in DIALECTS:
        await define(yaml.safe_load((UPSTREAM_CRDS / f"{dialect}-podgroups.yaml").read_text()))

    async def validated():
        dry = "?dryRun=All&fieldValidation=Ignore"
        groups = (a_group("probe", 1, dialect, unknown=1) for dialect in DIALECTS)
        made = [
            await cluster.kube.post(f"/apis/{g['apiVersion']}/namespaces/default/podgroups{dry}", g)
            for g in groups
        ]
        return not any("unknown" in group["spec"] for group in made)

    await eventually(validated, "the schemas to be in force")
    yield
    for crd in podgroup_crds():
        await define(crd)


async def test_every_dialect_is_scheduled_and_told_and_keeps_what_others_wrote(cluster, schemas):
    groups = {dialect: a_group(dialect, 2, dialect, annotations={"theirs": "kept"}) for dialect in DIALECTS}
    groups["volcano"]["spec"]["queue"] = "research"
    groups["volcano"]["metadata"]["labels"] = {"team": "ml"}
    made, *_ = await cluster.given(*groups.values())
    await until_group(cluster, "volcano", "volcano", lambda status: status.get("phase") == "Inqueue")

    await cluster.create(a_node(), *(pod for dialect in DIALECTS for pod in members(dialect, 2, dialect)))
    await until_group(
        cluster, "volcano", "volcano", lambda status: "room for 1" in str(status.get("conditions"))
    )
    await until_group(
        cluster, "kai", "kai", lambda status: "room for 1" in str(status.get("schedulingConditions"))
    )
    await until_group(
        cluster, "coscheduling", "coscheduling", lambda status: status.get("phase") == "Scheduling"
    )
    assert await bound_names(cluster) == []

    await cluster.create(a_node("wide", cards=5))
    await until_group(cluster, "kai", "kai", lambda status: "schedulingConditions" not in status)
    await until_group(
        cluster, "coscheduling", "coscheduling", lambda status: status.get("phase") == "Running"
    )
    await until_group(cluster, "volcano", "volcano", lambda status: status.get("running") == 2)
    for i in range(2):
        await cluster.set_status(f"volcano-{i}", phase="Succeeded")
    group = await until_group(cluster, "volcano", "volcano", lambda status: status["phase"] == "Completed")

    assert (group["spec"], group["metadata"]["labels"]) == (made["spec"], {"team": "ml"})
    assert group["metadata"]["annotations"]["theirs"] == "kept"
    selector = f"regarding.uid={made['metadata']['uid']}"

    async def events():
        return (await cluster.kube.get("/apis/events.k8s.io/v1/events", fieldSelector=selector))["items"]

    (event,) = await eventually(events, "the group's Event")
    assert event["note"].startswith("Queue 'research' is not enforced")
    await cluster.assert_sound()


async def test_volcanos_standard_queues_are_created_with_the_binders_own_rights(bare_cluster):
    cluster, api = await bare_cluster.run(), DIALECTS["volcano"].api
    crd = merged(minimal_crd(api, "Queue", "queues"), {"spec": {"scope": "Cluster"}})

    async def both():
        queues = (await cluster.kube.get(f"/apis/{api}/queues"))["items"]
        return len(queues) == 2 and {each["metadata"]["name"]: each["spec"] for each in queues}

    async with defined(cluster.kube, [crd]):
        assert await eventually(both, "the queues") == {
            "default": {"reclaimable": True, "weight": 1},
            "root": {"reclaimable": False, "weight": 1},
        }


async def test_a_jobs_minimum_counts_without_a_podgroup_and_the_binder_confirms_an_unseen_job(cluster):
    job = a_controller("Job", annotations={keys.KAI_MINIMUM: "2"})
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app"}]}}
    job["spec"] = {"suspend": True, "managedBy": "example.com/test", "template": template}
    made, _ = await cluster.create(job, a_node())
    try:
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": made["metadata"]["uid"]}
        owned = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
        await cluster.create(*(merged(a_pod(name, cards=1, labels=QUEUE), owned) for name in "ab"))
        await cluster.waiting("a", "Job default/job has room for 1 of the 2")
        await cluster.create(a_node("m"))
        await cluster.running("a")
        await cluster.running("b")

        async def objection(name):
            alone = Quorum(minimum=1, members=1, kind="job", name=name)
            return await outgrown(SimpleNamespace(kube=cluster.kube), "default", alone)

        assert (await objection("job"), await objection("gone")) == ("its group now needs 2 members", "")
    finally:
        path = "/apis/batch/v1/namespaces/default/jobs/job"
        await cluster.kube.request("DELETE", path, query={"propagationPolicy": "Background"})
