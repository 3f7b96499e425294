"""A view that is kept in step with a ledger's journal."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from scheduler.core.view.view import View
from scheduler.ledger import JournalGapError, Ledger
from schemas.ledger import Claim, Entry
from schemas.policy import Policy


class Mirror:
    """Several tasks may advance it at once."""

    def __init__(self, ledger: Ledger, view: View) -> None:
        self.ledger, self.view = ledger, view
        self.listeners: list[Callable[[Entry], None]] = []  # Each is called after the view has the entry.
        self._furthest = math.inf  # Later entries are left to be read again.
        self._may_follow = asyncio.Event()
        self._may_follow.set()

    @classmethod
    async def load(cls, ledger: Ledger, policy: Policy) -> "Mirror":
        view = View(policy, (await ledger.status()).epoch)
        with view.loading():
            async for page in ledger.snapshot_pages():
                view.follow(page)
        mirror = cls(ledger, view)
        await mirror.catch_up((await ledger.status()).position)
        return mirror

    async def advance(self, wait_seconds: float = 0) -> bool:
        """Follow what the journal has, and return whether there was any."""
        entries = await self.ledger.read(self.view.position, wait_seconds)
        for entry in entries:
            if self.view.position < entry.position <= self._furthest:
                self.view.follow(entry)
                for listener in self.listeners:
                    listener(entry)
        return bool(entries)

    async def catch_up(self, position: int) -> None:
        while self.view.position < position:
            if not await self.advance() and self.view.position < position:
                await self.ledger.status()  # A lost ledger says so here.
                raise JournalGapError

    async def stop_at(self, claiming: Awaitable[Claim | None]) -> Claim | None:
        """Bring the view to the position of a claim that is yet to be made, and let no task pass it."""
        self._furthest = self.view.position
        self._may_follow.clear()
        try:
            if claim := await claiming:
                self._furthest = claim.position
                await self.catch_up(claim.position)
            return claim
        finally:
            self._furthest = math.inf
            self._may_follow.set()

    async def follow_forever(self) -> None:
        while await self._may_follow.wait():
            if not await self.advance(wait_seconds=1):
                await self.ledger.status()  # A lost ledger is silent, and says so only here.
