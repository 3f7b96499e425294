"""`allot why` for a victim that is gone, for another scheduler's pod, and with one namespace's rights."""

import json

import yaml

from tests.live.test_preemption import WHOLE, ranked, start
from tests.support.builders import a_node, a_pod
from tests.support.chart import token_of
from tests.support.cluster import eventually, run_allot
from tests.support.preemption import with_priority_classes

RBAC = "rbac.authorization.k8s.io"


async def member_of(cluster, namespace):
    """Return a kubeconfig whose context "team", which is not the current one, reads one namespace."""
    meta = {"name": "member", "namespace": namespace}
    rule = {"apiGroups": [""], "resources": ["pods", "events"], "verbs": ["get", "list"]}
    claims = {"apiGroups": ["resource.k8s.io"], "resources": ["resourceclaims"], "verbs": ["get"]}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "member"},
        "subjects": [{"kind": "ServiceAccount", **meta}],
    }
    await cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta},
        {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": meta, "rules": [rule, claims]},
        {"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": meta, **binding},
    )
    path = cluster.servers.write_kubeconfig(
        "member", {"token": await token_of(cluster.kube, namespace, "member")}
    )
    config = yaml.safe_load(path.read_text())
    config["contexts"] = [
        {"name": "team", "context": config["contexts"][0]["context"] | {"namespace": namespace}}
    ]
    path.write_text(yaml.safe_dump(config | {"current-context": "another"}))
    return str(path)


async def test_why_answers_an_operator_and_a_team_member(bare_cluster):
    cluster = await with_priority_classes(bare_cluster)
    await cluster.namespace("team")
    await cluster.given(a_node())
    kubeconfig = await member_of(cluster, "team")
    await cluster.create(ranked("low", "victim", WHOLE, namespace="team"))
    await cluster.running("victim", "team")
    await start(cluster, ranked("high", "high", WHOLE))
    await cluster.given(
        a_pod("waits", 8000, namespace="team"), a_pod("theirs", 8000, spec={"schedulerName": "x"})
    )
    await cluster.waiting("waits", namespace="team")

    async def member(*arguments):
        return await run_allot(
            "why", *arguments, "--context=team", "--source=kubernetes", KUBECONFIG=kubeconfig
        )

    async def told_of_the_victim():
        code, output, _ = await cluster.allot("why", "pod/victim", "-n", "team", "-o", "json")
        return code == 0 and json.loads(output)

    told = await eventually(told_of_the_victim, "the victim's Event")
    assert (told["state"], told["message"][:20]) == ("evicted", "Allot evicted it at ")
    assert "Preempted by default/high" in told["preemption"]
    assert "Preempted by default/high" in (await member("victim"))[1]
    code, output, errors = await member("waits")
    assert (code, output.splitlines()[0]) == (0, "team/waits is pending")
    assert "needs 8000 MiB" in output
    assert "what the pod was last told" in errors
    assert (await member("default/high"))[0] == 2
    assert "no pod 'wiats' was found. Check its name" in (await member("wiats"))[2]
    assert "It waits for x. Allot would say: 0/1 nodes" in (await cluster.allot("why", "theirs"))[1]
    _, output, errors = await cluster.allot("top", "n", "--namespace", "team")
    assert "use -n" in errors
    assert "high" in output
