"""Adds what the pods use to the sums that Kubernetes keeps. Without queues it does nothing."""

import logging
from collections import deque
from collections.abc import Iterable

from scheduler.core.queues.accounts import Accounts, accounts_of
from scheduler.core.queues.past_use import added_up, saved_usage
from scheduler.core.queues.uses import Use, Uses
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.ledger import Table
from schemas.orders import SaveUsage
from schemas.queues.dialects import QUEUES
from schemas.queues.usage import NO_SUMS, Usage

_SUBJECT = "usage"
_MOST_UNSAVED = 100_000  # Uses that have ended. While nothing can be saved, the oldest are forgotten.
_QUEUE_KEYS = tuple(f"{each.kind()}/" for each in QUEUES)

log = logging.getLogger(__name__)


class UsageSaves(Reconciler):
    """A new leader takes over nothing: the sums say how far they reach, and each pod when it started."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._uses: Uses | None = None  # While there are queues.
        self._changed: set[str] = set()
        self._ended = deque[Use](maxlen=_MOST_UNSAVED)
        self._since = 0  # How far the sums reach or, without any, when they are to begin.
        self._warned_of = ""

    def on_change(self, table: Table, key: str) -> None:
        if self._uses or key.startswith(_QUEUE_KEYS):
            self._changed.add(key)
            self.enqueue(_SUBJECT)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        changed, self._changed = self._changed, set()
        accounts = accounts_of(self.view)
        if not (accounts and accounts.tree.queues):
            self._uses = None
            self._ended.clear()
            return
        if self._uses is None:
            self._uses, self._since = Uses(), int(now)
        self._ended += self._uses.note(self.view, changed, now)
        usage = saved_usage(self.view)
        if usage and usage.problem:
            self._warn_of(usage)
            return
        self._since = usage.sums.until if usage and usage.sums.until else self._since
        while self._ended and self._ended[0].end <= self._since:
            self._ended.popleft()
        due = self._since + self.view.policy.usage_save_seconds
        if now < due:
            self.enqueue(subject, due)
        elif self._has_news(self._uses, usage):
            uses = self._uses
            yield DesiredOrder(f"usage {self._since}", lambda: self._order(uses, accounts, int(now)))

    def _has_news(self, uses: Uses, usage: Usage | None) -> bool:
        is_fading = usage is not None and bool(usage.sums.past_use.queues)
        return bool(uses.open or self._ended or is_fading)

    def _order(self, uses: Uses, accounts: Accounts, until: int) -> SaveUsage:
        usage = saved_usage(self.view)
        old = usage.sums if usage else NO_SUMS
        sums = added_up(old, [*self._ended, *uses.open.values()], accounts, self._since, until)
        return SaveUsage(seen=old.until, sums=sums)

    def _warn_of(self, usage: Usage) -> None:
        if self._warned_of != usage.version:
            self._warned_of = usage.version
            log.warning(
                "past use is neither saved nor applied, since Usage %s cannot be read: %s. "
                "Correct it, or delete it to start from zero",
                usage.name,
                usage.problem,
            )
