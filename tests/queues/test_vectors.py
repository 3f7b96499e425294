"""Shares and reclaim, against the cases of KAI's and Volcano's own tests."""

import pytest

from scheduler.core.queues.accounts import accounts_of
from scheduler.core.queues.division import ALL_USE, Sibling, by_quota_and_weight
from scheduler.core.queues.reclaim import Loss, Standings, min_runtime
from scheduler.core.queues.shares import shares_of
from scheduler.core.queues.tree import Bound
from schemas import keys
from schemas.queues.queue import GPU, ONE
from tests.support.builders import a_node
from tests.support.queues import Teams, a_kai_queue, a_volcano_queue, in_queue
from tests.support.vectors import vectors

NOWHERE = {"nodeSelector": {"no": "such"}}
_NAMES = {"A100": "example.com/a100", "gpu": "example.com/gpu"}


def oldest_first(queues):
    world = Teams()
    for queue in queues:
        world.add(queue).wait(1)
    return world


def by_name(world):
    return {each.name: each for each in accounts_of(world.view).tree.queues.values()}


def shares_with(world, given, dialect, resource):
    """Give the cluster its total, and each leaf its demand as pods that fit nowhere."""
    parents = {each.get("parent") for each in given["queues"]}
    leaves = [each for each in given["queues"] if each["name"] not in parents and each["demand"]]
    if resource == "cpu":
        world.add(a_node(cards=0, allocatable={"cpu": f"{given['total']}m"}))
        asks = [(each["name"], {"cards": None, "cpu": f"{each['demand']}m"}) for each in leaves]
    else:
        world.add(a_node(cards=given["total"]))
        asks = [(each["name"], {}) for each in leaves for _ in range(each["demand"])]
    world.add(*(in_queue(name, f"p{i}", dialect, spec=NOWHERE, **ask) for i, (name, ask) in enumerate(asks)))
    shares, unit = shares_of(accounts_of(world.view)), 1 if resource == "cpu" else ONE
    return {
        each["name"]: shares.of(by_name(world)[each["name"]], resource) / unit for each in given["queues"]
    }


@pytest.mark.parametrize(("given", "expected"), vectors("queue", "kai_share"))
def test_kais_division(given, expected):
    queues, resource = given["queues"], "cpu" if given["total"] >= 1000 else GPU
    if any("usage" in each for each in queues):
        siblings = [Sibling(each["demand"] * ONE, past_use=int(each["usage"] * ALL_USE)) for each in queues]
        shares = by_quota_and_weight(given["total"] * ONE, siblings, ONE)
        assert shares == [expected[each["name"]] * ONE for each in queues]
        return

    def manifest(each):
        terms = {"quota": each["quota"], "limit": each.get("limit", -1), "overQuotaWeight": each["weight"]}
        fields = {"parent": each.get("parent"), "priority": each.get("priority")}
        return a_kai_queue(each["name"], resources={resource: terms}, **fields)

    assert shares_with(oldest_first(map(manifest, queues)), given, "kai", resource) == expected


@pytest.mark.parametrize(("given", "expected"), vectors("queue", "kai_reclaim"))
def test_kais_reclaim(given, expected):
    stated = {each["name"]: each for each in given["queues"]}
    queues = by_name(
        Teams(*(a_kai_queue(n, each["quota"], parent=each.get("parent")) for n, each in stated.items()))
    )

    def cards(field):
        return {queues[name]: {GPU: int(each[field] * ONE)} for name, each in stated.items()}

    standings, claimant = Standings(cards("held"), cards("share")), given["claimant"]
    leaf, asked = queues[claimant["queue"]], {GPU: claimant["amount"] * ONE}
    losses = [Loss(queues[each["queue"]], {GPU: int(each["amount"] * ONE)}) for each in given["victims"]]
    quotas = [] if claimant["preemptible"] else [cap for cap in leaf.fixed_caps if cap.bound is Bound.QUOTA]
    is_within_quota = all(
        (stated[cap.queue.name].get("fixed", 0) + claimant["amount"]) * ONE <= cap.queue.quota(GPU)
        for cap in quotas
    )
    may_try = standings.is_entitled(leaf, asked)
    assert may_try == expected["may_try"]
    is_accepted = may_try and is_within_quota and not standings.objection(leaf, asked, losses)
    assert is_accepted == expected["victims_accepted"]


@pytest.mark.parametrize(("given", "expected"), vectors("queue", "kai_min_runtime"))
def test_kais_minimum_runtime(given, expected):
    def manifest(each):
        runtime = f"{each['seconds']}s" if "seconds" in each else None
        return a_kai_queue(each["name"], parent=each.get("parent"), reclaimMinRuntime=runtime)

    queues = by_name(Teams(*map(manifest, given["queues"])))
    assert [
        min_runtime(queues[pair["claimant"]], queues[pair["victim"]]) for pair in given["pairs"]
    ] == expected


@pytest.mark.parametrize(("given", "expected"), vectors("queue", "volcano_share"))
def test_volcanos_shares_and_ceilings(given, expected):
    def world():
        return oldest_first(
            a_volcano_queue(
                each["name"],
                limit=each.get("capability"),
                guarantee=each.get("guarantee"),
                weight=each["weight"],
            )
            for each in given["queues"]
        )

    assert shares_with(world(), given, "volcano", "nvidia.com/gpu") == expected["share"]
    for name, ceiling in expected["ceiling"].items():
        pods = (in_queue(name, f"{name}-{i}", "volcano") for i in range(given["total"]))
        assert world().add(a_node(cards=given["total"]), *pods).running() == {name: ceiling}


def _quantities(amounts):
    return {_NAMES.get(name, name): f"{n}Gi" if name == "memory" else str(n) for name, n in amounts.items()}


@pytest.mark.parametrize(("given", "expected"), vectors("queue", "volcano_reclaim"))
def test_volcanos_reclaim(given, expected):
    def queue(each):
        lists = {field: _quantities(each[field]) for field in ("deserved", "capability") if field in each}
        manifest = a_volcano_queue(each["name"], priority=each.get("priority"), **lists)
        return manifest | {"status": {"state": each.get("state", "Open")}}

    def pod(each):
        notes = {keys.PREEMPTABLE: "false"} if each.get("protected") else {}
        spec = {"nodeName": each["node"]} if "node" in each else {}
        asks = {"cards": None, "limits": _quantities(each["asks"])}
        return in_queue(each["queue"], each["name"], "volcano", annotations=notes, spec=spec, **asks)

    nodes = (a_node(name, 0, allocatable=_quantities(each)) for name, each in given["nodes"].items())
    world = Teams(
        *nodes, *map(queue, given["queues"]), *map(pod, given["pods"]), volcano_queue_plugin=given["plugin"]
    )
    assert world.wait(2).evicted == expected["evicted"]
