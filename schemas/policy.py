"""The settings that decisions depend on. Every round records them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from schemas.vendor_settings import LabelTest, VendorSettings

# Workers that differ only in these share a ledger. They choose among places that fit, or only time an order.
# All others shape what the ledger stores: bookings, shapes and ranks, or holds and why a shape sleeps.
SHARE_A_LEDGER = frozenset(
    {
        "node_policy",
        "card_policy",
        "topology_aware_scoring",
        "plugin_wait_seconds",
        "volume_timeout_seconds",
        "usage_save_seconds",
    }
)


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    scheduler_name: Annotated[
        tuple[str, ...], Meta(description="More values of schedulerName to serve, besides allot.")
    ] = ()
    extender_scheduler_name: Annotated[
        tuple[str, ...], Meta(description="Values of schedulerName whose pods come through `allot extender`.")
    ] = ()
    node_selector: Annotated[
        tuple[LabelTest, ...],
        Meta(description="Labels (key=value, key!=value, key, !key) that a node needs for Allot to use it."),
    ] = ()
    node_policy: Annotated[
        Literal["least-waste", "binpack", "spread"], Meta(description="How a node is chosen.")
    ] = "least-waste"
    card_policy: Annotated[
        Literal["least-waste", "binpack", "spread", "topology-aware"],
        Meta(description="How a card of that node is chosen."),
    ] = "least-waste"
    topology_aware_scoring: Annotated[
        bool, Meta(description="Order cards by NUMA node before their score.")
    ] = True
    topology_labels: Annotated[
        tuple[str, ...],
        Meta(
            max_length=16, description="Node labels, widest first, that describe the network without a CRD."
        ),
    ] = ()
    bind_timeout_seconds: Annotated[
        float, Meta(gt=0, description="How long a node may take over one pod before others avoid it.")
    ] = 30.0
    plugin_wait_seconds: Annotated[
        float,
        Meta(ge=0, le=86400, description="How long a pod may wait behind a device plugin for a better node."),
    ] = 15.0
    preemption: Annotated[
        bool, Meta(description="Evict pods to make room: by priority, and to reclaim a share.")
    ] = True
    preempt_other_schedulers: Annotated[
        bool, Meta(description="Let the pods of other schedulers be victims.")
    ] = True
    preemption_min_runtime_seconds: Annotated[
        int, Meta(ge=0, description="How long a pod runs before it can be a victim.")
    ] = 0
    consolidation: Annotated[
        bool, Meta(description="Move pods to make room for one that waits, before preempting any.")
    ] = False
    moves_per_minute: Annotated[
        int, Meta(ge=1, lt=2**31, description="The most pods that consolidation moves in any minute.")
    ] = 30
    volume_timeout_seconds: Annotated[
        float,
        Meta(gt=0, description="How long a pod keeps its room while its volume claims are being bound."),
    ] = 600.0
    linger_seconds: Annotated[
        float, Meta(ge=0, description="How long past its grace period a pod is still expected to end.")
    ] = 30.0
    vendors: Annotated[
        tuple[VendorSettings, ...],
        Meta(description="Vendors to add or to adjust: see docs/reference/vendors.md."),
    ] = ()
    stock_plugin_nodes: Annotated[
        tuple[LabelTest, ...],
        Meta(description="Labels (key=value, key!=value, key, !key) of nodes on NVIDIA's own device plugin."),
    ] = ()
    stock_plugin_memory_mib: Annotated[
        int, Meta(gt=0, lt=2**31, description="A card's memory on such a node, if no label states it.")
    ] = 81920
    sla_waiting_time: Annotated[
        str,
        Meta(description="The SLA of pods and gangs that state none, such as 90s or 1h30m. If empty: none."),
    ] = ""
    sla_hold_seconds: Annotated[
        float, Meta(ge=1, description="How long an overdue gang or pod holds room, before it pauses as long.")
    ] = 1800.0
    backfill: Annotated[
        bool, Meta(description="Lend held room to pods that end in time, or that agree to be evicted.")
    ] = True
    partial_gang_seconds: Annotated[
        float, Meta(gt=0, description="How long a gang may stay partly bound before its members are evicted.")
    ] = 300.0
    volcano_queues: Annotated[
        tuple[str, ...],
        Meta(description="The queues whose Volcano PodGroups get Inqueue before they have pods. * is all."),
    ] = ("*",)

    volcano_queue_plugin: Annotated[
        Literal["auto", "proportion", "capacity"],
        Meta(description="Whose rules Volcano's queues follow. auto is capacity if any queue sets deserved."),
    ] = "auto"
    past_use_half_life_hours: Annotated[
        float,
        Meta(ge=0, le=100_000, description="After this, a queue's past use counts half. 0 ignores past use."),
    ] = 0.0
    usage_save_seconds: Annotated[
        int, Meta(ge=1, le=86400, description="How often what the queues have used is saved to Kubernetes.")
    ] = 60

    def serves(self, scheduler: str) -> bool:
        return scheduler == "allot" or scheduler in self.scheduler_name

    def places(self, scheduler: str) -> bool:
        """Say whether Allot gives this scheduler's pods their cards, by itself or as its extender."""
        return self.serves(scheduler) or scheduler in self.extender_scheduler_name
