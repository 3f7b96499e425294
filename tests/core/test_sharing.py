from tests.support.builders import a_node, a_running_pod
from tests.support.world import World


def test_pods_share_their_equal_parts_and_keep_the_others():
    sizes = {"a": 1000, "b": 1000, "c": 2000}
    world = World(a_node(), *(a_running_pod(name, mib) for name, mib in sizes.items()))

    a, b, c = sorted(world.view.pods.values(), key=lambda pod: pod.name)

    assert world.view.seats[a.key].node is b.node
    assert a.containers is b.containers
    assert a.rules is c.rules
    assert [pod.requests["nvidia.com/gpumem"] for pod in (a, b, c)] == [1000, 1000, 2000]
