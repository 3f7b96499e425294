from scheduler.core.scoring.least_waste.cost import WasteIndex
from tests.support.builders import a_node, a_pod, assignment_of


async def test_the_demand_table_is_shared_through_the_ledger(cluster):
    await cluster.given(a_node(cards=2, mib=10_000))
    gated = {"schedulingGates": [{"name": "example.com/hold"}]}
    # More than any period, since other tests' pods count too.
    await cluster.create(*(a_pod(f"past-{i}", 4999, spec=gated) for i in range(40)))

    def knows_the_size(view):
        return any(tally.want.share.memory_mib == 4999 for tally in view.index(WasteIndex).mix.tallies)

    await cluster.until_view(knows_the_size)
    await cluster.create(a_pod("a", 4999))
    first = await cluster.running("a")
    await cluster.create(a_pod("b", 4999))
    second = await cluster.running("b")

    assert assignment_of(first) == assignment_of(second)
    assert "least-waste prefers the node that loses least" in (await cluster.allot("why", "b"))[1]
    await cluster.assert_sound()
