import pytest

from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.world import World


@pytest.mark.parametrize(
    ("field", "key", "value"),
    [
        ("annotations", "volcano.sh/preemptable", "false"),
        ("labels", "volcano.sh/preemptable", "false"),
        ("labels", "kai.scheduler/preemptibility", "non-preemptible"),
    ],
)
def test_a_pod_that_is_marked_as_not_preemptible_is_no_victim(field, key, value):
    def nodes_held(**marks):
        high = a_pod("high", 16384, spec={"priority": 1000})
        world = World(a_node(), a_running_pod("low", 16384, **marks), high)
        return [hold.node for hold in world.view.holds.values()]

    assert (nodes_held(), nodes_held(**{field: {key: value}})) == (["n"], [])
