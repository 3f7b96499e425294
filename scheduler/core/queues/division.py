"""Divides an amount of one resource among sibling queues, in integers."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from schemas.queues.queue import UNLIMITED

ALL_USE = 10**6  # Past use is a part of the cluster, in millionths.


class Sibling(NamedTuple):
    want: int  # Its demand, up to its limit.
    quota: int = 0
    weight: int = 1
    priority: int = 0
    past_use: int = 0


def by_quota_and_weight(amount: int, siblings: Sequence[Sibling], unit: int) -> list[int]:
    """KAI's division: quotas first, then the rest by priority and weight, in whole units.

    The siblings are the oldest first. Quotas are not scaled down, so shares can add up to more than there is.
    """
    shares = [min(each.want, amount if each.quota >= UNLIMITED else each.quota) for each in siblings]
    rest = amount - sum(shares)
    dropped: dict[int, Fraction] = {}  # What rounding took from a sibling's last portion.
    for priority in sorted({each.priority for each in siblings}, reverse=True):
        peers = [i for i, each in enumerate(siblings) if each.priority == priority]
        has_spare = True
        while has_spare and rest > 0:
            peers = [i for i in peers if shares[i] < siblings[i].want]
            claims = _claims([siblings[i] for i in peers])
            pot, whole, has_spare = rest, sum(claims), False
            for i, claim in zip(peers, claims, strict=True) if whole else ():
                lack = siblings[i].want - shares[i]
                if lack * whole <= pot * claim:
                    given, has_spare = lack, has_spare or lack * whole < pot * claim
                    dropped.pop(i, None)
                else:
                    units, remainder = divmod(pot * claim, whole * unit)
                    given = units * unit
                    if remainder:
                        dropped[i] = Fraction(remainder, whole)
                shares[i] += given
                rest -= given
    for i in sorted(dropped, key=lambda i: (-siblings[i].priority, -dropped[i], i)) if rest > 0 else ():
        given = min(unit, rest)
        shares[i] += given
        rest -= given
    return shares


def _claims(hungry: Sequence[Sibling]) -> list[int]:
    """A queue's part of the weights counts twice, less its part of the cluster in the past."""
    weights = sum(each.weight for each in hungry)
    return [max(0, 2 * each.weight * ALL_USE - each.past_use * weights) for each in hungry]


def by_weight(amount: int, siblings: Sequence[Sibling]) -> list[int]:
    """The division of Volcano's proportion plugin. A quota is a floor, and is not added to the portion."""
    shares = [0 if each.want else each.quota for each in siblings]
    hungry = [i for i, each in enumerate(siblings) if each.want]
    while hungry:
        rest = max(0, amount - sum(shares))
        claims = _claims([siblings[i] for i in hungry])
        whole, before = sum(claims) or 1, list(shares)
        for i, claim in zip(hungry, claims, strict=True):
            shares[i] = max(min(shares[i] + rest * claim // whole, siblings[i].want), siblings[i].quota)
        unfinished = [i for i in hungry if shares[i] < siblings[i].want]
        hungry = [] if shares == before else unfinished
    return shares
