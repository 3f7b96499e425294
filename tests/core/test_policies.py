import pytest

from scheduler.core.scoring.cache import first_alike
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang
from tests.support.world import World

NODE, CARD = "hami.io/node-scheduler-policy", "hami.io/gpu-scheduler-policy"
NUMA_FIRST = "hami.io/topology-aware-scoring"


def test_node_spread_sees_fractions_while_cards_are_packed():
    world = World(a_node("a", 2), a_node("b", 2), node_policy="spread", card_policy="binpack")

    world.add(*(a_pod(f"p{i}", percent=50) for i in range(4)))

    assert [(world.node_of(f"p{i}"), world.cards_of(f"p{i}")) for i in range(4)] == [
        ("a", [0]),
        ("b", [0]),
    ] * 2


@pytest.mark.parametrize(
    ("setting", "annotation", "node"),
    [
        ("binpack", None, "busy"),
        ("spread", None, "idle"),
        ("binpack", "spread", "idle"),
        ("spread", "binpack", "busy"),
        ("spread", "anything", "busy"),
    ],
)
def test_a_pods_node_policy_overrides_the_setting(setting, annotation, node):
    world = World(a_node("busy"), a_node("idle"), a_running_pod("old", 1000, "busy"), node_policy=setting)

    world.add(a_pod("new", 1000, annotations={NODE: annotation} if annotation else None))

    assert world.node_of("new") == node


def test_a_cards_free_share_is_set_by_the_larger_of_memory_and_cores():
    nodes = a_node("by-memory"), a_node("by-cores")
    running = a_running_pod("a", 8192, "by-memory"), a_running_pod("b", 100, "by-cores", cores=60)

    assert World(*nodes, *running, a_pod("new", 100), node_policy="spread").node_of("new") == "by-memory"


def test_terminating_pods_do_not_count_against_a_nodes_score():
    running = a_running_pod("leaving", 9000, "a"), a_running_pod("staying", 1000, "b")
    world = World(a_node("a"), a_node("b"), *running, node_policy="spread").terminate("leaving")

    assert world.add(a_pod("new", 1000)).node_of("new") == "a"


@pytest.mark.parametrize("policy", ["binpack", "spread"])
def test_pods_without_gpus_keep_off_gpu_nodes_while_others_fit(policy):
    world = World(a_node("a-gpu"), a_node("z-cpu", 0, allocatable={"cpu": "4"}), node_policy=policy)

    world.add(*(a_pod(f"p{i}", cpu=2) for i in range(3)))

    assert [world.node_of(f"p{i}") for i in range(3)] == ["z-cpu", "z-cpu", "a-gpu"]


@pytest.mark.parametrize(
    ("annotations", "setting", "card"),
    [
        ({}, True, 1),
        ({NUMA_FIRST: "false"}, True, 0),
        ({}, False, 0),
        ({NUMA_FIRST: "true"}, False, 1),
    ],
)
def test_an_idle_card_on_another_numa_node_wins_only_when_the_score_comes_first(annotations, setting, card):
    node = a_node(cards=[{"numa": 0}, {"numa": 1}])
    world = World(
        node, a_running_pod("old", 1000, card=1), card_policy="spread", topology_aware_scoring=setting
    )

    assert world.add(a_pod("new", 1000, annotations=annotations)).cards_of("new") == [card]


@pytest.mark.parametrize("listed", [[0, 1, 2, 3], [3, 1, 0, 2]])
def test_equal_scores_have_one_order_however_the_plugin_lists_the_cards(listed):
    node = a_node(cards=[{"id": f"GPU-n-{i}", "index": i, "numa": i // 2} for i in listed])

    world = World(node, a_pod("all", 1000, cards=4, annotations={NUMA_FIRST: "false", CARD: "spread"}))

    assert world.cards_of("all") == [2, 3, 0, 1]


@pytest.mark.parametrize(
    ("weights", "card"), [("slot=1,core=1,memory=9", 1), ("memory=1, core=9, slot=0", 0)]
)
def test_weights_steer_the_choice_of_card(weights, card):
    running = a_running_pod("memory", 8000, card=0), a_running_pod("cores", 100, card=1, cores=50)
    annotations = {"hami.io/device-scoring-weights": weights, CARD: "spread"}

    assert World(a_node(cards=2), *running, a_pod("new", 100, annotations=annotations)).cards_of("new") == [
        card
    ]


def test_the_device_score_includes_the_request():
    node = a_node(cards=[{"devmem": 80000}, {"devmem": 16000}])

    assert World(node, a_pod("new", 8000), card_policy="binpack").cards_of("new") == [1]


def test_mutex_demands_an_unused_card_but_does_not_keep_it():
    world = World(a_node(cards=2), a_running_pod("old", 1000, card=0), card_policy="binpack")

    world.add_in_turn(a_pod("alone", 2000, annotations={CARD: "mutex"}), a_pod("later", 1000))

    assert (world.cards_of("alone"), world.cards_of("later")) == ([1], [1])
    assert "exclusive" in world.add(a_pod("third", 1, annotations={CARD: "mutex"})).message("third")


def test_only_pods_that_ask_the_same_share_their_scores():
    differences = [
        {"mib": 2000},
        {"cpu": 3},
        {"ports": [{"containerPort": 80, "hostPort": 80}]},
        {"spec": {"nodeSelector": {"zone": "a"}}},
        {"annotations": {NODE: "spread"}},
        {"annotations": {CARD: "mutex"}},
        {"annotations": {"nvidia.com/use-gputype": "A100"}},
    ]
    others = [a_pod(f"p{i}", **{"mib": 1000} | fields) for i, fields in enumerate(differences)]
    world = World(*a_gang("g", 1, 1000), *a_gang("h", 1, 1000), *others)

    view = world.view
    alike = {pod.name: first_alike(view, view.request(pod)) for pod in view.pods.values()}

    assert alike["g-0"] is alike["h-0"]
    assert len(set(alike.values())) == 1 + len(differences)
