"""Keeps a pod that makes the core or an errand fail from ending each worker in turn."""

import logging
from collections.abc import Sequence

from prometheus_client import Counter

from scheduler.core.decide import decide
from scheduler.core.plan import Decision, Wait
from scheduler.core.view import View
from schemas.decisions import SCHEDULER_ERROR
from schemas.pod import Condition

RETRY_SECONDS = 60

FAILED = Counter("allot_decisions_failed_total", "Rounds and orders that were set aside after an error.")
log = logging.getLogger(__name__)


class SetAside:
    """The dispatcher's guard. A class, since a generator would cost more than most errands do."""

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, Exception):
            FAILED.inc()
            log.error("set aside an order", exc_info=error, extra={"subject": self._subject})
        return isinstance(error, Exception)


def decide_or_set_aside(view: View, keys: Sequence[str], now: float) -> Decision:
    try:
        return decide(view, keys, now)
    except Exception as error:
        FAILED.inc()
        log.exception(
            "set aside a shape", extra={"pods": [view.pods[k].path for k in keys if k in view.pods]}
        )
        message = (
            f"Allot failed on this pod with {type(error).__name__}, and will try again. See the workers' logs"
        )
        return Decision(
            wait=Wait(condition=Condition(reason=SCHEDULER_ERROR, message=message), alarm=now + RETRY_SECONDS)
        )
