"""What the page says of pods: why they wait, which a search finds, and the one that is selected.

All of it comes from one frame and from the code of `allot why`, so that no two figures disagree.
"""

import time
from collections import defaultdict

from allot.dashboard.feeds import Frame
from allot.reports.why import explain_briefly, explain_in
from runtime.settings import Settings
from scheduler.core.pending import shape_of, waiting_pods
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.fact import Json
from schemas.pod import Pod

_MOST_GROUPS = 30
_MOST_PODS = 8  # That are named in a group.
_EXPLAINING_SECONDS = 1


def page_details(frame: Frame, settings: Settings, search: str, selected: str) -> Json:
    view = frame.picture.view
    found = [key for key, pod in view.pods.items() if search.lower() in pod.path.lower()]
    waiting = waiting_pods(view, found)
    return {
        "waiting": _waiting_groups(frame, settings, waiting),
        "others": _pod_list(_not_drawn(view, found, waiting) if search else []),
        "why": _why(frame, settings, selected) if selected else None,
    }


def _waiting_groups(frame: Frame, settings: Settings, waiting: list[Pod]) -> list[Json]:
    """Group pods by why they wait now. A pod's own condition tells of its last attempt."""
    alike = defaultdict(list)
    for pod in sorted(waiting, key=lambda pod: pod.path):
        alike[shape_of(pod, frame.picture.view.policy), pod.scheduler, pod.condition.message].append(pod)
    by_cause: dict[tuple[str, str], list[str]] = defaultdict(list)
    unexplained = []
    deadline = time.monotonic() + _EXPLAINING_SECONDS
    for pods in sorted(alike.values(), key=len, reverse=True):
        paths = [pod.path for pod in pods]
        if len(by_cause) < _MOST_GROUPS and time.monotonic() < deadline:
            why = explain_briefly(frame.picture, pods[0], settings, frame.at)
            by_cause[why.reason or "In the queue", why.message] += paths
        else:
            unexplained += paths
    groups = sorted(by_cause.items(), key=lambda group: -len(group[1]))
    if unexplained:
        groups.append((("More", "Select or search for one to see why it waits."), unexplained))
    return [{"reason": reason, "message": message, **_pod_list(paths)} for (reason, message), paths in groups]


def _not_drawn(view: View, found: list[str], waiting: list[Pod]) -> list[str]:
    """Return the pods that are on no card and not pending, such as gated ones and other schedulers'."""
    on_cards = {key for key in found if key in view.seats and view.seats[key].grants}
    return [view.pods[key].path for key in set(found) - on_cards - {pod.key for pod in waiting}]


def _pod_list(paths: list[str]) -> Json:
    return {"pods": sorted(paths)[:_MOST_PODS], "count": len(paths)}


def _why(frame: Frame, settings: Settings, path: str) -> object:
    try:
        return explain_in(frame.picture, path, settings, frame.at)
    except InputError as error:
        return {"pod": path, "error": str(error)}
