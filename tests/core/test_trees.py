"""Reading the network's tree, what is said of a broken one, and what it changes for pods that ask nothing."""

import pytest
from rich.console import Console

from allot.reports.doctor import check_manifests
from allot.reports.terminal import draw
from allot.reports.top import occupancy
from runtime.exposition import Page
from scheduler.core.trees import outline
from scheduler.telemetry.cluster_metrics import fill_page
from schemas import keys
from tests.support.binder import annotated
from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import a_gang, a_group, members
from tests.support.rules import HOST, ZONE
from tests.support.topology import (
    IN_ONE_RACK,
    RACK,
    a_hypernode,
    a_rack,
    a_topology,
    filled,
    kai_levels,
    rack_of,
    racks,
)
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

LEAF = a_hypernode("a", 1, pattern="^a-", tierName="leaf")
BY_PATTERN = {"type": "HyperNode", "selector": {"regexMatch": {"pattern": "a"}}}
TIER_1 = {"highestTierAllowed": 1}
# What there is, what Volcano's or KAI's group requires, and what it is told.
BROKEN = [
    ([], TIER_1, "there are no HyperNodes"),
    ([LEAF], {"highestTierName": "lef"}, "there is no level 'lef' in the HyperNodes. Name one of 'leaf'"),
    ([LEAF], {"highestTierAllowed": 0}, "no HyperNode has tier 0 or less"),
    ([LEAF, a_hypernode("s", 2, children=["gone"])], TIER_1, "the member 'gone', which does not exist"),
    ([a_hypernode("x", 1, children=["y"]), a_hypernode("y", 2, children=["x"])], TIER_1, "no cycle"),
    ([a_hypernode("x", 1, children=["x"])], TIER_1, "no cycle"),
    ([LEAF, *(a_hypernode(name, 2, children=["a"]) for name in "st")], TIER_1, "a member of both s and t"),
    ([a_hypernode("a", 1, pattern="(?=a)")], TIER_1, "'(?=a)' is no regular expression that RE2 accepts"),
    ([a_hypernode("a", 1, pattern="a" * 2000)], TIER_1, "length <= 1024"),
    ([a_hypernode("a", 1, nodes=["a-0"] * 10_001)], TIER_1, "length <= 10000"),
    ([merged(LEAF, {"spec": {"members": [BY_PATTERN]}})], TIER_1, "type HyperNode has no exactMatch"),
    ([a_hypernode(f"h{i}", i, nodes=["a-0"]) for i in range(17)], TIER_1, "17 tiers of HyperNodes"),
    ([], kai_levels(RACK), "Topology 'network' was not found"),
    ([a_topology()], kai_levels("row"), "there is no level 'row' in Topology network"),
    ([a_topology(ZONE, RACK, "absent")], kai_levels(RACK), "Give the nodes the labels of all its levels"),
    ([a_topology(RACK, RACK)], kai_levels(RACK), "two of its levels are called"),
    ([a_topology(*map(str, range(17)))], kai_levels(RACK), "it has 17 levels, and may have 1 to 16"),
    ([], kai_levels(",".join(map(str, range(17))), topology=None), "Name at most 16"),
]


def findings(world):
    return [(each.message, each.subjects, each.blocking) for each in check_manifests(world.view)]


@pytest.mark.parametrize(("tree", "asked", "words"), BROKEN, ids=[words for _, _, words in BROKEN])
def test_an_unknown_level_or_a_broken_tree_is_named_and_holds_up_only_those_that_require_it(
    tree, asked, words
):
    dialect, field = (
        ("kai", "topologyConstraint") if "requiredTopologyLevel" in asked else ("volcano", "networkTopology")
    )
    world = World(*a_rack("a", 3), *tree, a_group("g", 1, dialect, **{field: asked}))
    assert any(words in message and blocks for message, _, blocks in findings(world))

    soft = a_gang("soft", 1, annotations={keys.VOLCANO_TOPOLOGY_MODE: "soft"})
    world.add(*members("g", 1, dialect), *soft, a_pod("lone", cards=1))

    assert world.bound() == ["lone", "soft-0"]
    assert world.condition("g-0")["reason"] == "Refused"
    assert words in world.message("g-0")
    assert any(words in message and blocks for message, _, blocks in findings(world))


def test_a_gang_starts_once_its_tree_is_whole():
    gang = a_gang("g", 2, annotations={keys.VOLCANO_TIER: "2"})
    world = World(*a_rack("a", 1, 1), a_hypernode("s", 2, children=["a"]), *gang)
    assert not world.bound()

    assert racks(world.add(LEAF)) == {"a": 2}


def test_too_many_hypernodes_are_refused(monkeypatch):
    monkeypatch.setattr(outline, "MOST_HYPERNODES", 1)

    assert "there are 2 HyperNodes, and Allot reads at most 1" in str(
        findings(World(LEAF, a_hypernode("b", 1)))
    )


def test_a_gang_that_names_too_many_trees_is_refused():
    gang = (annotated({keys.TOPOLOGY_REQUIRED: f"label-{i}"}) for i in range(17))

    assert "more than 16 trees" in World(a_node(), *map(merged, a_gang("g", 17), gang)).message("g-0")


