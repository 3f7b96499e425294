"""The fault run: storms of overlapping faults under load, each followed by a rest in which all must heal."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from random import Random

from allot.reports.audit import lasting_drift
from allot.sandbox.kubelet import Kubelets
from runtime.config import load_settings
from runtime.service import together, wait_for_event
from schemas.errors import InputError
from schemas.vendors import vendors_of
from tests.chaos.checker import Checker
from tests.chaos.claimants import STAMPED_CLAIM, Claimants, inventory
from tests.chaos.contest import Contest
from tests.chaos.faults import FAULTS, schedule
from tests.chaos.history import History
from tests.chaos.workload import QUOTAS, STAMPED_POD, Workload
from tests.chaos.yard import Yard
from tests.support.cluster import run_allot

STORM_FAULTS = 20
_AT_ONCE = 3
_CALM_JOBS = 6
_HEALING_SECONDS = 120


class BrokenPromiseError(Exception):
    pass


class FaultRun:
    """The seed fixes the faults, their order and the jobs. Timing is the machine's."""

    def __init__(self, rig, seed, say=print, *, only_staged_claims=False):
        self.checker = Checker(QUOTAS, inventory())
        self.longest_healing = 0
        self._rig, self._say, self._random = rig, say, Random(seed)
        self._settings = load_settings({"kubeconfig": rig.environment["KUBECONFIG"]}, rig.environment)
        self._history = History(rig.kube, self.checker)
        self._workload = Workload(rig.kube, Random(f"jobs {seed}"))
        self._claimants = Claimants(rig.kube, Random(f"claims {seed}"))
        self._contest = Contest(rig.kube, Random(f"contest {seed}"))
        self._yard = Yard(rig.kube, self.checker.tally)
        self._loads = (self._workload, self._yard, *(() if only_staged_claims else (self._claimants,)))

    async def run(self, faults, kinds=FAULTS):
        await self._workload.prepare()
        await self._claimants.prepare()
        await self._contest.prepare()
        await self._yard.prepare()
        await self._history.start()
        kubelets = Kubelets(self._rig.kube, vendors_of(self._settings.policy))
        jobs = (
            self._storms(schedule(self._random, faults, kinds)),
            self._history.run(),
            kubelets.run(),
            self._claimants.collect_garbage(),
            self._guard(),
        )
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _guard(self):
        while not self.checker.broken:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        raise BrokenPromiseError("\n".join(self.checker.broken))

    async def _storms(self, faults):
        for start in range(0, len(faults), STORM_FAULTS):
            await self._contest.enter()
            over = asyncio.Event()
            await self.checker.disruptions.grant_one(self._rig.kube)
            await together(
                *(load.run(over) for load in self._loads),
                self._storm(faults[start : start + STORM_FAULTS], over),
            )
            await self._rest()
            await self._claimants.sweep()
            await self._calm()
        await self._workload.clear()
        await self._claimants.clear()
        await self._contest.clear()
        await self._rest()
        code, output, errors = await run_allot("audit", **self._rig.environment)
        if problems := [*self.checker.broken, *([output + errors] if code else ())]:
            raise BrokenPromiseError("\n".join(problems))

    async def _storm(self, faults, over):
        targets, room = defaultdict(asyncio.Lock), asyncio.Semaphore(_AT_ONCE)

        async def strike(fault, random):
            async with targets[fault.target]:
                self._say(fault.name)
                self.checker.tally["faults"] += 1
                await fault.strike(self._rig, random)
            room.release()

        async with asyncio.TaskGroup() as group:
            for fault in faults:
                await room.acquire()
                await asyncio.sleep(self._random.uniform(0, 0.8))
                # A fault does most harm amid a bind, and none if nothing has moved since the last.
                self._history.lock_taken.clear()
                await wait_for_event(self._history.lock_taken, 2.5)
                group.create_task(strike(fault, Random(self._random.random())))
        over.set()

    async def _calm(self):
        """Let running jobs end and new ones come, without faults, and judge who gets the room."""
        order = self.checker.order
        order.is_judging = True
        turn_overs = (each.turn_over(_CALM_JOBS) for each in (self._workload, self._claimants))
        await together(*turn_overs, self._contest.hold())
        await self._rest()
        order.is_judging = False
        self.checker.tally["bindings judged for their order"] = order.judged
        self.checker.tally["disruptions of the budget"] = self.checker.disruptions.spent
        self.checker.tally["contests for one card"] = order.contested

    async def _rest(self):
        started = time.monotonic()
        while problems := await self._unhealed():
            if time.monotonic() - started > _HEALING_SECONDS:
                raise BrokenPromiseError("\n".join([f"not healed after {_HEALING_SECONDS} s:", *problems]))
            await asyncio.sleep(0.3)
        seconds = time.monotonic() - started
        self.longest_healing = max(self.longest_healing, seconds)
        self._say(f"healed in {seconds:.1f} s; {dict(self.checker.tally)}")

    async def _unhealed(self):
        for role in self._rig.roles:
            if not role.running or "Traceback" in role.log.read_text():
                raise BrokenPromiseError(f"{role.name} has crashed:\n{role.log_tail(30)}")
        answers = {role.name: await role.get("/readyz") for role in self._rig.roles}
        await self._history.catch_up(STAMPED_POD, STAMPED_CLAIM)
        unready = [
            f"{name} is not ready: {text}" for name, (status, text) in answers.items() if status != 200
        ]
        if problems := [*unready, *self.checker.unfinished()]:
            return problems
        with suppress(InputError):
            return [f"{drift.subject} {drift.problem}" for drift in await lasting_drift(self._settings)]
        return ["the ledger is being rebuilt"]
