"""Each quota's limits and their use, as plain records for JSON and as a table."""

import msgspec
from rich.console import Group, RenderableType
from rich.table import Table

from allot.reports.terminal import plain
from scheduler.core.constraints.quota.usage import QuotaLimit, read_limits, warning_on
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.quota import Quota


class LimitUse(msgspec.Struct, frozen=True, kw_only=True):
    resource: str
    used: float
    limit: float
    unit: str
    unknown_pods: int  # Pods that use the resource, in an amount that cannot be read.


class QuotaUse(msgspec.Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    scopes: list[str]
    limits: list[LimitUse]
    warning: str


class QuotaUses(msgspec.Struct, frozen=True, kw_only=True):
    quotas: list[QuotaUse]


def quota_uses(view: View) -> QuotaUses:
    uses = (
        QuotaUse(
            namespace=quota.namespace,
            name=quota.name,
            scopes=[str(scope) for scope in quota.scopes],
            limits=[_limit_use(view, each) for each in read_limits(quota, view.vendors)],
            warning=warning_on(quota, view.vendors),
        )
        for quota in sorted(view.facts(Quota).values(), key=lambda quota: (quota.namespace, quota.name))
    )
    return QuotaUses(quotas=[use for use in uses if use.limits or use.warning])


def _limit_use(view: View, limit: QuotaLimit) -> LimitUse:
    return LimitUse(
        resource=limit.resource,
        used=limit.in_units(limit.used(view, Plane.BOTH)),
        limit=limit.in_units(limit.limit),
        unit=limit.unit,
        unknown_pods=limit.unknown(view, Plane.BOTH),
    )


def draw_quotas(uses: QuotaUses) -> RenderableType:
    if not uses.quotas:
        return plain("No ResourceQuota limits device memory or cores.")
    table = Table(box=None, pad_edge=False)
    for heading in ("NAMESPACE", "QUOTA", "RESOURCE", "USED", "LIMIT", "UNIT", "SCOPES"):
        table.add_column(
            heading, justify="right" if heading in ("USED", "LIMIT") else "left", overflow="fold"
        )
    notes = []
    for quota in uses.quotas:
        path = f"{quota.namespace}/{quota.name}"
        if quota.warning:
            notes.append(f"{path}: {quota.warning}")
        for use in quota.limits:
            cells = (quota.namespace, quota.name, use.resource, use.used, use.limit, use.unit)
            style = _style_of(use)
            table.add_row(*(plain(str(cell), style) for cell in cells), plain(", ".join(quota.scopes)))
            if use.unknown_pods:
                notes.append(f"{path}: {use.unknown_pods} pod(s) take an unknown amount of {use.resource}.")
    return Group(table, *(plain(f"! {note}", "red") for note in notes))


def _style_of(use: LimitUse) -> str:
    if use.used > use.limit:
        return "red"
    return "yellow" if use.used == use.limit else ""
