"""The tools on a real cluster with claims."""

import json
import time

from allot.commands.record import save_history
from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.sandbox.dra.attach import ATTACH_SECONDS
from allot.sandbox.dra.drivers import FABRIC, NVIDIA, device_classes, dra_node
from allot.sandbox.dra.manifests import claim_manifest, request, with_claims
from tests.live.test_asking_why import member_of
from tests.support.builders import a_pod
from tests.support.chart import token_of
from tests.support.cluster import eventually, run_allot
from tests.support.history import all_relayed


def a_user(name, claim):
    return with_claims(a_pod(name, namespace="claimers"), claim)


async def test_the_tools_show_claims_and_a_recording_replays_from_a_later_checkpoint(cluster, tmp_path):
    await cluster.namespace("claimers")
    slow = claim_manifest("slow", request(FABRIC), namespace="claimers")
    slow["metadata"]["annotations"][ATTACH_SECONDS] = "500"
    claims = [claim_manifest(name, request(NVIDIA), namespace="claimers") for name in ("shared", "next")]
    await cluster.given(
        *device_classes(), *dra_node("nvidia", "n", 1), *dra_node("fabric", "f", 1), slow, *claims
    )
    kubeconfig = await member_of(cluster, "claimers")
    await cluster.create(a_user("one", "shared"), a_user("two", "shared"))
    for name in ("one", "two"):
        await cluster.running(name, "claimers")

    await all_relayed(cluster)
    await cluster.redis.flushall()
    await cluster.until_view(lambda view: len(view.seats) == 2)
    await all_relayed(cluster)
    since = time.time()
    await cluster.create(a_user("waits", "next"), a_user("attaching", "slow"))
    await cluster.waiting("waits", "lacked free devices", "claimers")

    async def member(*arguments):
        return await run_allot(*arguments, "--context=team", KUBECONFIG=kubeconfig)

    async def is_told_of_the_driver():
        return (
            "once the driver reports Attached" in (await member("why", "attaching", "--source=kubernetes"))[1]
        )

    await eventually(is_told_of_the_driver, pause=0.5)
    device = f"claim shared, request gpu: all of {NVIDIA}/n/gpu-0"
    assert device in (await member("why", "two", "--source=kubernetes"))[1]
    assert device in (await cluster.allot("why", "claimers/two"))[1]
    assert (await cluster.allot("audit"))[0] == 0
    reader = {"token": await token_of(cluster.kube, "kube-system", "allot-watcher")}
    checked = await run_allot(
        "doctor", "--json", KUBECONFIG=str(cluster.servers.write_kubeconfig("reader", reader))
    )
    findings = json.loads(checked[1])["findings"]
    assert {each["topic"] for each in findings} == {"permissions"}
    assert any("patch resourceclaims/binding" in each["subjects"] for each in findings)
    code, _, errors = await cluster.allot("drain", "n", "0")
    assert (code, f"driver {NVIDIA}, pool n and device gpu-0" in errors) == (2, True)

    for name in ("one", "two"):
        await cluster.delete(name, "claimers")
    await cluster.running("waits", "claimers")
    await all_relayed(cluster)
    await save_history(cluster.settings, path := tmp_path / "claims.jsonl", since)
    verified = verify(Recording(path))
    assert (verified.differences, verified.breaches) == ([], [])
    assert verified.same >= 3
