import pytest

from tests.chaos.faults import FAULTS, kinds_named
from tests.chaos.rig import running_rig
from tests.chaos.run import BrokenPromiseError, FaultRun


@pytest.mark.timeout(400)
async def test_every_promise_holds_through_one_fault_of_each_kind():
    async with running_rig() as rig:
        run = FaultRun(rig, seed=1)

        await run.run(len(FAULTS))

    assert run.checker.tally["faults"] == len(FAULTS)
    assert run.checker.tally["pods bound"] >= 10
    assert run.checker.tally["pods moved"]
    assert run.checker.tally["bound with claims"] >= 10


async def test_the_run_fails_when_binders_do_not_take_the_lock():
    async with running_rig(without="lock") as rig:
        with pytest.raises(BrokenPromiseError, match="wrong hand-over"):
            await FaultRun(rig, seed=1).run(len(FAULTS))


async def test_the_run_fails_when_a_claims_stalled_write_is_not_reckoned_with():
    async with running_rig(without="claim-marks") as rig:
        # Without the marks, any other claim can break a promise first.
        run = FaultRun(rig, seed=1, only_staged_claims=True)
        with pytest.raises(BrokenPromiseError, match=r"stage-void/gpu-0 is allocated 2 times"):
            await run.run(8, kinds_named("claim write stalled across a void"))
