"""Allot and the real kube-scheduler must agree on which nodes can take a pod.

DIFFERENTIAL_CLUSTERS=100 runs ten thousand cases.
"""

import json
import os
from collections import Counter
from contextlib import asynccontextmanager, suppress

import pytest

from allot.bench.arena import fresh_arena
from allot.offline.cluster import Offline
from allot.reports.sources import list_facts
from runtime.kube import ApiError
from schemas.policy import Policy
from tests.support.cluster import collection_of
from tests.support.kube_scheduler import ask_kube_scheduler, in_fours
from tests.support.random_cluster import RandomCluster
from tests.support.verdicts import verdicts

CLUSTERS, PODS_EACH = int(os.environ.get("DIFFERENTIAL_CLUSTERS", "4")), 100
RULES = (
    "were unschedulable",
    "untolerated taint",
    "Pod's node affinity",
    "free ports",
    "Insufficient cpu",
    "Too many pods",
    "pod affinity rules",
    "pod anti-affinity rules",
    "existing pods anti-affinity",
    "missing required label",
    "maxSkew",
    "persistentvolumeclaim",
    "PersistentVolume's node affinity",
    "volume zone",
    "persistent volumes to bind",
    "free storage",
    "being made for",
    "ReadWriteOncePod",
    "no available disk",
    "max volume count",
)


def path_of(manifest):
    return f"{collection_of(manifest)}/{manifest['metadata']['name']}"


@asynccontextmanager
async def set_up(kube, cluster):
    uids, made = {}, []

    async def create(manifest):
        meta = manifest["metadata"]
        if manifest["kind"] == "Namespace":
            with suppress(ApiError):
                await kube.post(collection_of(manifest), manifest)
            await kube.patch(
                path_of(manifest), {"metadata": {"labels": {"team": meta["labels"].get("team")}}}
            )
            return
        for owner in meta.get("ownerReferences", ()):
            owner["uid"] = uids[owner["name"]]
        uids[meta["name"]] = (await kube.post(collection_of(manifest), manifest))["metadata"]["uid"]
        made.append(manifest)
        if manifest["kind"].startswith("Persistent"):
            # No controller runs to set the phase, or to lift the finalizer.
            await kube.patch(path_of(manifest), {"metadata": {"finalizers": None}})
            await kube.patch(f"{path_of(manifest)}/status", {"status": manifest.get("status", {})})

    namespaces = [each for each in cluster.objects if each["kind"] == "Namespace"]
    others = [each for each in cluster.objects if each["kind"] != "Namespace"]
    for stage in (namespaces, others + cluster.running + cluster.waiting, cluster.owned):
        await in_fours(stage, create)
    await in_fours(cluster.terminating, lambda pod: kube.request("DELETE", path_of(pod)))
    yield
    await in_fours(
        set(map(collection_of, made)), lambda p: kube.request("DELETE", p, {"gracePeriodSeconds": 0})
    )


async def ask_allot(kube):
    offline = Offline(Policy())
    offline.observe(await list_facts(kube, Policy()))
    return {pod.name: verdicts(offline.view, pod) for pod in offline.view.pods.values() if not pod.node}


@pytest.mark.timeout(200 + 30 * CLUSTERS)
async def test_allot_and_kube_scheduler_agree_on_the_nodes_that_can_take_a_pod():
    tally, disagreements = Counter(), []
    async with fresh_arena() as arena:
        for seed in reversed(range(CLUSTERS)):
            async with set_up(arena.kube, RandomCluster(seed, PODS_EACH)):
                ours, theirs = await ask_allot(arena.kube), await ask_kube_scheduler(arena)
            for pod, (passed, message) in theirs.items():
                for node, cause in ours[pod].items():
                    tally["refused" if cause else "passed"] += 1
                    tally.update(rule for rule in RULES if cause and rule in cause.text)
                    if (cause is None) != (node in passed):
                        disagreements.append(
                            f"seed {seed}, {pod} on {node}: {cause and cause.text} / {message}"
                        )
                tally.update({"pods": 1, "pods that fit": bool(passed)})
            print(
                f"{tally['pods']} pods, {len(disagreements)} disagreements", *disagreements[-1:], flush=True
            )
    print(json.dumps(tally, indent=1), *disagreements, sep="\n")

    assert disagreements == []
    assert tally["pods"] == CLUSTERS * PODS_EACH
    assert tally["pods that fit"] > tally["pods"] / 3
    assert [rule for rule in RULES if not tally[rule]] == []
