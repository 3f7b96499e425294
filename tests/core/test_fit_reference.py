"""The cached numpy fit, against a plain reading of the rules, over random histories."""

import random

import numpy as np
import pytest

from scheduler.core.fit.screen import screen
from scheduler.core.view.node import Plane
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.world import World


def random_card(rng):
    return {
        "devmem": rng.choice([8000, 16000]),
        "count": rng.choice([2, 10]),
        "health": rng.random() > 0.1,
        "type": rng.choice(["NVIDIA T4", "NVIDIA A10"]),
    }


def random_asks(rng):
    memory = rng.choice([{"mib": 1000}, {"mib": 6000}, {"mib": 12000}, {"percent": 40}])
    return memory | {
        "cards": rng.choice([1, 1, 2]),
        "cores": rng.choice([0, 30, 60, 100]),
        "cpu": rng.randint(1, 3),
    }


def plainly_fits(world, name, cards, asks, model):
    pods = [
        pod
        for (kind, _), pod in world.objects.items()
        if kind == "pod" and pod["spec"].get("nodeName") == name
    ]
    cpu = sum(int(pod["spec"]["containers"][0]["resources"]["limits"]["cpu"]) for pod in pods)
    fitting = 0
    for index, card in enumerate(cards):
        shares = [share for pod in pods for share in assignment_of(pod) if share[0] == f"GPU-{name}-{index}"]
        mib, cores = sum(share[1] for share in shares), sum(share[2] for share in shares)
        needed = asks.get("mib") or card["devmem"] * asks["percent"] // 100
        fitting += (
            card["health"]
            and model in card["type"]
            and len(shares) < card["count"]
            and mib + needed <= card["devmem"]
            and cores + max(asks["cores"], 1) <= 100
            and not (asks["cores"] == 100 and shares)
        )
    return cpu + asks["cpu"] <= 8 and fitting >= asks["cards"]


@pytest.mark.parametrize("seed", range(15))
def test_the_screen_and_the_decision_agree_with_the_plain_rules(seed):
    rng = random.Random(seed)
    devices = {
        f"n{i}": [random_card(rng) for _ in range(rng.randint(1, 4))] for i in range(rng.randint(2, 12))
    }
    world = World(*(a_node(name, cards, allocatable={"cpu": "8"}) for name, cards in devices.items()))
    outcomes = set()

    for step in range(80):
        asks, model = random_asks(rng), rng.choice(["NVIDIA", "T4"])
        manifest = a_pod(f"p{step}", annotations={"nvidia.com/use-gputype": model}, **asks)
        expected = {name for name, cards in devices.items() if plainly_fits(world, name, cards, asks, model)}

        view = world.add(manifest | {"spec": manifest["spec"] | {"schedulingGates": [{"name": "g"}]}}).view
        request = view.request(next(pod for pod in view.pods.values() if pod.gated))
        passed = screen(view, request, Plane.BOTH, np.arange(len(view.rows)))
        assert {view.rows[row].name for row in np.flatnonzero(passed)} == expected

        node = world.change(f"p{step}", {"spec": {"schedulingGates": None}}).node_of(f"p{step}")
        assert node in expected if expected else node is None
        outcomes.add(bool(node))
        if not node:
            world.remove(f"p{step}")
        if world.bound() and rng.random() < 0.25:
            world.remove(rng.choice(world.bound()))

    assert outcomes == {True, False}
