"""The saved sums of what each queue has used: how shares read them, and how new use is added."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import expm1, log
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.division import ALL_USE
from scheduler.core.queues.uses import Account, Use, gpu_seconds
from scheduler.core.view.view import View
from schemas.fact import sortable
from schemas.queues.usage import FORMAT, NO_SUMS, PastUse, Sums, Total, Usage

MOST_BYTES = 192 * 1024  # For the totals, and again for past use. A fact may have 512 KiB.
OVERFLOW = Account(queue="", namespace="(other)", model="")

_LONGEST_SUM = 1234567890123.456
_T = TypeVar("_T")


def saved_usage(view: View) -> Usage | None:
    """A recreated object can be seen before its namesake's deletion."""
    return max(view.facts(Usage).values(), key=lambda each: sortable(each.version), default=None)


def past_use_in(view: View) -> PastUse:
    """Return what the shares go by. It is the same object until the next is saved."""
    usage = saved_usage(view) if view.policy.past_use_half_life_hours else None
    return (usage.sums if usage else NO_SUMS).past_use


def past_part(past: PastUse, queue: str, resource: str) -> int:
    """Return the part of the cluster that the queue has used lately, in millionths."""
    used, whole = past.queues.get(queue, {}).get(resource, 0), past.cluster.get(resource, 0)
    return round(ALL_USE * min(used / whole, 1)) if whole else 0


def added_up(old: Sums, uses: Sequence[Use], accounts: Accounts, since: int, until: int) -> Sums:
    """Return the sums with the parts of the uses that lie between these two times."""
    half_life = 3600 * accounts.view.policy.past_use_half_life_hours
    return Sums(
        format=FORMAT,
        until=until,
        past_use=_past_use(old.past_use, uses, accounts, half_life, since, until) if half_life else PastUse(),
        totals=_totals(old.totals, gpu_seconds(uses, since, until), until),
    )


def _past_use(
    old: PastUse, uses: Sequence[Use], accounts: Accounts, half_life: float, since: int, until: int
) -> PastUse:
    rate = log(2) / half_life

    def weighed_seconds(start: float, end: float) -> float:
        return (expm1(rate * (end - until)) - expm1(rate * (start - until))) / rate

    def faded(sums: Mapping[str, float]) -> dict[str, float]:
        return {name: amount * 0.5 ** ((until - since) / half_life) for name, amount in sums.items()}

    earlier = faded(old.cluster)
    cluster = {
        name: earlier.get(name, 0) + accounts.total(name) * weighed_seconds(since, until)
        for name in accounts.tree.resources
    }
    queues = defaultdict[str, dict[str, float]](dict, {name: faded(s) for name, s in old.queues.items()})
    for use in uses:
        leaf, (start, end) = accounts.tree.queues.get(use.queue), use.within(since, until)
        if leaf and start < end:
            seconds = weighed_seconds(start, end)
            for sums in (queues[each.id] for each in leaf.path if each.id):
                for name, amount in use.amounts.items():
                    sums[name] = sums.get(name, 0) + amount * seconds
    return _bounded({name: whole for name, whole in cluster.items() if whole}, queues)


def _bounded(cluster: Mapping[str, float], queues: Mapping[str, Mapping[str, float]]) -> PastUse:
    """Forget what is too small to move a share. If there is still too much, the lightest users go."""
    kept = {}
    for queue, sums in queues.items():
        if felt := {name: n for name, n in sums.items() if name in cluster and n * ALL_USE >= cluster[name]}:
            kept[queue] = _rounded(felt)
    heaviest = sorted(kept.items(), key=lambda item: -max(n / cluster[name] for name, n in item[1].items()))
    return PastUse(cluster=_rounded(cluster), queues=dict(_first_that_fit(heaviest, _size)))


def _rounded(sums: Mapping[str, float]) -> dict[str, float]:
    return {name: float(f"{amount:.9g}") for name, amount in sums.items()}


def _totals(old: Iterable[Total], news: Mapping[Account, float], now: int) -> tuple[Total, ...]:
    """Where room runs out, the totals that have been idle longest go, and then new ones share one."""
    totals = {Account(each.queue, each.namespace, each.model): each for each in old}

    def add(account: Account, seconds: float) -> None:
        before = totals[account].gpu_seconds if account in totals else 0
        totals[account] = Total(**account._asdict(), gpu_seconds=round(before + seconds, 3), last_used=now)

    for account, seconds in news.items():
        add(account, seconds)
    # The sort is stable, so that of those in use the established ones stay.
    ranked = sorted((each for key, each in totals.items() if key != OVERFLOW), key=lambda t: -t.last_used)
    kept = list(_first_that_fit(ranked, _most_size))
    dropped = (Account(each.queue, each.namespace, each.model) for each in ranked[len(kept) :])
    if excess := sum(news.get(account, 0) for account in dropped):
        add(OVERFLOW, excess)
    return (*kept, totals[OVERFLOW]) if OVERFLOW in totals else tuple(kept)


def _size(item: object) -> int:
    return len(msgspec.json.encode(item)) + 1


def _most_size(total: Total) -> int:
    """A total must not lose its place by growing a digit."""
    return _size(replace(total, gpu_seconds=_LONGEST_SUM))


def _first_that_fit(items: Iterable[_T], size: Callable[[_T], int]) -> Iterator[_T]:
    room = MOST_BYTES
    for item in items:
        room -= size(item)
        if room < 0:
            return
        yield item
