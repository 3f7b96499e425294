"""A view that is kept in step with a ledger's journal."""

from collections.abc import Callable

from scheduler.core.view.view import View
from scheduler.ledger import JournalGapError, Ledger
from schemas.ledger import Entry
from schemas.policy import Policy


class Mirror:
    """Several tasks may advance it at once."""

    def __init__(self, ledger: Ledger, view: View) -> None:
        self.ledger, self.view = ledger, view
        self.listeners: list[Callable[[Entry], None]] = []  # Each is called after the view has the entry.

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
            if entry.position > self.view.position:
                self.view.follow(entry)
                for listener in self.listeners:
                    listener(entry)
        return bool(entries)

    async def catch_up(self, position: int) -> None:
        while self.view.position < position:
            if not await self.advance() and self.view.position < position:
                await self.ledger.status()  # A lost ledger says so here.
                raise JournalGapError

    async def follow_forever(self) -> None:
        while True:
            if not await self.advance(wait_seconds=1):
                await self.ledger.status()  # A lost ledger is silent, and says so only here.
