"""The chart's admission policy on the real API server, which service accounts call with their own tokens."""

from contextlib import AsyncExitStack

import pytest

from allot.sandbox.node_checks import admit
from runtime.kube import ApiError, Kube, pod_path
from schemas import keys
from tests.support.binder import annotated
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.chart import render, token_of
from tests.support.cluster import collection_of, eventually
from tests.support.vendors import VENDORS, a_mig_node, a_stock_node, vendor_node, vendor_pod
from tests.support.world import World

ALLOCATED = "hami.io/vgpu-devices-allocated"
RBAC = "rbac.authorization.k8s.io"
PODS = {"pods": ["get", "create", "patch", "update", "delete"]}
# What each account may do, in every namespace.
RIGHTS = {
    "tenant": PODS,
    "listed": PODS,
    "plugin": PODS | {"nodes": ["get", "patch"]},
    "plugin-by-update": PODS | {"nodes": ["update"]},
    "plugin-by-status": PODS | {"nodes/status": ["patch"]},
    "other-scheduler": PODS | {"pods/binding": ["create"]},
}
VALUES = {
    "admissionPolicy": {
        "users": ["system:serviceaccount:default:listed"],
        "groups": ["system:serviceaccounts:kube-public"],
        "annotations": ["example.com/cards"],
    },
    "settings": {"vendors": [{"name": "X", "count_resource": "x.io/x", "allocated_key": "x.io/given"}]},
}


def account(name, rights, namespace="default"):
    metadata, api = {"name": f"test-{name}"}, {"apiVersion": f"{RBAC}/v1"}
    rules = [{"apiGroups": [""], "resources": [each], "verbs": verbs} for each, verbs in rights.items()]
    granted = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", **metadata},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}},
        api | {"kind": "ClusterRole", "metadata": metadata, "rules": rules},
        api | {"kind": "ClusterRoleBinding", "metadata": metadata, **granted},
    ]


async def refusal(kube, method, path, body):
    """Return why the API server would refuse a write, or "" if it would not."""
    headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else None
    try:
        await kube.request(method, path, body, headers, {"dryRun": "All"})
    except ApiError as error:
        return error.message
    return ""


async def is_denied(call):
    message = await call
    assert not message or "only a scheduler or a device plugin may" in message
    return bool(message)


def creating(kube, pod):
    return refusal(kube, "POST", collection_of(pod), pod)


def annotating(kube, notes):
    return refusal(kube, "PATCH", pod_path("default", "a"), annotated(notes))


@pytest.fixture
async def accounts(bare_cluster):
    """Install the policy, and give a client for each account."""
    cluster, clients = bare_cluster, {}
    chart = await render("kube-system", **VALUES)
    homes = dict.fromkeys(RIGHTS, "default") | {"in-group": "kube-public"}
    await cluster.create(
        *(each for (kind, _), each in chart.items() if kind.startswith("ValidatingAdmissionPolicy")),
        *(each for name, home in homes.items() for each in account(name, RIGHTS.get(name, PODS), home)),
    )
    async with AsyncExitStack() as stack:
        for name, home in homes.items():
            user = {"token": await token_of(cluster.kube, home, name)}
            kube = Kube(str(cluster.servers.write_kubeconfig(f"test-{name}", user)))
            clients[name] = await stack.enter_async_context(kube)

        async def in_force():
            if any([await creating(kube, a_pod("probe")) for kube in clients.values()]):
                return False
            return await creating(clients["tenant"], a_running_pod("probe", 1000))

        await eventually(in_force, "the rights and the policy to be in force")
        yield clients


def written_at_binding():
    """Return the annotations that a binder writes, for any vendor."""
    worlds = [World(a_mig_node(), a_pod("a", 1000))]
    worlds.append(World(a_stock_node(), a_pod("a", cards=1), stock_plugin_nodes=("plugin=stock",)))
    for vendor in VENDORS:
        sized = {"memory": 8, "cores": 50} if vendor.name == "MLU" else {}
        worlds.append(World(vendor_node(vendor.name), vendor_pod("a", vendor.name, **sized)))
    worlds.append(World(vendor_node("AWSNeuron"), vendor_pod("a", "AWSNeuron", cores=1, count=None)))
    assert all(world.node_of("a") for world in worlds)
    return {key for world in worlds for key in world.pod("a")["metadata"]["annotations"]}


async def test_a_tenant_may_write_any_annotation_but_those_of_an_assignment(bare_cluster, accounts):
    await bare_cluster.create(a_running_pod("a", 16384))
    tenant = accounts["tenant"]
    written = (
        written_at_binding() | keys.WRITTEN_BY_ALLOT | {keys.BIND_PHASE, keys.BIND_TIME, keys.ASSIGNED_TIME}
    )
    guarded = written | {"example.com/cards", "x.io/given"}
    read = VENDORS.annotation_keys | {"example.com/note"}

    denied = {key for key in read | guarded if await is_denied(annotating(tenant, {key: "1"}))}

    assert denied == guarded
    assert await is_denied(annotating(tenant, {ALLOCATED: None}))
    assert await is_denied(annotating(tenant, None))
    assert await is_denied(creating(tenant, a_pod("b", annotations={ALLOCATED: "GPU-n-0,NVIDIA,1,0:;"})))
    assert not await refusal(tenant, "PUT", pod_path("default", "a"), await bare_cluster.pod("a"))
    assert not await creating(tenant, a_pod("b", annotations={f"note-{i}": "" for i in range(5000)}))


async def test_plugins_other_schedulers_and_listed_accounts_may_write_an_assignment(bare_cluster, accounts):
    await bare_cluster.create(a_running_pod("a", 16384))

    changes = {name: annotating(kube, {ALLOCATED: ";"}) for name, kube in accounts.items()}
    assert [name for name, call in changes.items() if await is_denied(call)] == ["tenant"]
    creations = {name: creating(kube, a_running_pod("b", 1000)) for name, kube in accounts.items()}
    assert [name for name, call in creations.items() if await is_denied(call)] == [
        "tenant",
        "other-scheduler",
    ]


async def test_a_tenants_pod_is_bound_and_served_under_the_policy(cluster, accounts):
    cluster.stop_kubelets()
    (node,) = await cluster.create(a_node())
    await accounts["tenant"].post(collection_of(pod := a_pod("a", 1000)), pod)
    bound = await cluster.bound("a")

    await admit(accounts["plugin"], VENDORS, node, bound, [])

    assert (await cluster.pod("a"))["metadata"]["annotations"][keys.BIND_PHASE] == "success"
    with pytest.raises(ApiError, match="pods/status"):
        await accounts["tenant"].patch(f"{pod_path('default', 'a')}/status", {"status": {"conditions": None}})
