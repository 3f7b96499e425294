"""The ledger in memory: the model that the Lua is tested against, and the ledger of tools without servers."""

from collections import Counter, deque
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from itertools import takewhile

import msgspec

from scheduler.ledger import JOURNAL_LENGTH, JournalGapError
from scheduler.ledger.memory_queue import MemoryQueue
from schemas.ledger import (
    NO_WAKEUP,
    Booking,
    Change,
    Claim,
    Commit,
    Delivery,
    Edit,
    Entry,
    Listed,
    Status,
    Table,
    Transaction,
    Update,
    Wakeup,
)

_decode_booking = msgspec.json.Decoder(Booking).decode
_NO_BOOKING = Booking(body="", amounts={}, now=False, next=False)


@dataclass
class _Move:
    """What a set of edits does to one key."""

    key: str
    booking: Booking
    flagged: int
    delta: Counter[str]


class MemoryLedger:
    def __init__(self, life: str = "memory", journal_length: int = JOURNAL_LENGTH) -> None:
        self.life = life
        self._epoch = ""
        self._position = self._horizon = self._applied = 0
        self._journal_length = journal_length
        self._journal: deque[Entry] = deque()
        self._heads: dict[str, Update] = {}
        self._floors: dict[str, str] = {}
        self._lists: dict[str, Listed] = {}
        self._unlisted: set[str] = set()
        self._arrived: set[int] = set()
        self._bookings: dict[str, Booking] = {}
        self._flags: dict[str, int] = {}
        self._counters: dict[str, int] = {}
        self._stamps: dict[str, int] = {}
        self._verdicts: dict[str, str] = {}
        self._queue = MemoryQueue(self._drop_verdict, self._verdicts.__contains__)
        self._changes: list[Change] = []
        self._touched: set[str] = set()

    async def status(self) -> Status:
        return Status(
            life=self.life,
            epoch=self._epoch,
            position=self._position,
            applied=self._applied,
            unlisted=len(self._unlisted),
            queued=len(self._queue.places),
        )

    async def adopt(self, epoch: str, kinds: list[str], sequence: int) -> None:
        if not self._epoch:
            self._epoch, self._unlisted, self._applied = epoch, set(kinds), sequence

    async def apply(self, delivery: Delivery) -> bool:
        for update in delivery.updates:
            self._apply(self._timed(update, delivery.now))
        for listed in delivery.lists:
            if listed.kind not in self._lists or listed.sequence > self._lists[listed.kind].sequence:
                self._lists[listed.kind] = listed
        self._arrived.update(sequence for sequence in delivery.sequences if sequence > self._applied)
        while self._applied + 1 in self._arrived:
            self._applied += 1
            self._arrived.remove(self._applied)
        for kind in sorted(self._lists):
            if self._lists[kind].sequence <= self._applied:
                self._sweep(self._lists.pop(kind))
        self._queue.wake_stirred(self._touched)
        self._write_journal()
        return False

    async def claim(self, owner: str, limit: int, now: float, wake: Wakeup = NO_WAKEUP) -> Claim | None:
        if not self._epoch or self._unlisted:
            return None
        self._queue.expire(owner, now, wake)
        self._queue.wake_stirred(())
        self._write_journal()
        return self._queue.claim(owner, limit, now, self._position)

    async def commit(self, commit: Commit) -> int:
        accepted = len(list(takewhile(lambda each: self._accept(each, commit.position), commit.transactions)))
        if commit.note:
            self._record(Table.NOTE, str(accepted), commit.note)
        self._queue.wake_stirred(self._touched)
        shape, sleep = commit.shape, commit.sleep if accepted == len(commit.transactions) else None
        if self._queue.release(shape, commit.owner, waits=sleep is not None):
            if sleep and self._queue.has_members(shape):
                self._verdicts[shape] = sleep.verdict
                self._record(Table.VERDICT, shape, sleep.verdict)
                missed = self._outdated((*sleep.signals, shape), commit.position)
                self._queue.park(shape, sleep, commit.position, missed=missed)
            else:
                self._queue.retry(shape, fruitless=bool(commit.transactions) and not accepted)
        self._write_journal()
        return accepted

    async def read(self, after: int, wait_seconds: float = 0) -> list[Entry]:
        entries = list(takewhile(lambda entry: entry.position > after, reversed(self._journal)))[::-1]
        if entries and entries[0].position - len(entries[0].changes) != after:
            raise JournalGapError
        return entries

    async def snapshot(self) -> Entry:
        tables = {
            Table.FACT: {key: head.body for key, head in self._heads.items() if head.body},
            Table.BOOKING: {key: booking.body for key, booking in self._bookings.items()},
            Table.VERDICT: self._verdicts,
        }
        changes = (Change(t, key, msgspec.Raw(body)) for t in tables for key, body in tables[t].items())
        return Entry(life=self.life, position=self._position, changes=tuple(changes), work=True)

    async def snapshot_pages(self) -> AsyncIterator[Entry]:
        yield await self.snapshot()

    async def counters(self) -> dict[str, int]:
        return dict(self._counters)

    def drop_tombstones(self) -> None:
        """For a caller whose changes come in order, and who ends no lists."""
        self._heads = {key: head for key, head in self._heads.items() if head.body}

    def _timed(self, update: Update, now: int) -> Update:
        if not update.timed:
            return update
        old = self._heads.get(update.key)
        if old and old.timed == update.timed:
            now = msgspec.json.decode(old.body).get("first_seen", now)
        return (
            msgspec.structs.replace(update, body=f'{update.body[:-1]},"first_seen":{now}}}')
            if now
            else update
        )

    def _apply(self, update: Update) -> None:
        old = self._heads.get(update.key)
        if old is None:
            if update.seen >= self._floors.get(update.key.partition("/")[0], ""):
                self._set_fact(update)
                self._heads[update.key] = update
            return
        if update.version > old.version:
            self._set_fact(update)
        newest = update if update.version > old.version else old
        self._heads[update.key] = msgspec.structs.replace(newest, seen=max(old.seen, update.seen))

    def _sweep(self, listed: Listed) -> None:
        self._floors[listed.kind] = max(listed.version, self._floors.get(listed.kind, ""))
        heads = (head for key, head in self._heads.items() if key.startswith(f"{listed.kind}/"))
        for _, key in sorted((head.seen, head.key) for head in heads if head.seen < listed.version):
            self._set_fact(Update(key=key, version="", seen=""))
            del self._heads[key]
        self._unlisted.discard(listed.kind)

    def _set_fact(self, update: Update) -> None:
        key, old = update.key, self._heads.get(update.key)
        if not (update.body or (old and old.body)):
            return
        self._record(Table.FACT, key, update.body)
        self._touched.add(key)
        if not old or old.digest != update.digest:
            self._touched.update(update.signals, old.signals if old else ())
        booking = self._bookings.get(key)
        reserved = booking and booking.token and booking.token == update.token
        held = booking and not booking.now and update.shape and not update.booking
        if not (reserved or held):
            for move in self._weigh([Edit(key=key, booking=update.booking)]):
                self._write(move)
        self._requeue(key, update)

    def _accept(self, transaction: Transaction, position: int) -> bool:
        if self._outdated((*(edit.key for edit in transaction.edits), *transaction.guards), position):
            return False
        moves = self._weigh(transaction.edits)
        delta: Counter[str] = Counter()
        for move in moves:
            delta.update(move.delta)
        for ceiling in transaction.ceilings:
            for plane in ("next",) if ceiling.next_only else ("now", "next"):
                counter = f"{plane}:{ceiling.counter}"
                if self._counters.get(counter, 0) + delta[counter] > ceiling.limit:
                    return False
        for move in moves:
            self._write(move)
            self._requeue(move.key, self._heads.get(move.key))
        return True

    def _weigh(self, edits: Iterable[Edit]) -> list[_Move]:
        moves: dict[str, _Move] = {}

        def move_of(key: str) -> _Move:
            if key not in moves:
                moves[key] = _Move(
                    key, self._bookings.get(key, _NO_BOOKING), self._flags.get(key, 0), Counter()
                )
                _count(moves[key], -1)
            return moves[key]

        for edit in edits:
            move = move_of(edit.key)
            for victim in move.booking.victims:
                move_of(victim).flagged -= 1
            move.booking = _decode_booking(edit.booking) if edit.booking else _NO_BOOKING
            for victim in move.booking.victims:
                move_of(victim).flagged += 1
        for move in moves.values():
            _count(move, 1)
        return list(moves.values())

    def _write(self, move: _Move) -> None:
        old, new = self._bookings.get(move.key, _NO_BOOKING), move.booking
        for counter, amount in move.delta.items():
            _store(self._counters, counter, self._counters.get(counter, 0) + amount)
        if old.signals != new.signals or any(move.delta.values()):
            self._touched.update(old.signals, new.signals)
        if any(amount < 0 for amount in move.delta.values()):
            self._touched.update(old.frees)
        if move.flagged != self._flags.get(move.key, 0):
            _store(self._flags, move.key, move.flagged)
            self._touched.add(move.key)
        if new != old:
            self._bookings[move.key] = new
            if new is _NO_BOOKING:
                del self._bookings[move.key]
            self._record(Table.BOOKING, move.key, new.body)
            self._touched.add(move.key)

    def _requeue(self, key: str, head: Update | None) -> None:
        shape, rank = (head.shape, head.rank) if head else ("", "")
        if shape and key in self._bookings:
            shape = self._bookings[key].shape
        self._touched |= self._queue.place(key, shape, rank)

    def _outdated(self, signals: Iterable[str], position: int) -> bool:
        return position < self._horizon or any(self._stamps.get(signal, 0) > position for signal in signals)

    def _drop_verdict(self, shape: str) -> None:
        if self._verdicts.pop(shape, None):
            self._record(Table.VERDICT, shape, "")

    def _record(self, table: Table, key: str, body: str) -> None:
        self._changes.append(Change(table, key, msgspec.Raw(body or "null")))

    def _write_journal(self) -> None:
        if self._changes:
            self._position += len(self._changes)
            self._stamps.update(dict.fromkeys(self._touched, self._position))
            changes, work = tuple(self._changes), self._queue.has_work
            self._journal.append(Entry(life=self.life, position=self._position, changes=changes, work=work))
        self._changes.clear()
        self._touched.clear()
        if self._position - self._horizon > self._journal_length + self._journal_length // 100:
            self._horizon = self._position - self._journal_length
            while self._journal[0].position <= self._horizon:
                self._journal.popleft()
            self._stamps = {signal: stamp for signal, stamp in self._stamps.items() if stamp > self._horizon}


def _count(move: _Move, sign: int) -> None:
    booking = move.booking
    for plane, counts in (("now", booking.now), ("next", booking.next and not move.flagged)):
        if counts:
            move.delta.update({f"{plane}:{name}": sign * amount for name, amount in booking.amounts.items()})


def _store(table: dict[str, int], name: str, amount: int) -> None:
    if amount:
        table[name] = amount
    else:
        table.pop(name, None)
