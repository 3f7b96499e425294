"""Allot and the real kube-scheduler must agree on which nodes can take a pod with claims.

DRA_DIFFERENTIAL_BATCHES=17 runs five thousand cases.
"""

import json
import os
from collections import Counter
from typing import NamedTuple

import pytest

from allot.bench.arena import fresh_arena
from allot.sandbox.dra.manifests import result
from allot.sandbox.dra.usage import Inventory, device_id, results_of
from allot.sandbox.manifests import collection_of
from allot.sandbox.servers import DRA_GATES
from scheduler.core.constraints.base import Situation
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.seats import view_of
from schemas.kinds import KINDS
from schemas.policy import Policy
from schemas.seat import Seat
from tests.support.kube_scheduler import ask_kube_scheduler, in_fours
from tests.support.random_claims import RandomPod
from tests.support.random_devices import RandomDevices, without_workarounds
from tests.support.verdicts import verdicts

BATCHES, WORLDS_EACH, PODS_EACH = int(os.environ.get("DRA_DIFFERENTIAL_BATCHES", "1")), 10, 30
FEATURES = (
    *(f"class {kind}" for kind in ("whole", "shared", "part", "any", "nic")),
    "selector",
    "capacity",
    "toleration",
    "All",
    "firstAvailable",
    "matchAttribute",
    "distinctAttribute",
    "two shared cards",
    "admin access",
    "several claims",
    "shared claim",
    "extended resource",
)
# With `All`, a constraint that fails on one node is an error, and kube-scheduler then judges no other.
ABORTED = "because a claim constraint would not be satisfied"


class Scene(NamedTuple):
    world: RandomDevices
    pods: list[RandomPod]
    stored: list[dict]  # Their objects, as the API server has them.


async def set_up(kube, seed):
    world = RandomDevices(seed)
    scene = Scene(world, [RandomPod(world, number) for number in range(PODS_EACH)], [])

    async def create(manifest):
        made = await kube.post(collection_of(manifest), manifest)
        if manifest["kind"] == "ResourceClaim" and "status" in manifest:
            path = f"{collection_of(manifest)}/{manifest['metadata']['name']}/status"
            made = await kube.request("PUT", path, made | {"status": manifest["status"]})
        scene.stored.append(made)

    await in_fours(
        [*world.objects, *(each for pod in scene.pods for each in (*pod.claims, pod.manifest))], create
    )
    return scene


async def scenes_and_their_verdicts(batch):
    async with fresh_arena() as arena:
        admin = {"resource.kubernetes.io/admin-access": "true"}
        await arena.kube.patch("/api/v1/namespaces/default", {"metadata": {"labels": admin}})
        scenes = [await set_up(arena.kube, batch * WORLDS_EACH + i) for i in range(WORLDS_EACH)]
        return scenes, await ask_kube_scheduler(arena, DRA_GATES)


def view_of_objects(objects):
    kinds = {kind.path.rpartition("/")[2]: kind for kind in KINDS}
    read = (
        kinds[collection_of(raw).rpartition("/")[2]].reduce(without_workarounds(raw), ()) for raw in objects
    )
    return view_of(Policy(), read)


def raw_result(taken):
    consumed = {name: f"{amount}m" for name, amount in taken.consumed or ()}
    share = {"shareID": "new", "consumedCapacity": consumed} if taken.consumed is not None else {}
    return result(taken.driver, taken.pool, taken.device, taken.request, adminAccess=taken.admin, **share)


def faults_of(seat, world, pod):
    """Say what is wrong with the devices that Allot would give."""
    inventory = Inventory(world.slices)
    given = {use.claim: list(map(raw_result, use.allocation.results)) for use in seat.claims if use.is_new}
    new = [
        {"metadata": {"name": name}, "status": {"allocation": {"devices": {"results": given[name]}}}}
        for name in given
    ]
    yield from inventory.faults([*world.claims, *new])
    for claim in pod.claims:
        for rule in claim["spec"]["devices"]["constraints"]:
            if "matchAttribute" in rule:
                results = given[f"default/{claim['metadata']['name']}"]
                values = {attribute_of(inventory, each, rule) for each in results if is_covered(each, rule)}
                if len(values) > 1 or "null" in values:
                    yield f"{rule['matchAttribute']} is {sorted(values)}"


def is_covered(taken, rule):
    names = {taken["request"], taken["request"].partition("/")[0]}
    return not rule["requests"] or not names.isdisjoint(rule["requests"])


