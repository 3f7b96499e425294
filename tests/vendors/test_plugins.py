"""What Allot hands over, given to stand-ins that follow the plugins' own source."""

import pytest

from allot.sandbox.node_checks import RejectionError, admit
from runtime.kube import node_path, pod_path
from schemas.events import Gone
from schemas.fact import annotations_of
from schemas.lock import is_served, lock_values
from schemas.orders import Bind
from tests.support.builders import a_container, a_pod
from tests.support.reviews import admitted, limits_of, unscheduled
from tests.support.vendors import vendor_node
from tests.support.world import World, merged

BIREN, SLICES = "birentech.com/gpu", "enflame.com/drs-gcu"
MLUS, MLU_CORES, MLU_MEMORY = (f"cambricon.com/{w}" for w in ("vmlu", "mlu.smlu.vcore", "mlu.smlu.vmemory"))
VGPUS, VGPU_MEMORY = "volcano.sh/vgpu-number", "volcano.sh/vgpu-memory"
SMLU = {MLUS: 1, MLU_CORES: 30, MLU_MEMORY: 20}


class Api:
    """What a plugin asks of Kubernetes, answered from a world. The node's locks are kept here."""

    def __init__(self, world):
        self.world, self.locks = world, {}

    def _pods(self):
        pods = (pod for (kind, _), pod in self.world.objects.items() if kind == "pod")
        return {pod_path("default", pod["metadata"]["name"]): pod for pod in pods}

    async def find(self, path):
        return self._pods().get(path)

    async def get(self, path, **query):
        if path == node_path("n"):
            return merged(self.world.objects["node", "n"], {"metadata": {"annotations": self.locks}})
        wanted = {term for term in query.get("fieldSelector", "").split(",") if term}
        return {"items": [pod for pod in self._pods().values() if wanted <= fields_of(pod)]}

    async def patch(self, path, body):
        if path == node_path("n"):
            self.locks = merged(self.locks, body["metadata"]["annotations"])
        else:
            self.world.change(self._pods()[path]["metadata"]["name"], body)


def fields_of(pod):
    return {f"spec.nodeName={pod['spec'].get('nodeName')}", f"status.phase={pod['status'].get('phase')}"}


async def run(world, pod):
    """Have the pod placed on node n, and served there. Return the locks that are left."""
    name, api = pod["metadata"]["name"], Api(world)
    assert world.add(pod).node_of(name), world.message(name)
    order = next(order for order in world.orders if isinstance(order, Bind) and order.ticket.name == name)
    api.locks = {key: lock_values(order.ticket, world.now)[key] for key in order.locks}
    world.change(name, {"status": {"phase": "Pending"}})
    await admit(api, world.view.vendors, world.objects["node", "n"], world.pod(name), [])
    world.change(name, {"status": {"phase": "Running"}})
    return list(api.locks)


def asking(name, *limits, init=()):
    return a_pod(
        name,
        containers=[a_container(limits=each) for each in limits],
        init=[a_container(limits=each) for each in init],
    )


def cards_of(world, name):
    (seat,) = (seat for key, seat in world.view.seats.items() if world.view.pods[key].name == name)
    return [(grant.container, int(grant.card[-1])) for grant in seat.grants]


async def test_cambricons_plugin_serves_one_pod_after_another():
    world = World(vendor_node("MLU", cards=1))

    for name in "ab":
        assert await run(world, asking(name, {}, SMLU)) == []
        assert annotations_of(world.pod(name))["CAMBRICON_DSMLU_ASSIGHED"] == "true"


async def test_admission_adds_the_cores_for_which_cambricons_plugin_is_called():
    pod = admitted(unscheduled(asking("a", {MLUS: 1, MLU_MEMORY: 20})))

    assert limits_of(pod)[MLU_CORES] == "100"
    assert await run(World(vendor_node("MLU")), pod) == []


async def test_a_biren_pod_is_counted_after_its_plugin_has_used_up_the_assignment():
    world = World(vendor_node("Biren", cards=4))

    assert await run(world, asking("a", {BIREN: 1}, {}, {BIREN: 2})) == []

    assert annotations_of(world.pod("a"))["hami.io/Biren-devices-allocated"] == ";"
    await run(world, asking("b", {BIREN: 1}))
    assert sorted(card for name in "ab" for _, card in cards_of(world, name)) == [0, 1, 2, 3]
    assert not world.add(asking("c", {BIREN: 1})).node_of("c")


@pytest.mark.parametrize("whole", ["allocated", "to-allocate"])
def test_a_biren_pod_that_is_half_served_is_counted_whole(whole):
    first, second = (f"Biren-n-{card},Biren,0,0:;" for card in (0, 1))
    notes = {f"hami.io/Biren-devices-{word}": f";{second}" for word in ("allocated", "to-allocate")}
    notes[f"hami.io/Biren-devices-{whole}"] = first + second
    pod = asking("a", {BIREN: 1}, init=[{BIREN: 1}])

    world = World(
        vendor_node("Biren"), merged(pod, {"metadata": {"annotations": notes}, "spec": {"nodeName": "n"}})
    )

    assert cards_of(world, "a") == [(0, 0), (1, 1)]


