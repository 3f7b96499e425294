"""Allot's reading of disruption budgets against the real Eviction API, on seeded random budgets and pods."""

import asyncio
import os
from collections import Counter
from random import Random

from runtime.kube import ApiError, pod_path
from scheduler.core.placement.seats import view_of
from scheduler.core.victims.pdb import Budgets
from scheduler.extender.filter import judging
from scheduler.extender.preempt import refine
from scheduler.extender.wire import MetaPod, MetaVictims
from schemas.budget import read_budget
from schemas.orders import Evict
from schemas.pod import read_pod
from schemas.policy import Policy
from schemas.text import write_time
from tests.support.builders import a_node, a_pod, merged
from tests.support.cluster import collection_of
from tests.support.gangs import a_gang
from tests.support.preemption import HIGH, a_high_pod
from tests.support.world import START, World

NAMESPACES = int(os.environ.get("BUDGET_NAMESPACES", "16"))
PODS_EACH = 5
SELECTORS = (
    None,
    {},
    *[{"matchLabels": {"app": app}} for app in "aab"],
    {"matchLabels": {"app": "a", "tier": "x"}},
    {"matchExpressions": [{"key": "app", "operator": "In", "values": ["a", "b"]}]},
    {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["b"]}]},
    {"matchExpressions": [{"key": "tier", "operator": "Exists"}]},
    {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]},
)
LABELS = ({}, {"app": "a"}, {"app": "a"}, {"app": "b"}, {"app": "a", "tier": "x"})
ANSWERS = ("allowed", "would violate", "more than one", "too big")
WHOLE_NODE = {"cpu": "1"}


class Scene:
    """One namespace. Each pod fills a node of its own."""

    def __init__(self, cluster, seed):
        self.cluster, self.random, self.namespace = cluster, Random(seed), f"budgets-{seed}"
        self.names = [f"p{seed}-{i}" for i in range(PODS_EACH)]
        self.pods, self.budgets = [], []
        self._is_overfull = seed % 8 == 0

    async def create(self):
        await self.cluster.namespace(self.namespace)
        self.budgets = [await self._budget(f"b{i}") for i in range(self.random.choice((1, 1, 1, 2, 3)))]
        self.pods = [await self._pod(name) for name in self.names]

    async def _budget(self, name):
        pick = self.random.choice
        spec = {
            "selector": pick(SELECTORS),
            "unhealthyPodEvictionPolicy": pick((None, "IfHealthyBudget", "AlwaysAllow")),
        }
        listed = [f"gone{i}" for i in range(2001)] if self._is_overfull else self.names[: pick((0, 0, 3))]
        status = {
            "observedGeneration": pick((0, 1, 1, 1)),
            "disruptionsAllowed": pick((0, 0, 1, 2)),
            "currentHealthy": pick((0, 1, 2)),
            "desiredHealthy": pick((0, 1, 2)),
            "disruptedPods": dict.fromkeys(listed, write_time(START)),
        }
        metadata = {"name": name, "namespace": self.namespace}
        budget = {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": metadata,
            "spec": spec,
        }
        await self.cluster.create(budget)
        return await self._with_status(f"{collection_of(budget)}/{name}", status)

    async def _pod(self, name):
        pick = self.random.choice
        spec = {"nodeName": name, "schedulerName": "nobody"}
        await self.cluster.create(
            a_pod(name, namespace=self.namespace, labels=pick(LABELS), spec=spec, **WHOLE_NODE)
        )
        status = {
            "phase": pick(("Pending", "Unknown", *["Running"] * 6)),
            "conditions": pick([[], *([{"type": "Ready", "status": s}] for s in ("True",) * 3 + ("False",))]),
        }
        if self.random.random() < 0.1:
            await self.cluster.delete(name, self.namespace, grace=600)
        return await self._with_status(pod_path(self.namespace, name), status)

    async def _with_status(self, path, status):
        await self.cluster.kube.patch(f"{path}/status", {"status": status})
        return await self.cluster.kube.get(path)

    async def evict(self, name, **options):
        eviction = {"metadata": {"name": name}, "deleteOptions": options}
        try:
            path = f"{pod_path(self.namespace, name)}/eviction"
            await self.cluster.kube.request("POST", path, eviction, tries=1)
        except ApiError as error:
            return error.message
        return "allowed"

    def world_of(self, pod):
        node = a_node(pod["spec"]["nodeName"], allocatable=WHOLE_NODE)
        if "deletionTimestamp" in pod["metadata"]:  # By the world's clock it would linger.
            pod = merged(pod, {"metadata": {"deletionTimestamp": write_time(START + 30)}})
        return World(
            node, *self.budgets, pod, stalled=[Evict], extender_scheduler_name=("default-scheduler",)
        )


def gives_way_to_a_pod(world):
    return bool(world.add(a_high_pod("h", **WHOLE_NODE)).held())


def gives_way_to_a_gang(world):
    return bool(world.add(*a_gang("g", 2, 1000, cpu="500m", spec={"priority": HIGH})).held())


def gives_way_to_the_extender(world):
    (victim,) = world.view.pods.values()
    world.add(a_high_pod("h", 1000, spec={"schedulerName": "default-scheduler"}, **WHOLE_NODE))
    preemptor = next(pod for pod in world.view.pods.values() if pod is not victim)
    with judging(world.view, preemptor, world.now) as judge:
        return bool(refine(judge, {victim.node: MetaVictims(pods=[MetaPod(uid=victim.uid)])}))


async def test_a_budget_protects_exactly_the_pods_that_the_eviction_api_refuses(bare_cluster):
    bare_cluster.stop_kubelets()
    scenes, answers, sets = [Scene(bare_cluster, seed) for seed in range(NAMESPACES)], Counter(), Counter()
    # The disruption controller would put each status right.
    async with bare_cluster.frozen(bare_cluster.servers.controllers):
        await asyncio.gather(*(scene.create() for scene in scenes))
        for scene in scenes:
            for name, pod in zip(scene.names, scene.pods, strict=True):
                answer = await scene.evict(name, dryRun=["All"])
                answers[answer] += 1
                for gives_way in (gives_way_to_a_pod, gives_way_to_a_gang, gives_way_to_the_extender):
                    assert gives_way(scene.world_of(pod)) == (answer == "allowed"), (gives_way, name, answer)

            # A dry run spends nothing, so a set is evicted in earnest.
            pods = [read_pod(pod, ()) for pod in scene.random.sample(scene.pods, 3)]
            view = view_of(Policy(), [*pods, *map(read_budget, scene.budgets)])
            all_went = {await scene.evict(pod.name) for pod in pods} == {"allowed"}
            assert (Budgets(view).objection(view.pods) is None) == all_went, scene.namespace
            sets[all_went] += 1

    print(answers, sets)
    assert [kind for kind in ANSWERS if not any(kind in answer for answer in answers)] == []
    assert sets[True] and sets[False]
