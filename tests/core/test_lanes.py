from scheduler.core.decide import decide
from scheduler.core.scoring.cache import lane_for
from schemas.ledger import WHOLE_ROAD, Lane
from tests.support.builders import a_node, a_pod
from tests.support.world import World

LANES = (Lane(number=0, of=2), Lane(number=1, of=2))


def nodes_chosen(world, lane, *pods):
    """Decide without committing, as a worker does while its rival decides too."""
    for pod in pods:
        pod["metadata"]["uid"] = pod["metadata"]["name"]
        world.publish("pod", pod)
    plans = decide(world.view, [f"pod/{pod['metadata']['uid']}" for pod in pods], world.now, lane).plans
    return [seat.node for plan in plans for seat in plan.seats.values()]


def test_rivals_use_different_nodes_until_their_own_are_full():
    world = World(*(a_node(name) for name in "abcd"))
    pods = [a_pod(f"p{i}", cards=1) for i in range(4)]

    assert [nodes_chosen(world, lane, *pods) for lane in LANES] == [list("acbd"), list("bdac")]


def test_a_pod_without_gpus_leaves_its_lane_sooner_than_take_a_gpu_node():
    world = World(a_node("a"), a_node("b", cards=0))

    assert [nodes_chosen(world, lane, a_pod("p", cpu=1)) for lane in LANES] == [["b"], ["b"]]


def test_a_small_cluster_is_never_dealt_out():
    def lane_on(nodes):
        return lane_for(World(*(a_node(f"n{i}") for i in range(nodes))).view, LANES[1])

    assert (lane_on(63), lane_on(64)) == (WHOLE_ROAD, LANES[1])


def test_the_lanes_are_dealt_anew_when_a_node_goes():
    world = World(*(a_node(name) for name in "abcde"), a_pod("first", cards=1))
    world.remove("first").remove("a", "node")

    assert [nodes_chosen(world, lane, a_pod("p", cards=1)) for lane in LANES] == [["b"], ["c"]]
