"""What the page shows of one frame."""

from collections.abc import Iterator

import msgspec

from allot.dashboard.feeds import Frame
from allot.reports.quotas import quota_uses
from allot.reports.top import occupancy
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.index import GangIndex
from scheduler.core.view.view import View
from schemas.fact import Json


def page_content(frame: Frame) -> Json:
    view = frame.picture.view
    return {
        **msgspec.structs.asdict(occupancy(view)),
        "gangs": sorted(_gangs(view), key=lambda gang: (not gang["waiting"], gang["name"])),
        "quotas": quota_uses(view).quotas,
        "at": frame.at,
        "span": frame.span,
        "notice": frame.notice,
    }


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
