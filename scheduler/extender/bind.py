"""/bind: commits a reservation, and follows it until the binders have bound the pod or taken it back."""

import asyncio
from contextlib import suppress

from runtime.service import wait_for_event
from scheduler.commits import transaction_for
from scheduler.extender.filter import judging
from scheduler.extender.wire import BindCall
from scheduler.ledger import JournalGapError, LedgerLostError
from scheduler.ledger.connection import REDIS_ERRORS
from scheduler.sending import send
from scheduler.session import Session
from schemas import keys
from schemas.errors import InputError
from schemas.ledger import Commit, Entry
from schemas.orders import Void, ticket_for
from schemas.pod import Pod
from schemas.seat import read_setback

NOT_READY = "Allot's ledger is not ready; see /readyz of the extender"

_SHARE_FOR_VOIDING = 0.25
_PAUSE_SECONDS = 0.25


class Attachment:
    """The session of the moment, and who waits for news of which pod."""

    def __init__(self) -> None:
        self.session: Session | None = None
        self._waiters: dict[str, set[asyncio.Event]] = {}

    async def keep(self, session: Session) -> None:
        self.session = session
        session.mirror.listeners.append(self._tell)
        try:
            await asyncio.Event().wait()
        finally:
            self.session = None

    def now(self) -> float:
        if self.session is None:
            raise InputError(NOT_READY)
        return self.session.ledger.clock.now()

    async def news_of(self, key: str) -> None:
        """Wait a moment, or less if the pod or its seat changes."""
        waiters, event = self._waiters.setdefault(key, set()), asyncio.Event()
        waiters.add(event)
        try:
            await wait_for_event(event, _PAUSE_SECONDS)
        finally:
            waiters.remove(event)
            if not waiters:
                del self._waiters[key]

    def _tell(self, entry: Entry) -> None:
        for change in entry.changes if self._waiters else ():
            for event in self._waiters.get(change.key, ()):
                event.set()


class Binding:
    """Each step reads the ledger of that moment, so a rebuilt one is followed like any other."""

    def __init__(self, attachment: Attachment, call: BindCall) -> None:
        self._attachment, self._call, self._key = attachment, call, f"{Pod.kind()}/{call.pod_uid}"
        self._first_seen: Pod | None = None

    async def run(self, seconds: float) -> None:
        """Return once the pod is seen bound. Otherwise raise InputError, within `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds * (1 - _SHARE_FOR_VOIDING)):
                while not self._is_bound():
                    await self._reserve_or_wait()
                return
        refusal = self._why_late(seconds)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds * _SHARE_FOR_VOIDING):
                while not self._is_bound() and await self._void(refusal):
                    await self._attachment.news_of(self._key)
        if not self._is_bound():
            raise InputError(refusal)

    def _find(self) -> tuple[Session, Pod] | None:
        session = self._attachment.session
        pod = session.mirror.view.pods.get(self._key) if session else None
        return (session, pod) if session and pod else None

    def _is_bound(self) -> bool:
        found = self._find()
        node = found[1].node if found else ""
        if node and node != self._call.node:
            raise InputError(f"the pod is already bound to {node}")
        return bool(node)

    async def _reserve_or_wait(self) -> None:
        found = self._find()
        if found is None or self._key in found[0].mirror.view.seats:
            await self._attachment.news_of(self._key)
            return
        session, pod = found
        self._first_seen = self._first_seen or pod
        setback = read_setback(pod.uid, pod.annotations)
        if setback and pod.annotations[keys.SETBACK] != self._first_seen.annotations.get(keys.SETBACK):
            raise InputError(setback.message)
        if pod.deleted is not None:
            raise InputError("the pod is being deleted")
        view = session.mirror.view
        with judging(view, pod, session.ledger.clock.now()) as judge:
            plan = judge.reserve(self._call.node)
        try:
            await session.ledger.commit(
                Commit(position=view.position, transactions=(transaction_for(view, plan),))
            )
            await session.mirror.catch_up((await session.ledger.status()).position)
        except (LedgerLostError, JournalGapError, *REDIS_ERRORS):
            await self._attachment.news_of(self._key)

    def _why_late(self, seconds: float) -> str:
        if self._attachment.session is None:
            return NOT_READY
        if self._find() is None:
            return f"pod {self._call.pod_namespace}/{self._call.pod_name} is gone, or has not reached Allot"
        return f"node {self._call.node} did not take the pod in {seconds:g} s"

    async def _void(self, message: str) -> bool:
        """Return whether there still is a reservation to take back."""
        found = self._find()
        seat = found[0].mirror.view.seats.get(self._key) if found else None
        if found is None or seat is None or not seat.order:
            return False
        ticket = ticket_for(found[1], seat.order, seat.version)
        await send(found[0], Void(ticket=ticket, node=seat.node, message=message, avoid_node=True))
        return True
