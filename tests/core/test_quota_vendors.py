import pytest

from allot.reports.quotas import quota_uses
from schemas.vendor_settings import VendorSettings
from tests.support.builders import a_node, a_pod
from tests.support.quotas import PORTIONS, a_quota, node_for_portions, vendor_quota
from tests.support.reviews import admitted, unscheduled
from tests.support.vendors import vendor_node, vendor_pod
from tests.support.world import World


def used(world):
    [quota] = quota_uses(world.view).quotas
    return [(limit.used, limit.limit) for limit in quota.limits]


@pytest.mark.parametrize("portion", PORTIONS, ids=lambda each: f"{each.vendor} {each.limited}")
def test_every_vendor_is_held_to_its_quota_in_its_own_unit(portion):
    vendor, limited, cost, request = portion
    pods = [vendor_pod(f"p{i}", vendor, **request) for i in range(4)]

    for limit, fit in ((3 * cost, 3), (3 * cost - 1, 2), (0, 0)):
        world = World(node_for_portions(vendor), vendor_quota(vendor, **{limited: limit}), *pods)

        assert len(world.bound()) == fit
        assert used(world) == [(fit * cost, limit)]
        assert world.condition("p3")["reason"] == "Waiting"
        assert f"used {fit * cost}, asked {cost}, limit {limit} " in world.message("p3")


def test_cambricon_units_are_compared_with_units():
    pods = (vendor_pod(name, "MLU", memory=50, cores=10) for name in "abc")
    world = World(vendor_node("MLU"), vendor_quota("MLU", 100), *pods)

    assert world.bound() == ["a", "b"]
    assert sum(grant.memory_mib for seat in world.view.seats.values() for grant in seat.grants) == 2 * 12800
    assert "used 100, asked 50, limit 100 units of 256 MiB" in world.message("c")


def test_a_smaller_pod_takes_the_rest_of_a_limit():
    world = World(vendor_node("MLU"), vendor_quota("MLU", 40), *(vendor_pod(n, "MLU", 24, 10) for n in "ab"))

    assert world.add(vendor_pod("c", "MLU", 16, 10)).bound() == ["a", "c"]


@pytest.mark.parametrize(
    ("vendor", "factor", "units", "cost"), [("DCU", 2, 1000, 1000), ("Ascend910B3", 4, 4097, 8192)]
)
@pytest.mark.parametrize("reviewed", [False, True], ids=["as written", "after the webhook"])
def test_a_memory_factor_scales_the_limit_too(vendor, factor, units, cost, reviewed):
    policy = {"vendors": (VendorSettings(name=vendor, mib_per_memory_unit=factor),)}
    pods = [vendor_pod(name, vendor, units) for name in "abc"]
    if reviewed:
        pods = [admitted(unscheduled(pod), **policy) for pod in pods]

    world = World(vendor_node(vendor), vendor_quota(vendor, 2 * cost), *pods, **policy)

    assert world.bound() == ["a", "b"]
    assert f"used {2 * cost}, asked {cost}, limit {2 * cost} units of {factor} MiB" in world.message("c")


@pytest.mark.parametrize(
    ("vendor", "request_", "memory", "cores"),
    [
        ("DCU", {}, 49152, 100),
        ("DCU", {"count": 2}, 98304, 200),
        ("AMD", {"memory": 1000, "cores": 25, "count": 2}, 2000, 50),
        ("BI-V150", {"cores": 200, "count": 2}, 384, 200),
        ("Mthreads", {"memory": 192, "cores": 32, "count": 2}, 192, 32),
        ("Metax-SGPU", {"memory": "512Mi", "cores": 10}, 0.5, 10),
        ("Enflame", {"count": 3}, 20, 50),
    ],
)
def test_defaults_totals_and_slices_are_charged_what_they_take(vendor, request_, memory, cores):
    world = World(vendor_node(vendor), vendor_quota(vendor, "1Ti", 1000), vendor_pod("a", vendor, **request_))

    assert world.node_of("a"), world.message("a")
    assert sorted(amount for amount, _ in used(world)) == sorted([memory, cores])


def test_a_limit_in_bytes_means_the_same_for_a_vendor_with_larger_units():
    pods = (vendor_pod(name, "MLU", 32, 10) for name in "abc")

    assert used(World(vendor_node("MLU"), vendor_quota("MLU", "16Gi"), *pods)) == [(64, 64)]


def test_a_vendor_from_the_settings_has_quota_too():
    acme = VendorSettings(name="Acme", count_resource="acme.io/card", memory_resource="acme.io/memory")
    node = a_node(allocatable={"acme.io/card": "10"})
    notes = node["metadata"]["annotations"]
    notes["hami.io/node-Acme-register"] = notes.pop("hami.io/node-nvidia-register")
    pods = (a_pod(name, limits={"acme.io/card": 1, "acme.io/memory": 600}) for name in "ab")

    assert World(node, a_quota(limits={"acme.io/memory": 1000}), *pods, vendors=(acme,)).bound() == ["a"]


def test_a_mig_instance_is_charged_its_profile():
    profile = {"name": "1g.5gb", "memoryMB": 4864, "core": 15, "sliceCount": 1}
    placements = [{"start": start, "size": 1} for start in range(7)]
    card = {"mode": "mig", "count": 7, "devmem": 40960, "migProfiles": [profile | {"placements": placements}]}

    world = World(a_node(cards=[card]), a_quota(10000), *(a_pod(name, 1000) for name in "abc"))

    assert world.bound() == ["a", "b"]
    assert world.message("c").startswith("The pod exceeds") and "used 9728, asked 4864" in world.message("c")


def test_a_card_of_the_stock_plugin_is_charged_whole():
    labels = {"stock": "yes", "nvidia.com/gpu.memory": "24000"}
    node = a_node(cards=0, labels=labels, allocatable={"nvidia.com/gpu": "4"})

    world = World(
        node, a_quota(50000), *(a_pod(name, cards=1) for name in "abc"), stock_plugin_nodes=("stock",)
    )

    assert world.bound() == ["a", "b"]
    assert "used 48000, asked 24000" in world.message("c")


def test_a_small_card_that_the_pod_may_not_use_does_not_make_it_buy_a_node():
    nodes = a_node("big", [{"devmem": 80000, "type": "NVIDIA A100"}]), a_node("small", mib=8000)
    pods = (a_pod(name, cards=1, annotations={"nvidia.com/use-gputype": "A100"}) for name in "ab")

    world = World(*nodes, a_quota(100000), *pods)

    assert world.condition("b")["reason"] == "Waiting"
