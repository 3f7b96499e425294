from collections import Counter

import pytest

from tests.support.builders import a_node, a_pod
from tests.support.rules import HOST, REQUIRED, ZONE, a_namespace, a_term, apart, near, spread, zoned
from tests.support.world import World

WEB = {"app": "web"}


def placed(name, node, labels=WEB, spec=None, **fields):
    spec = {"nodeName": node, "schedulerName": "default-scheduler", **(spec or {})}
    return a_pod(name, labels=labels, spec=spec, **fields)


def replicas(count, spec, mib=None):
    return [a_pod(f"web-{i}", mib, labels=WEB, spec=spec) for i in range(count)]


def by_zone(world):
    return Counter(world.node_of(name)[0] for name in world.bound())


@pytest.mark.parametrize("mib", [None, 1000])
def test_anti_affine_replicas_take_a_zone_each_and_the_next_follows_a_deletion(mib):
    world = World(*zoned("a1", "a2", "b1"), *replicas(3, apart(a_term(app="web")), mib))

    assert by_zone(world) == {"a": 1, "b": 1}
    assert world.message("web-2") == (
        f"0/3 nodes are available: 3 node(s) didn't match pod anti-affinity rules (app=web by {ZONE})."
    )
    assert world.terminate("web-0").bound() == ["web-0", "web-1"]
    assert world.remove("web-0").bound() == ["web-1", "web-2"]


def test_a_node_without_the_topology_key_passes_anti_affinity_and_fails_affinity():
    world = World(a_node(), placed("old", "n"))

    world.add(a_pod("shy", spec=apart(a_term(app="web"))), a_pod("fond", spec=near(a_term(app="web"))))

    assert world.bound() == ["old", "shy"]


def test_a_bound_pods_anti_affinity_keeps_plain_pods_away_until_it_is_gone():
    world = World(*zoned("a1", "a2"), placed("loner", "a1", {}, apart(a_term(app="web"))))

    world.add(a_pod("web", labels=WEB), a_pod("other"), a_pod("abroad", labels=WEB, namespace="other"))

    assert world.bound() == ["abroad", "loner", "other"]
    assert "2 node(s) didn't satisfy existing pods anti-affinity rules (app=web" in world.message("web")
    assert world.remove("loner").node_of("web")


@pytest.mark.parametrize(
    "selector",
    [
        {"matchLabels": WEB},
        {"matchExpressions": [{"key": "app", "operator": "In", "values": ["db", "web"]}]},
        {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        {"matchExpressions": [{"key": "off", "operator": "DoesNotExist"}]},
    ],
)
def test_affinity_is_woken_by_a_relabelling_whatever_its_selector(selector):
    world = World(*zoned("a1", "b1"), placed("old", "b1", {"off": "yes"}))
    world.add(
        a_pod("fond", labels={"off": "yes"}, spec=near({"topologyKey": ZONE, "labelSelector": selector}))
    )
    assert "2 node(s) didn't match pod affinity rules" in world.message("fond")

    world.change("old", {"metadata": {"labels": {"app": "web", "off": None}}})

    assert world.node_of("fond") == "b1"


def test_a_waiting_pod_sleeps_through_pods_that_it_does_not_select():
    world = World(*zoned("a1"), a_pod("fond", spec=near(a_term(app="web"))))
    rounds = world.rounds

    world.add(placed("db", "a1", {"app": "db"})).remove("db")

    assert world.rounds == rounds
    assert world.add(a_pod("web", labels=WEB)).node_of("fond") == "a1"


def test_the_first_of_a_self_affine_group_goes_anywhere_and_the_rest_follow():
    world = World(*zoned("a1", "b1", "b2", "c1"), node_policy="spread")

    world.add(*replicas(4, near(a_term(app="web")), 1000))

    assert list(by_zone(world).values()) == [4]


def test_one_pod_must_match_all_the_affinity_terms():
    world = World(*zoned("a1", "b1"), placed("web", "a1"), placed("front", "a1", {"tier": "front"}))

    world.add(a_pod("fond", spec=near(a_term(app="web"), a_term(tier="front"))))

    assert not world.node_of("fond")
    assert world.add(placed("both", "b1", WEB | {"tier": "front"})).node_of("fond") == "b1"


def test_a_namespace_selector_follows_the_labels_of_namespaces():
    term = a_term(fields={"namespaceSelector": {"matchLabels": {"team": "ml"}}}, app="web")
    world = World(*zoned("a1", "b1"), a_namespace("lab"), placed("web", "b1", namespace="lab"))
    assert not world.add(placed("local", "a1"), a_pod("fond", spec=near(term))).node_of("fond")

    world.change("lab", {"metadata": {"labels": {"team": "ml"}}}, "namespace")

    assert world.node_of("fond") == "b1"


def test_a_namespace_selector_can_leave_out_the_pods_own_namespace():
    others = {
        "matchExpressions": [
            {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]}
        ]
    }
    world = World(*zoned("a1", "b1"), placed("theirs", "a1", namespace="lab"), placed("ours", "b1"))

    world.add(a_pod("shy", spec=apart(a_term(fields={"namespaceSelector": others}, app="web"))))

    assert world.node_of("shy") == "b1"