def attribute_of(inventory, taken, rule):
    attributes, name = inventory.devices[device_id(taken)]["attributes"], rule["matchAttribute"]
    return json.dumps(attributes.get(name) or attributes.get(name.removeprefix(f"{taken['driver']}/")))


def excuse_for_accepting(cause, pod):
    """Name a way in which kube-scheduler may have accepted a node that Allot rightly refuses."""
    takes_all_shared = "All" in pod.features and pod.features & {"class shared", "class any"}
    return "HIDDEN TAINT" if takes_all_shared and "untolerated taint" in cause.text else None


def excuse_for_refusing(seat, world, pod):
    """Name a way in which kube-scheduler may have refused a node that Allot rightly accepts."""
    node = next(each for each in world.nodes if each["metadata"]["name"] == seat.node)
    if pod.claims and "extended resource" in pod.features and world.resource in node["status"]["allocatable"]:
        return "SERVED TWICE"
    specs = (each["spec"] for each in world.slices)
    has_counters = any(spec.get("nodeName") == seat.node and "sharedCounters" in spec for spec in specs)
    if has_counters and any(claim["spec"]["devices"]["constraints"] for claim in pod.claims):
        return "LEAKED COUNTERS"
    new = [raw_result(each) for use in seat.claims if use.is_new for each in use.allocation.results]
    users = Counter(map(device_id, [*new, *(each for claim in world.claims for each in results_of(claim))]))
    devices = Inventory(world.slices).devices
    for name in (device_id(each) for each in new if each["adminAccess"]):
        is_metered = devices[name].keys() & {"allowMultipleAllocations", "consumesCounters"}
        if (is_metered and users[name] > 1) or list(map(device_id, new)).count(name) > 1:
            return "ADMIN NEEDS ROOM"
    return None


def ask_allot(view, fact):
    """Return each node's seat or refusal. An extended resource can be served in two ways."""
    outcomes, as_written = {}, view.request(fact)
    for request in filter(None, (as_written, as_written.otherwise)):
        attempt = Attempt(Situation(view, fact, request, 0))
        for node, cause in verdicts(view, fact, request=request).items():
            if not isinstance(outcomes.get(node), Seat):
                outcomes[node] = cause or attempt.seat_on(view.nodes[node])
    return outcomes


def disagreements_in(scene, theirs, tally):
    view = view_of_objects(scene.stored)
    facts = {fact.name: fact for fact in view.pods.values()}
    for pod in scene.pods:
        passed, message = theirs[pod.name]
        tally.update({"pods": 1, "pods that fit": bool(passed), "pods aborted": ABORTED in message})
        tally.update(pod.features if passed else ())
        for node, outcome in ask_allot(view, facts[pod.name]).items():
            fits, case = isinstance(outcome, Seat), f"{pod.name} on {node}"
            if fits:
                yield from (f"{case}: {fault}" for fault in faults_of(outcome, scene.world, pod))
            if ABORTED in message:
                continue
            if fits == (node in passed):
                tally["passed" if fits else "refused"] += 1
                continue
            excuse = (
                excuse_for_refusing(outcome, scene.world, pod) if fits else excuse_for_accepting(outcome, pod)
            )
            if excuse:
                tally.update([excuse, "excused"])
            elif fits:
                yield f"{case}: only kube-scheduler says {message}"
            else:
                yield f"{case}: only Allot says {outcome.text}"


@pytest.mark.timeout(240 * BATCHES)
async def test_allot_and_kube_scheduler_agree_on_the_nodes_that_can_serve_a_pods_claims():
    tally, disagreements = Counter(), []
    for batch in range(BATCHES):
        scenes, theirs = await scenes_and_their_verdicts(batch)
        disagreements += (each for scene in scenes for each in disagreements_in(scene, theirs, tally))
        print(f"{tally['pods']} pods, {len(disagreements)} disagreements", *disagreements[-1:], flush=True)
    print(json.dumps(tally, indent=1), *disagreements, sep="\n")

    assert disagreements == []
    assert tally["pods"] == BATCHES * WORLDS_EACH * PODS_EACH
    assert tally["pods that fit"] > tally["pods"] / 3
    assert [feature for feature in FEATURES if not tally[feature]] == []
    assert tally["pods aborted"] < tally["pods"] / 30 and tally["excused"] < tally["passed"] / 25
