"""Which settings workers may differ in, while they work on one ledger."""

import msgspec
import pytest
from msgspec.structs import replace

from allot.recording.reader import Recording
from allot.replay.verify import verify
from scheduler.commits import config_hash, update_for
from schemas.policy import SHARE_A_LEDGER, Policy
from schemas.vendor_settings import VendorSettings
from schemas.vendors import vendors_of
from tests.support.busy_world import Story

# Each setting, with a value that is not its default.
SHARING = {
    "node_policy": "spread",
    "card_policy": "topology-aware",
    "topology_aware_scoring": False,
    "plugin_wait_seconds": 0.0,
    "volume_timeout_seconds": 9.0,
    "usage_save_seconds": 9,
}
IN_BOOKINGS_SHAPES_OR_RANKS = {
    "scheduler_name": ("other",),
    "vendors": (VendorSettings(name="Acme", count_resource="acme.example/npu"),),
    "stock_plugin_nodes": ("stock",),
    "stock_plugin_memory_mib": 9,
    "sla_waiting_time": "9s",
}
# Nothing would wake a shape that sleeps by the old value, or end a hold that it allowed.
IN_VERDICTS_OR_HOLDS = {
    "extender_scheduler_name": ("other",),
    "node_selector": ("pool",),
    "topology_labels": ("rack",),
    "bind_timeout_seconds": 9.0,
    "preemption": False,
    "preempt_other_schedulers": False,
    "preemption_min_runtime_seconds": 9,
    "consolidation": True,
    "moves_per_minute": 9,
    "linger_seconds": 9.0,
    "sla_hold_seconds": 9.0,
    "backfill": False,
    "partial_gang_seconds": 9.0,
    "volcano_queues": (),
    "volcano_queue_plugin": "capacity",
    "past_use_half_life_hours": 9.0,
}
OTHER_VALUES = SHARING | IN_BOOKINGS_SHAPES_OR_RANKS | IN_VERDICTS_OR_HOLDS


@pytest.mark.parametrize("name", Policy.__struct_fields__)
def test_a_setting_rebuilds_the_ledger_only_if_the_ledger_depends_on_it(name):
    assert name in OTHER_VALUES, "Add the new setting to one of the tables above"
    changed = Policy(**{name: OTHER_VALUES[name]})

    assert changed != Policy()
    assert (config_hash(changed) == config_hash(Policy())) == (name in SHARING) == (name in SHARE_A_LEDGER)


@pytest.mark.parametrize("seed", range(2))
def test_workers_that_score_differently_store_the_same_keep_the_promises_and_replay(seed, tmp_path):
    story = Story(seed)
    world, facts = story.world, []
    policies = [
        replace(world.view.policy, node_policy="least-waste"),
        replace(world.view.policy, node_policy="binpack", card_policy="binpack"),
        replace(world.view.policy, **SHARING),
    ]
    world.workers = [world.new_worker(f"worker-{i}", policy) for i, policy in enumerate(policies)]
    for _ in range(9):
        world.workers.append(world.workers.pop(0))  # The first gets most of the work.
        story.run(4)
        facts += [fact for table in world.view.fact_tables() for fact in table.values()]

    result = verify(Recording(world.save(tmp_path / "mixed.jsonl")))

    assert result.same == result.decisions > 20
    assert (result.workers, result.breaches) == (3, [])
    stored = {
        msgspec.json.encode([update_for(fact, policy, vendors_of(policy)) for fact in facts])
        for policy in policies
    }
    assert len(stored) == 1
