"""Every fault. Each undoes itself, and two faults on one target never overlap."""

import asyncio
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from allot.sandbox.role_processes import start_all
from schemas.errors import InputError
from schemas.pause import PAUSES
from schemas.text import comma_list
from tests.chaos import controllers, refusals, strains
from tests.chaos.claimants import stalled_write
from tests.chaos.edits import edit_annotations
from tests.chaos.stores import kill
from tests.support.builders import a_pause
from tests.support.proxy import failure

LEASE_SECONDS = 3
_FREEZE_SECONDS = (0.5, 2, 4, 6)  # Around the watcher's Lease, the leader's lease and a claim's.


@dataclass(frozen=True)
class Fault:
    name: str
    target: str
    strike: Callable  # A coroutine function of the rig and a random generator.


async def _kill_role(role, rig, random):
    process = await rig.choose(role, random)
    await kill(process)
    process.start()


async def _freeze_role(role, rig, random):
    seconds, process = random.choice(_FREEZE_SECONDS), await rig.choose(role, random)
    process.send(signal.SIGSTOP)
    await asyncio.sleep(seconds)
    process.send(signal.SIGCONT)


async def _restart_api(rig, _):
    await kill(rig.servers.apiserver)
    await start_all([rig.servers.apiserver])


async def _answer_429(call, random):
    return failure(429, retry_after=1) if random.random() < 0.6 else None


async def _answer_500(call, random):
    """Some of these calls take effect all the same."""
    chance = random.random()
    if chance < 0.3 and not call.is_watch:
        await call.forward()
    return failure(500) if chance < 0.6 else None


async def _answer_late(call, random):
    """Hold a call back before it takes effect, or its answer afterwards."""
    if random.random() < 0.5:
        return None
    response = await call.forward() if random.random() < 0.4 and not call.is_watch else None
    await asyncio.sleep(random.uniform(0, 5))
    return response


async def _misanswer(rule, rig, random):
    seconds = random.uniform(1, 3)
    with rig.proxy.rule(partial(rule, random=random)):
        if random.random() < 0.3:
            rig.proxy.cut_watches()
        await asyncio.sleep(seconds)


async def _pause(rig, random):
    await rig.kube.post(PAUSES, a_pause(random.choice(("binds", "evictions"))))
    await asyncio.sleep(random.choice(_FREEZE_SECONDS))
    await rig.kube.request("DELETE", PAUSES)


def _kill_nats_leader(rig, random):
    return rig.nats.kill_leader(random.choice(("EVENTS", "ORDERS")), random.uniform(0, 3))


FAULTS = (
    *(
        Fault(f"{verb} {role}", role, partial(strike, role))
        for role in ("watcher", "scheduler", "binder")
        for verb, strike in (("kill", _kill_role), ("freeze", _freeze_role))
    ),
    Fault("wipe Redis", "redis", lambda rig, _: rig.redis.wipe()),
    Fault("restart Redis", "redis", lambda rig, _: rig.redis.restart()),
    Fault("fail over Redis", "redis", lambda rig, _: rig.redis.fail_over()),
    Fault("wipe NATS", "nats", lambda rig, _: rig.nats.wipe()),
    Fault("kill NATS leader", "nats", _kill_nats_leader),
    Fault("restart API server", "api", _restart_api),
    Fault("answer 429", "proxy", partial(_misanswer, _answer_429)),
    Fault("answer 500", "proxy", partial(_misanswer, _answer_500)),
    Fault("answer late", "proxy", partial(_misanswer, _answer_late)),
    Fault("denying admission policies", "policies", refusals.denying_policies),
    Fault("rejecting kubelets", "kubelets", refusals.rejecting_kubelet),
    Fault("oversize objects", "objects", strains.oversize_objects),
    Fault("maxmemory", "redis", strains.maxmemory),
    *(Fault("skewed clocks", role, partial(strains.skewed_clock, role)) for role in ("scheduler", "binder")),
    Fault("edited annotations", "pods", edit_annotations),
    Fault("late marking", "workloads", controllers.late_marking),
    Fault("protected pods", "victims", controllers.protected_pods),
    Fault("pause", "pauses", _pause),
    Fault("claim write stalled across a void", "claims", partial(stalled_write, across_an_epoch=False)),
    Fault("claim write stalled across an epoch", "redis", partial(stalled_write, across_an_epoch=True)),
)


def kinds_named(names):
    """Return the kinds of fault with these names, which commas divide."""
    known = dict.fromkeys(fault.name for fault in FAULTS)
    wanted = comma_list(names)
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"no kind of fault is called {unknown[0]!r}. Choose from: {', '.join(known)}")
    return tuple(fault for fault in FAULTS if fault.name in wanted) or FAULTS


def schedule(random, count, kinds=FAULTS):
    """Deal the faults like cards, so that each kind has come once before any comes again."""
    dealt = []
    while len(dealt) < count:
        dealt += random.sample(kinds, len(kinds))
    return dealt[:count]