def test_an_unknown_preference_is_ignored_and_said_to_be():
    group = a_group("g", 1, "kai", topologyConstraint=kai_levels(preferred="row"))
    world = World(*a_rack("a", 1), a_topology(), group, *members("g", 1, "kai"))
    words = "Its preferred topology is ignored: there is no level 'row'"

    assert words in world.pod("g-0")["metadata"]["annotations"][keys.WHY]
    assert [blocks for message, _, blocks in findings(world) if words in message] == [False]


@pytest.mark.parametrize(
    ("tier", "size", "spans"), [(1, 2, ""), (2, 2, "ab"), (2, 3, ""), (3, 3, "abc"), (4, 4, "abcd")]
)
def test_tiers_may_be_skipped_and_the_cluster_is_one_above_the_highest(tier, size, spans):
    tree = [
        a_hypernode("a", 1, nodes=["a-0"], labels={}),
        a_hypernode("c", 1, pattern="c|(x+)+y"),
        a_hypernode("middle", 2, children=["a"], nodes=["b-0"]),
        a_hypernode("top", 3, children=["middle", "c"]),
    ]
    nodes = [*(a_rack(name, 1)[0] for name in "abcd"), a_node("x" * 60, 0)]

    world = World(*nodes, *tree, *a_gang("g", size, annotations={keys.VOLCANO_TIER: str(tier)}))

    assert "".join(sorted(racks(world))) == spans


def test_doctor_lists_nodes_outside_a_tree_or_twice_in_it_and_a_gang_that_was_torn_apart():
    twice = a_hypernode("b", 1, nodes=["a-0"])
    world = World(*a_rack("a", 1, 1), a_node("stray"), LEAF, twice, *a_gang("g", 2, annotations=IN_ONE_RACK))

    world.change("a-1", {"metadata": {"labels": {RACK: "b"}}}, "node")

    assert [(message[:24], subjects, blocks) for message, subjects, blocks in findings(world)] == [
        ("These are in several Hyp", ["a-0 (not in b)"], False),
        ("These have cards, but no", ["stray"], False),
        ("These require one rack, ", ["default/g"], False),
    ]


@pytest.mark.parametrize("node_policy", ["least-waste", "binpack"])
def test_small_pods_keep_out_of_empty_racks_while_packing_allows(node_policy):
    cluster = [*a_rack("a", 1, 1), *a_rack("b", 1, 1), *filled(("b-1", 1))]
    pods = [a_pod(f"p{i}", 7000) for i in range(3)]

    for described in ({"topology_labels": (RACK,)}, {}):
        world = World(*cluster, *([] if described else [a_topology()]), node_policy=node_policy, **described)
        world.add_in_turn(*pods)

        assert [rack_of(world.node_of(f"p{i}")) for i in range(3)] == ["b", "b", "a"]
    assert World(*cluster, pods[0], node_policy=node_policy).node_of("p0") == "a-0"


def test_top_and_the_metrics_show_the_domains():
    nodes = [*a_rack("r10", 2), *a_rack("r9", 1, 2), *a_rack("r1", 4, zone="zz"), a_node("stray")]
    view = World(*nodes, a_topology(ZONE, RACK, HOST), *filled(("r9-1", 1), ("r1-0", 1))).view
    report, console, page = occupancy(view), Console(width=100, record=True), Page()
    console.print(draw(report))
    list(fill_page(page, view, 0, legacy=False))

    assert [(each.depth, each.name, each.idle_cards, each.cards, each.nodes) for each in report.domains] == [
        (0, "z", 4, 5, []),
        (1, "r9", 2, 3, ["r9-0", "r9-1"]),
        (1, "r10", 2, 2, ["r10-0"]),
        (0, "zz", 3, 4, []),
        (1, "r1", 3, 4, ["r1-0"]),
    ]
    headings = [line.split("  ")[0] for line in console.export_text().splitlines() if line[:1].strip()]
    assert headings[:5] == ["= zone z", "== rack r9", "r9-0", "r9-1", "== rack r10"]
    assert headings[-3:-1] == ["= in no domain", "stray"]
    for level, cards in (("zone", 4), ("rack", 3)):
        assert f'{{tree="Topology network",level="{level}"}} {cards}' in page.render().decode()


@pytest.mark.parametrize(
    "spec",
    [
        {"unschedulable": True},
        {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]},
        {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]},
    ],
)
def test_the_cards_of_a_cordoned_or_not_ready_node_are_not_idle(spec):
    small, large = a_rack("r", 1, 4)
    world, page = World(small, large, a_topology()), Page()
    assert [each.idle_cards for each in occupancy(world.view).domains] == [5, 5]

    world.add(large | {"spec": spec})

    list(fill_page(page, world.view, 0, legacy=False))
    assert [(each.idle_cards, each.cards) for each in occupancy(world.view).domains] == [(1, 5), (1, 5)]
    assert '{tree="Topology network",level="rack"} 1' in page.render().decode()
