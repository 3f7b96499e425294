"""Keeps a pod that makes Allot fail from ending each worker in turn, or from holding up other pods."""

import logging
from collections.abc import Sequence

from prometheus_client import Counter

from scheduler.core.decide import decide
from scheduler.core.plan import Decision
from scheduler.core.reasons import Wait
from scheduler.core.view.view import View
from schemas.decisions import SCHEDULER_ERROR
from schemas.ledger import WHOLE_ROAD, Lane
from schemas.pod import Condition

RETRY_SECONDS = 60

FAILED = Counter("allot_decisions_failed_total", "Rounds and orders that were set aside after an error.")
log = logging.getLogger(__name__)


class SetAside:
    """Surrounds the work on one subject. A generator would cost more than most of that work."""

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, Exception):
            FAILED.inc()
            log.error("set aside work that failed", exc_info=error, extra={"subject": self._subject})
        return isinstance(error, Exception)


def decide_or_set_aside(view: View, keys: Sequence[str], now: float, lane: Lane = WHOLE_ROAD) -> Decision:
    try:
        return decide(view, keys, now, lane)
    except Exception as error:  # noqa: BLE001  It is logged, with its traceback.
        return set_aside(view, keys, now, f"with {type(error).__name__}", error)


def set_aside(
    view: View, keys: Sequence[str], now: float, how: str, error: Exception | None = None
) -> Decision:
    """Return the decision that parks a shape for a while, and tells its pods `how` Allot failed."""
    FAILED.inc()
    pods = [view.pods[key].path for key in keys if key in view.pods]
    log.error("set aside a shape: Allot failed on it %s", how, exc_info=error, extra={"pods": pods})
    message = f"Allot failed on this pod {how}, and will try again. See the workers' logs"
    condition = Condition(reason=SCHEDULER_ERROR, message=message)
    return Decision(wait=Wait(condition=condition, alarm=now + RETRY_SECONDS))