def test_relabelling_a_node_moves_its_pods_to_another_domain():
    world = World(*zoned("a1", "a2"), placed("old", "a1"), a_pod("shy", spec=apart(a_term(app="web"))))

    world.change("a1", {"metadata": {"labels": {ZONE: "b"}}}, "node")

    assert world.node_of("shy") == "a2"


def test_replicas_whose_own_terms_tell_them_apart_do_not_share_a_fate():
    index = "apps.kubernetes.io/pod-index"
    spec = near(a_term(**{index: "1"}))

    world = World(*zoned("a1"), *(a_pod(f"p{i}", labels={index: str(i)}, spec=spec) for i in range(3)))

    assert world.bound() == ["p0", "p1", "p2"]


@pytest.mark.parametrize(("skew", "expected"), [(1, {"a": 2, "b": 1}), (3, {"a": 4, "b": 1})])
def test_a_full_zone_still_counts_as_a_domain(skew, expected):
    world = World(*zoned("a1"), *zoned("b1", allocatable={"pods": "1"}))

    world.add(*replicas(6, spread(fields={"maxSkew": skew}, app="web"), 1000))

    assert by_zone(world) == expected
    assert f"spread constraints (app=web by {ZONE}, maxSkew {skew})" in world.message("web-5")
    assert len(world.remove("b1", "node").bound()) == 6


def test_spread_names_a_missing_label():
    world = World(a_node(), *replicas(1, spread(app="web")))

    assert f"(missing required label {ZONE})" in world.message("web-0")


def test_with_fewer_domains_than_min_domains_the_minimum_is_zero():
    world = World(*zoned("a1", "b1"), *replicas(6, spread(fields={"minDomains": 3}, app="web")))

    assert by_zone(world) == {"a": 1, "b": 1}
    assert by_zone(world.add(*zoned("c1"))) == {"a": 2, "b": 2, "c": 2}


@pytest.mark.parametrize(
    ("policy", "kept_off_by", "bound"),
    [
        ({}, "selector", 3),
        ({"nodeAffinityPolicy": "Ignore"}, "selector", 1),
        ({}, "taint", 1),
        ({"nodeTaintsPolicy": "Honor"}, "taint", 3),
    ],
)
def test_the_policies_say_whether_unusable_nodes_form_domains(policy, kept_off_by, bound):
    taints = [{"key": "x", "effect": "NoSchedule"}] if kept_off_by == "taint" else []
    selector = {ZONE: "a"} if kept_off_by == "selector" else {}
    world = World(*zoned("a1"), *zoned("b1", spec={"taints": taints}))

    world.add(*replicas(3, spread(fields=policy, app="web") | {"nodeSelector": selector}))

    assert by_zone(world) == {"a": bound}


def test_spread_stops_counting_a_pod_when_it_starts_to_terminate():
    world = World(*zoned("a1"), *zoned("b1", spec={"unschedulable": True}), *replicas(2, spread(app="web")))

    assert world.bound() == ["web-0"]
    assert world.terminate("web-0").node_of("web-1") == "a1"


def test_match_label_keys_leave_out_the_old_revision():
    world = World(*zoned("a1"), *zoned("b1", spec={"unschedulable": True}))
    spec = spread(fields={"matchLabelKeys": ["revision"]}, app="web")

    world.add_in_turn(*(a_pod(f"p{i}", labels=WEB | {"revision": r}, spec=spec) for i, r in enumerate("122")))

    assert world.bound() == ["p0", "p1"]


def test_a_term_without_a_selector_selects_nothing():
    term = {"topologyKey": HOST}
    world = World(a_node(), placed("old", "n", spec=apart(term)))

    world.add(
        a_pod("shy", spec=apart(term)), a_pod("fond", spec={"affinity": {"podAffinity": {REQUIRED: [term]}}})
    )

    assert world.node_of("shy")
    assert "no labelSelector" in world.message("fond")


def test_a_pod_with_too_many_terms_is_refused_but_one_that_runs_is_still_honoured():
    many = apart(*(a_term(app=str(i)) for i in range(65)))
    world = World(*zoned("a1"), placed("old", "a1", spec=many), a_pod("new", spec=many))

    assert world.condition("new")["reason"] == "Refused"
    assert "more than 64 pod affinity terms" in world.message("new")
    assert "existing pods anti-affinity" in world.add(a_pod("p", labels={"app": "64"})).message("p")
