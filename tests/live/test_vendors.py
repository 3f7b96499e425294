"""Every vendor's hand-over, through the real API server to the simulated plugins."""

import time

from schemas.fact import annotations_of
from schemas.text import write_time
from schemas.vendor_settings import Geometry, VendorSettings
from tests.support.builders import a_container, a_node, a_pod, assignment_of, merged
from tests.support.cluster import eventually
from tests.support.vendors import (
    STOCK,
    VENDORS,
    a_mig_node,
    a_stock_node,
    vendor_container,
    vendor_node,
    vendor_pod,
)

MLU_LOCK = "cambricon.com/dsmlu.lock"


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


async def test_two_pods_of_every_vendor_run_and_a_third_waits(bare_cluster):
    cluster = await bare_cluster.run(stock_plugin_nodes=STOCK)
    nodes = {vendor.name.lower(): vendor for vendor in VENDORS}
    await cluster.given(
        *(vendor_node(vendor.name, node, cards=2) for node, vendor in nodes.items()),
        a_mig_node("mig"),
        a_stock_node("stock"),
    )

    def pods(i):
        for node, vendor in nodes.items():
            # Enflame's count is of slices, and six are a card.
            yield vendor_pod(f"{node}-{i}", vendor.name, count=6 if node == "enflame" else 1, spec=on(node))
        yield a_pod(f"mig-{i}", 20000, spec=on("mig"))
        yield a_pod(f"stock-{i}", cards=1, spec=on("stock"))

    await cluster.create(*(pod for i in range(3) for pod in pods(i)))
    bound, waiting = await cluster.settled()

    everywhere = sorted([*nodes, "mig", "stock"])
    assert sorted(pod["spec"]["nodeName"] for pod in bound) == sorted(everywhere * 2)
    assert len(waiting) == len(everywhere)
    assert {pod["status"]["phase"] for pod in bound} == {"Running"}
    for node, vendor in nodes.items():
        here = (pod for pod in bound if pod["spec"]["nodeName"] == node)
        left_whole = vendor.to_allocate_key if node == "biren" else vendor.allocated_key
        assert len({card for pod in here for card, _, _ in assignment_of(pod, left_whole)}) == 2
        await cluster.unlocked(node)
    assert cluster.kubelets.rejections == []
    code, output, _ = await cluster.allot("audit")
    assert code == 0, output


async def test_a_pod_with_cards_of_several_vendors_is_served_whole_before_the_next(bare_cluster):
    cluster = await bare_cluster.run(stock_plugin_nodes=STOCK)
    slow = {"allot.io/simulated-allocate-seconds": "0.2"}
    await cluster.given(merged(merged(a_node(annotations=slow), vendor_node("DCU")), vendor_node("MLU")))
    mixed = a_container(
        1000, limits={"hygon.com/dcunum": 1, **vendor_container("MLU")["resources"]["limits"]}
    )
    two = a_container(1000, limits={"hygon.com/dcunum": 1})

    await cluster.create(a_pod("a", containers=[mixed]), *(a_pod(name, containers=[two]) for name in "bc"))

    pods = [await cluster.running(name) for name in "abc"]
    assert all(assignment_of(pod) and assignment_of(pod, "hami.io/dcu-devices-allocated") for pod in pods)
    assert annotations_of(pods[0])["CAMBRICON_DSMLU_ASSIGHED"] == "true"
    await cluster.unlocked()
    await cluster.assert_sound()


async def test_cambricons_lock_is_taken_kept_and_cleared(bare_cluster):
    cluster = await bare_cluster.run(stock_plugin_nodes=STOCK)
    cluster.stop_kubelets()
    expired = {MLU_LOCK: write_time(time.time() - 125)}
    await cluster.given(vendor_node("MLU", annotations=expired))

    await cluster.create(vendor_pod("a", "MLU"))
    await cluster.bound("a")
    locks = await cluster.locks()
    assert list(locks) == [MLU_LOCK]
    assert locks != expired

    await cluster.create(vendor_pod("b", "MLU"))
    await cluster.until_view(lambda view: len(view.seats) == 2)
    assert "nodeName" not in (await cluster.pod("b"))["spec"]

    await cluster.delete("a")
    await cluster.bound("b")
    cluster.start_kubelets()
    await cluster.running("b")
    await cluster.unlocked()


async def test_on_volcanos_plugin_a_rejected_pods_cards_do_not_go_to_the_next(bare_cluster):
    cluster = await bare_cluster.run(stock_plugin_nodes=STOCK)
    await cluster.given(vendor_node("Volcano"))
    left = {"vgpu-node": "n", "vgpu-time": "1", "devices-to-allocate": "GPU-n-0,NVIDIA,1,0:"}
    notes = {f"volcano.sh/{key}": value for key, value in left.items()}
    await cluster.create(a_pod("rejected", cpu=1000, annotations=notes, spec={"nodeName": "n"}))

    async def has_failed():
        return (await cluster.pod("rejected"))["status"]["phase"] == "Failed"

    await eventually(has_failed, "the kubelet to reject the pod")
    await cluster.create(vendor_pod("next", "Volcano", 3000))

    assert annotations_of(await cluster.running("next"))["volcano.sh/bind-phase"] == "success"
    assert "volcano.sh/vgpu-node" not in annotations_of(await cluster.pod("rejected"))
    await cluster.unlocked()


async def test_on_volcanos_plugin_rival_workers_cut_a_mig_card_by_one_geometry(bare_cluster):
    sizes = {"quarters": (12288,) * 4, "halves": (24576,) * 2}
    geometries = tuple(Geometry(models=("L40",), group=name, instances_mib=sizes[name]) for name in sizes)
    cluster = await bare_cluster.run(vendors=(VendorSettings(name="Volcano", mig_geometries=geometries),))
    node = vendor_node("Volcano", cards=1)
    notes = annotations_of(node)
    notes |= {key: text.replace("hami-core", "mig") for key, text in notes.items()}
    await cluster.given(node)

    await cluster.create(*(vendor_pod(f"p{mib}", "Volcano", mib) for mib in (100, 101, 102, 20001, 20002)))

    bound, _ = await cluster.settled()
    instances = sorted(assignment_of(pod, "volcano.sh/vgpu-ids-new")[0][0] for pod in bound)
    assert instances in (
        [f"GPU-n-0[quarters-{position}]" for position in range(3)],
        [f"GPU-n-0[halves-{position}]" for position in range(2)],
    )
    await cluster.assert_sound()
