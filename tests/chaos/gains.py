"""The checker's rules that every eviction had a gain, and that no node goes on rejecting pods.

Like the checker, it imports nothing of Allot.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import count

# A pod whose name has one of these can never be bound, and a dry run shows that.
PLAINLY_DENIED = ("no-update", "no-status", "no-binding")
STAGED_REJECTION = "allot.io/simulated-rejection"  # In the message of a rejection that a fault asked for.
YARD = "chaos.allot.io/yard"  # The label of the node on which pods are moved, and held room is lent.

_BACKOFF_SECONDS = 9  # Ten, less the rounding of two stamps.
_MOST_REJECTIONS, _REJECTION_SECONDS = 8, 25  # Three, and those that were on their way by then.


@dataclass(frozen=True, slots=True)
class Signs:
    """What these rules read of a pod."""

    preemptor: str = ""  # namespace/name, as the pod's eviction note has it.
    reclaimed: bool = False  # That pod's queue took its share back.
    evicted_at: float = 0
    bound_at: float = 0
    refusal: str = ""  # Its setback note, if a refusal of its bind caused that.
    in_yard: bool = False
    makes_way: bool = (
        False  # A controller replaces it, or it has borrowed held room. So an equal may evict it.
    )


def read_signs(raw):
    notes = raw["metadata"].get("annotations", {})
    changes = {c["type"]: c.get("lastTransitionTime") for c in raw["status"].get("conditions", ())}
    eviction = notes.get("allot.io/eviction", "")
    named = re.search(r"(?:Preempted by|took its share back for) (\S+)", eviction)
    setback = notes.get("allot.io/setback", "")
    return Signs(
        preemptor=named[1] if named else "",
        reclaimed="Reclaimed by queue" in eviction,
        evicted_at=_seconds(changes.get("DisruptionTarget")),
        bound_at=_seconds(changes.get("PodScheduled")),
        refusal=setback if "denied request" in setback else "",
        in_yard=YARD in raw.get("spec", {}).get("nodeSelector", {}),
        makes_way="ownerReferences" in raw["metadata"] or "allot.io/borrowed-from" in notes,
    )


def _seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0


def is_staged(pod):
    """Say whether a fault has made the pod one that will never run, whatever Allot does."""
    return STAGED_REJECTION in pod.failure or "/no-" in pod.name


def _is_made_way_for(pod):
    return pod.signs.in_yard and not pod.signs.makes_way


def _without_cause(victim):
    return f"eviction without a gain: no higher pod, and none of its gang, waited for {victim.name}"


class Gains:
    def __init__(self, had_rival=lambda _: False):
        self._had_rival = had_rival  # Says whether another queue may have reclaimed a pod.
        self._ticks = count()
        self._bound = {}  # UID -> the tick of its binding
        self._waiting = {}  # UID -> pod
        # The tick at which a pod of this priority, or of this gang, last stopped waiting.
        self._priorities, self._gangs = {}, {}
        self._yard = 0  # The same, of a pod that others make way for.
        self._attributed = set()  # Victims' UIDs.
        self._unexplained = set()  # Those that only a reclaim can justify.
        self._refusals = {}  # By a pod's name: its latest.
        self._rounds = defaultdict(dict)  # By its name: when it first evicted after each refusal.
        self._rejected = defaultdict(dict)  # By node: when each pod of the present row was bound.

    def see(self, pod, gone=False):
        """Yield what is wrong, given each version of each pod in turn."""
        tick = next(self._ticks)
        if self._waiting.pop(pod.uid, None):
            self._priorities[pod.priority] = self._gangs[pod.gang] = tick
            self._yard = tick if _is_made_way_for(pod) else self._yard
        if pod.waits and not gone:
            self._waiting[pod.uid] = pod
        if pod.signs.refusal:
            self._refusals[pod.name] = pod.signs.refusal
        if pod.node and not pod.evicted:
            self._bound.setdefault(pod.uid, tick)
        if pod.evicted and pod.uid in self._bound:
            judge = self._judge_making_way if pod.signs.in_yard else self._judge_cause
            yield from judge(pod, self._bound.pop(pod.uid))
        if pod.evicted and pod.signs.preemptor and pod.uid not in self._attributed:
            self._attributed.add(pod.uid)
            yield from self._judge_preemptor(pod)
        yield from self._judge_node(pod)

    def _judge_cause(self, victim, bound):
        """An eviction may land just after its beneficiary has gone, so all count that waited beside it."""
        priorities = [pod.priority for pod in self._waiting.values()]
        priorities += [priority for priority, tick in self._priorities.items() if tick > bound]
        gangs = {pod.gang for pod in self._waiting.values()}
        fell_short = victim.gang and (victim.gang in gangs or self._gangs.get(victim.gang, 0) > bound)
        was_outranked = max(priorities, default=victim.priority) > victim.priority
        if fell_short or was_outranked:
            return
        if self._had_rival(victim):
            self._unexplained.add(victim.uid)
        else:
            yield _without_cause(victim)

    def _judge_making_way(self, victim, bound):
        """In the yard no pod outranks another."""
        if not victim.signs.makes_way:
            yield f"eviction without a gain: {victim.name} can neither be moved, nor has it borrowed room"
        elif self._yard < bound and not any(map(_is_made_way_for, self._waiting.values())):
            yield f"eviction without a gain: no pod waited for {victim.name} to make way"

    def _judge_preemptor(self, victim):
        name = victim.signs.preemptor
        # Another queue's waiting pod excuses an eviction only until its note shows that it was no reclaim.
        if not victim.signs.reclaimed and victim.uid in self._unexplained:
            yield _without_cause(victim)
        if any(word in name for word in PLAINLY_DENIED):
            yield f"eviction without a gain: {victim.name} went for {name}, which admission denies"
        rounds = self._rounds[name]
        rounds.setdefault(self._refusals.get(name), victim.signs.evicted_at)
        # One more round may have been ordered just before a refusal.
        starts = list(rounds.values())[-3:]
        if len(starts) == 3 and starts[-1] - starts[0] < _BACKOFF_SECONDS:
            yield f"eviction without a gain: {name} is refused again and again, and evicts {victim.name}"

    def _judge_node(self, pod):
        row = self._rejected[pod.node]
        if STAGED_REJECTION in pod.failure and pod.uid not in row:
            row[pod.uid] = pod.signs.bound_at
            recent = [at for at in row.values() if pod.signs.bound_at - at < _REJECTION_SECONDS]
            if len(recent) > _MOST_REJECTIONS:
                yield f"{pod.node} has rejected {len(recent)} pods in a row, and still gets more"
        elif pod.phase == "Running" and row and pod.signs.bound_at >= max(row.values()):
            row.clear()