async def test_an_enflame_pods_instances_are_booked_on_the_one_card_that_gets_them():
    world = World(vendor_node("Enflame", cards=2), card_policy="spread")

    for name in "ab":
        await run(world, asking(name, {SLICES: 3}, {SLICES: 1}))
        index = int(annotations_of(world.pod(name))["enflame.com/gcu-assigned-index"])
        assert cards_of(world, name) == [(0, index), (1, index)]
    assert not world.add(asking("c", {SLICES: 1}, {SLICES: 1}, {SLICES: 1})).node_of("c")


async def test_enflame_pods_take_turns_since_the_plugin_cannot_tell_them_apart():
    world = World(vendor_node("Enflame"))

    assert await run(world, asking("a", {SLICES: 1})) == ["hami.io/mutex.lock"]

    # So a binder frees the lock, without waiting for the pod to start.
    notes = annotations_of(world.pod("a"))
    assert is_served(notes)
    assert not is_served(notes | {"enflame.com/gcu-assigned": "false"})
    assert not is_served(notes | {"hami.io/vgpu-devices-to-allocate": "GPU-n-0,NVIDIA,1,0:;"})


async def test_six_single_slices_fill_an_enflame_card():
    world = World(vendor_node("Enflame", cards=1))

    for name in "abcdef":
        await run(world, asking(name, {SLICES: 1}))

    assert not world.add(asking("g", {SLICES: 1})).node_of("g")


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
async def test_a_finished_enflame_pod_keeps_its_slices_and_nothing_else_until_it_is_deleted(phase):
    world = World(vendor_node("Enflame", cards=1))
    await run(world, asking("done", {SLICES: 6, "cpu": 64}))

    uid = world.pod("done")["metadata"]["uid"]
    world.change("done", {"status": {"phase": phase}})
    world.add(a_pod("plain", cpu=64), merged(asking("next", {SLICES: 6}), {"spec": {"priority": 9}}))

    assert (world.bound(), world.view.holds) == (["plain"], {})
    world.offline.observe([Gone(key=f"pod/{uid}", version="1000")])
    assert world.settle().node_of("next")


def test_an_enflame_pod_that_failed_before_it_was_served_keeps_nothing():
    world = World(vendor_node("Enflame", cards=1)).add_in_turn(*(asking(name, {SLICES: 6}) for name in "ab"))

    assert world.change("a", {"status": {"phase": "Failed"}}).node_of("b")


async def test_volcanos_plugin_serves_the_container_that_asks():
    world = World(vendor_node("Volcano", cards=2))

    for name in "ab":
        assert await run(world, asking(name, {}, {VGPUS: 2, VGPU_MEMORY: 1000}, init=[{}])) == []
        assert is_served(annotations_of(world.pod(name)))
        assert sorted(cards_of(world, name)) == [(2, 0), (2, 1)]


SERVABLE = {"MLU": SMLU, "Enflame": {SLICES: 1}, "Volcano": {VGPUS: 1}}
UNSERVABLE = [
    ("Volcano", asking("a", {VGPU_MEMORY: 1000}), f"Add {VGPUS}"),
    ("Volcano", asking("a", {VGPUS: 1}, {VGPUS: 1}), "one container"),
    ("Volcano", asking("a", {}, init=[{VGPUS: 1}]), "init container"),
    ("MLU", asking("a", {MLUS: 1}), f"Set {MLU_CORES}"),
    ("MLU", asking("a", {MLUS: 1, MLU_CORES: 30}), f"Set {MLU_MEMORY}"),
    ("MLU", asking("a", SMLU | {MLU_CORES: 0}), f"Set {MLU_CORES}"),
    ("MLU", asking("a", SMLU | {MLUS: 2}), "vmlu is 2"),
    ("MLU", asking("a", SMLU, SMLU), "one container"),
    ("MLU", asking("a", {}, init=[SMLU]), "init container"),
    ("Enflame", asking("a", {"enflame.com/gcu-memory": 6}), f"Add {SLICES}"),
    ("Enflame", asking("a", {"enflame.com/gcu-core": 50}), f"Add {SLICES}"),
    ("Enflame", asking("a", {}, init=[{SLICES: 1}]), "init container"),
]


@pytest.mark.parametrize(("vendor", "pod", "cure"), UNSERVABLE)
async def test_a_pod_that_its_plugin_would_not_serve_is_refused(vendor, pod, cure):
    world = World(vendor_node(vendor), pod)
    assert world.condition("a")["reason"] == "Refused" and cure in world.message("a")

    # With the hand-over of a pod that is served, it does fail.
    good = World(vendor_node(vendor), asking("a", SERVABLE[vendor])).pod("a")
    bound = {"metadata": {"annotations": annotations_of(good)}, "spec": {"nodeName": "n"}}
    world.change("a", bound | {"status": {"phase": "Pending"}})
    with pytest.raises(RejectionError):
        await admit(Api(world), world.view.vendors, world.objects["node", "n"], world.pod("a"), [])
