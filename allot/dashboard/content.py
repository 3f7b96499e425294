"""What the page shows of one frame."""

from collections.abc import Iterator

import msgspec

from allot.dashboard.feeds import Frame
from allot.reports.queues import queue_uses
from allot.reports.quotas import quota_uses
from allot.reports.top import occupancy
from scheduler.core.fit.filters import in_pool
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.index import GangIndex
from scheduler.core.pauses import pauses_in
from scheduler.core.view.view import View
from schemas.fact import Json
from schemas.node import Node

_DOWN = {"node.kubernetes.io/not-ready": "not ready", "node.kubernetes.io/unreachable": "unreachable"}


def page_status(frame: Frame) -> Json:
    return {
        "at": frame.at,
        "version": frame.version,
        "notice": " ".join(
            filter(None, (*(each.sentence for each in pauses_in(frame.picture.view)), frame.notice))
        ),
        "stale": frame.stale,
        "updated_at": frame.picture.freshness.current_at,
    }


def page_content(frame: Frame) -> Json:
    view = frame.picture.view
    return {
        **msgspec.structs.asdict(occupancy(view, frame.at)),
        "gangs": sorted(_gangs(view), key=lambda gang: (not gang["waiting"], gang["name"])),
        "quotas": quota_uses(view).quotas,
        "queue_tree": queue_uses(view),
        "restrictions": list(_restrictions(view)),
        "span": frame.span,
        **page_status(frame),
    }


def _restrictions(view: View) -> Iterator[Json]:
    """Name the nodes whose free room is not for every pod."""
    for node in view.facts(Node).values():
        taints = [taint for taint in node.taints if taint.effect != "PreferNoSchedule"]
        closed = [_DOWN[taint.key] for taint in taints if taint.key in _DOWN]
        if node.unschedulable:
            closed.append("cordoned")
        if not in_pool(node, view.policy):
            closed.append("outside Allot's pool")
        if closed or taints:
            yield {"node": node.name, "closed": sorted(set(closed)), "taints": taints}


def _gangs(view: View) -> Iterator[Json]:
    for name in view.index(GangIndex).roles:
        gang = read_gang(view, name)
        if gang.pods and not gang.is_nominal:
            yield {
                "name": name.path,
                "minimum": gang.minimum,
                "placed": len(gang.present),
                "waiting": len(gang.waiting),
                "holding": sum(1 for member in gang.waiting if member.key in view.holds),
                "pods": [pod.path for pod in gang.pods],
            }
