"""For every vendor: the screen never hides a node, and rival workers' commits never add up to a misfit."""

import random
from collections import Counter

import numpy as np
import pytest

from scheduler.commits import ledger_amounts
from scheduler.core.constraints.base import Situation
from scheduler.core.fit.screen import screen
from scheduler.core.placement.attempt import Attempt
from scheduler.core.view.node import Plane
from schemas.errors import InputError
from schemas.seat import Seat
from tests.support.builders import a_pod
from tests.support.vendors import (
    STOCK,
    VENDORS,
    a_mig_node,
    a_stock_node,
    vendor_container,
    vendor_node,
)
from tests.support.world import World

GATED = {"schedulingGates": [{"name": "g"}]}
SPECIAL_NODES = {"MIG": a_mig_node, "stock": a_stock_node}
# One chip stands for its family.
KINDS = [
    *{vendor.hami_section + type(vendor).__name__: vendor.name for vendor in VENDORS}.values(),
    *SPECIAL_NODES,
]
NOTES = {
    "hami.io/gpu-scheduler-policy": ["mutex", "binpack", "spread"],
    "metax-tech.com/sgpu-qos-policy": ["best-effort", "fixed-share"],
    "metax-tech.com/sgpu-app-class": ["online", "offline"],
}


def random_pod(rng, name, vendor):
    record = VENDORS[vendor]

    def container():
        mib = rng.choice([None, 4096, 8192, 16384, 32768]) if record.memory_resource else None
        cores = rng.choice([None, None, 1, 2, 16, 50]) if record.cores_resource else None
        count = rng.choice([None, 1, 1, 1, 1, 2, 3, 4])
        return vendor_container(vendor, mib and mib // record.mib_per_memory_unit, cores, count)

    notes = {key: rng.choice(words) for key, words in NOTES.items() if rng.random() < 0.3}
    containers = [container() for _ in range(rng.choice([1, 1, 1, 2]))]
    return a_pod(name, containers=containers, annotations=notes, spec=GATED)


def attempts(kind, rng):
    """Yield a world that fills and empties, and in it an attempt for each of a stream of valid pods."""
    vendor = "NVIDIA" if kind in SPECIAL_NODES else kind
    build = SPECIAL_NODES.get(kind) or (lambda name, cards: vendor_node(vendor, name, cards))
    world = World(build("a", 1), build("b", 4), stock_plugin_nodes=STOCK, card_policy="binpack")
    for step in range(80):
        name = f"p{step}"
        world.add(random_pod(rng, name, vendor))
        pod = next(pod for pod in world.view.pods.values() if pod.name == name)
        try:
            request = world.view.request(pod)
        except InputError:
            request = None
        if request and request.devices:
            yield world, Attempt(Situation(world.view, pod, request, world.now))
            world.change(name, {"spec": {"schedulingGates": None}})
        if not world.node_of(name):
            world.remove(name)
        if world.bound() and rng.random() < 0.3:
            world.remove(rng.choice(world.bound()))


@pytest.mark.parametrize("kind", KINDS)
def test_the_screen_passes_every_node_on_which_the_pod_fits(kind):
    outcomes = set()
    for world, attempt in attempts(kind, random.Random(kind)):
        passed = screen(world.view, attempt.request, Plane.BOTH, np.arange(len(world.view.rows)))
        for state in world.view.nodes.values():
            fits = isinstance(attempt.seat_on(state), Seat)
            assert passed[state.row] or not fits
            outcomes.add(fits)

    assert outcomes == {True, False}


def a_second_plan_passes(node, first, second, **policy):
    """Plan two pods on the same view, as two workers would. Say whether the ledger would take both."""
    world = World(node, *({**pod, "spec": pod["spec"] | GATED} for pod in (first, second)), **policy)
    view, counters, plans = world.view, Counter(), []
    for pod in sorted(view.pods.values(), key=lambda pod: pod.name):
        attempt = Attempt(Situation(view, pod, view.request(pod), world.now))
        plans.append(attempt.plan(attempt.best_seat()))
        counters.update(ledger_amounts(plans[-1].seats[pod.key]))
    return all(counters[ceiling.counter] <= ceiling.limit for ceiling in plans[1].ceilings)


def pod_of(name, vendor, *asks, **notes):
    notes = {f"metax-tech.com/sgpu-{key.replace('_', '-')}": value for key, value in notes.items()}
    return a_pod(name, containers=[vendor_container(vendor, *asks)], annotations=notes)


@pytest.mark.parametrize(
    ("vendor", "first", "second", "passes"),
    [
        ("XPU", {"asks": [24576]}, {"asks": [24576]}, True),
        ("XPU", {"asks": [24576]}, {"asks": [49152]}, False),
        ("AWSNeuron", {"asks": [None, 1, None]}, {"asks": [None, 1, None]}, False),
        ("Enflame", {"asks": [None, None, 3]}, {"asks": [None, None, 3]}, True),
        ("Enflame", {"asks": [None, None, 1]}, {"asks": [None, None, 6]}, False),
        ("Biren", {"asks": []}, {"asks": []}, False),
        ("Metax-SGPU", {"asks": [1, 10]}, {"asks": [1, 10]}, True),
        ("Metax-SGPU", {"asks": [1, 10]}, {"asks": [1, 10], "qos_policy": "fixed-share"}, False),
        ("Metax-SGPU", {"asks": [1], "app_class": "offline"}, {"asks": [1], "app_class": "online"}, True),
        (
            "Metax-SGPU",
            {"asks": [1], "app_class": "online"},
            {"asks": [1, 10], "app_class": "offline"},
            False,
        ),
    ],
)
def test_the_commit_refuses_a_share_that_clashes_with_a_rivals(vendor, first, second, passes):
    pods = (
        pod_of(name, vendor, *each["asks"], **{key: value for key, value in each.items() if key != "asks"})
        for name, each in (("a", first), ("b", second))
    )

    assert a_second_plan_passes(vendor_node(vendor, cards=1), *pods) == passes


@pytest.mark.parametrize(("mib", "passes"), [(4000, False), (9000, True), (20000, False)])
def test_the_commit_refuses_a_mig_instance_that_overlaps_a_rivals(mib, passes):
    assert a_second_plan_passes(a_mig_node(), a_pod("a", 4000), a_pod("b", mib)) == passes


def test_the_commit_guards_a_pool():
    pods = a_pod("a", cards=1), a_pod("b", cards=1)

    assert not a_second_plan_passes(a_stock_node(cards=1), *pods, stock_plugin_nodes=STOCK)
