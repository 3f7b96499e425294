"""Seeded runs of the Lua ledger, in step with the in-memory one, and checked against plain sums."""

import json
import random
from collections import Counter

import msgspec
import pytest

from scheduler.ledger.memory import MemoryLedger
from scheduler.ledger.redis import RedisLedger
from schemas.fact import sortable
from schemas.ledger import (
    Booking,
    Ceiling,
    Commit,
    Delivery,
    Edit,
    Listed,
    Sleep,
    Table,
    Transaction,
    Update,
    Wakeup,
)
from schemas.quantity import LARGEST_AMOUNT
from schemas.text import to_json

LIMIT = 10
COUNTERS = ("a", "b")
WORKERS = ("w1", "w2", "w3")


def booking(counter, amount, stage, at=0, **fields):
    body = json.dumps({"counter": counter, "amount": amount, "stage": stage, "at": at, **fields})
    planes = {"now": stage != "held", "next": stage != "terminating"}
    return to_json(Booking(body=body, amounts={counter: amount}, frees=("room",), **planes, **fields))


class Run:
    """A cluster's events, delivered late, twice and out of order, while three workers commit on old views."""

    def __init__(self, seed, lua, memory):
        self.random, self.lua, self.memory = random.Random(seed), lua, memory
        self.clock = self.version = self.sequence = 0
        self.truth = {}  # key -> its newest update
        self.messages, self.undelivered = [], []
        self.claims, self.positions = {}, [0]
        self.tables = {table: {} for table in Table}  # As the journal tells them.
        self.accepted = self.refused = 0

    async def both(self, method, *arguments):
        result = await getattr(self.lua, method)(*arguments)
        assert result == await getattr(self.memory, method)(*arguments), method
        return result

    def publish(self, *updates, listed=False):
        self.sequence += 1
        end = Listed(kind="pod", version=sortable(str(self.version)), sequence=self.sequence)
        message = Delivery(
            updates=updates, sequences=(self.sequence,), now=self.sequence, lists=(end,) if listed else ()
        )
        self.messages.append(message)
        self.undelivered.append(message)

    def change(self, key, *, missed=False, **fields):
        self.version += 1
        version = sortable(str(self.version))
        update = Update(key=key, version=version, seen=version, **fields)
        self.truth[key] = update
        if not update.body:
            del self.truth[key]
        if not missed:
            self.publish(update)

    async def create(self):
        shape, tier = self.random.choice([("s1", 1), ("s2", 1), ("s3", 2)])
        key = f"pod/{self.version}"
        self.change(key, body=f'{{"v":{self.version}}}', shape=shape, rank=f"{tier}:{key}")

    async def create_bound(self):
        """As by another scheduler. Its counter has no ceiling."""
        text = booking("c", self.random.randint(1, 6), self.random.choice(["bound", "terminating"]))
        self.change(f"pod/{self.version}", body="{}", booking=text, digest="d", signals=("room",))

    async def evolve(self):
        if not self.truth:
            return
        key, body = self.random.choice(sorted(self.truth)), f'{{"v":{self.version}}}'
        old, booked = self.truth[key], self.tables[Table.BOOKING].get(key)
        fate = self.random.choice(["gone", "missed", "touched", "bound", "bound", "terminating"])
        if fate in ("gone", "missed"):
            self.change(key, missed=fate == "missed")
        elif fate == "touched" and old.shape:
            token = self.random.choice(["", (booked or {}).get("token", "")])
            self.change(key, body=body, shape=old.shape, rank=old.rank, token=token, timed=token)
        elif fate != "touched" and booked and booked["stage"] != "held":
            self.change(key, body=body, booking=booking(booked["counter"], booked["amount"], fate))

    async def relist(self):
        self.version += 1
        seen = sortable(str(self.version))
        for update in self.truth.values():
            self.publish(msgspec.structs.replace(update, seen=seen))
        self.publish(listed=True)

    async def deliver(self):
        for _ in range(min(len(self.undelivered), self.random.randint(1, 6))):
            await self.both("apply", self.undelivered.pop(self.random.randrange(len(self.undelivered))))

    async def deliver_together(self):
        """One delivery may hold several versions of a key, in any order."""
        taken = self.random.sample(self.undelivered, min(len(self.undelivered), 8))
        self.undelivered = [message for message in self.undelivered if message not in taken]
        parts = {
            name: tuple(each for message in taken for each in getattr(message, name))
            for name in ("updates", "sequences", "lists")
        }
        await self.both("apply", Delivery(**parts, now=self.sequence))

    async def repeat(self):
        await self.both("apply", self.random.choice(self.messages))

    async def work(self):
        worker = self.random.choice(WORKERS)
        self.clock += self.random.choice([0.1, 0.1, 2, 6])
        if claim := self.claims.pop(worker, None):
            await self.commit(worker, claim)
        else:
            shapes = tuple(self.random.sample(("s1", "s2", "s3", "gone"), self.random.choice((0, 0, 1, 2))))
            wake = Wakeup(shapes=shapes, position=self.random.choice(self.positions[-8:]))
            self.claims[worker] = await self.both("claim", worker, 3, self.clock, wake)

    async def commit(self, worker, claim):
        transactions = tuple(self.transaction(key) for key in claim.keys if self.random.random() < 0.8)
        rest = self.random.choice([0, int(self.clock) + 5])
        sleep = Sleep(verdict='{"why":1}', signals=("room",), alarm=self.clock + 20, rest=rest)
        commit = Commit(
            position=claim.position,
            transactions=transactions,
            owner=worker,
            shape=claim.shape,
            sleep=sleep if self.random.random() < 0.3 else None,
            note="{}",
        )
        accepted = await self.both("commit", commit)
        self.accepted, self.refused = self.accepted + accepted, self.refused + (accepted < len(transactions))
        await self.follow()
        for transaction in transactions[:accepted][-1:]:
            ceiling = transaction.ceilings[0]
            for plane in ("next",) if ceiling.next_only else ("now", "next"):
                assert self.sums()[f"{plane}:{ceiling.counter}"] <= LIMIT
        if accepted and self.random.random() < 0.3:
            assert await self.both("commit", commit) == 0

    def transaction(self, key):
        counter, amount = self.random.choice(COUNTERS), self.random.randint(1, 6)
        bound = [key for key, each in sorted(self.tables[Table.BOOKING].items()) if each["stage"] == "bound"]
        if holds := self.random.random() < 0.3:
            victims = tuple(self.random.sample(bound, min(len(bound), self.random.randint(0, 2))))
            # With its time it differs from an earlier hold. An edit that changes nothing may be repeated.
            text = booking(counter, amount, "held", self.clock, shape=f"solo/{key}", victims=victims)
        else:
            victims, text = (), booking(counter, amount, "reserved", token=f"t{self.clock}")
        ceiling = Ceiling(counter=counter, limit=LIMIT, next_only=holds)
        return Transaction(edits=(Edit(key=key, booking=text),), ceilings=(ceiling,), guards=victims)

    async def follow(self):
        def plain(entries):
            return [
                (
                    entry.position,
                    entry.work,
                    [(c.table, c.key, json.loads(bytes(c.body))) for c in entry.changes],
                )
                for entry in entries
            ]

        while entries := plain(await self.lua.read(self.positions[-1])):
            assert entries == plain(await self.memory.read(self.positions[-1]))[: len(entries)]
            for position, _, changes in entries:
                self.positions.append(position)
                for table, key, body in changes:
                    self.tables[table].pop(key) if body is None else self.tables[table].update({key: body})
        assert await self.both("counters") == self.sums()
        assert self.tables[Table.BOOKING].keys() <= self.tables[Table.FACT].keys()

    def sums(self):
        booked, sums = self.tables[Table.BOOKING], Counter()
        victims = {victim for each in booked.values() for victim in each.get("victims", ())}
        for key, each in booked.items():
            if each["stage"] != "held":
                sums[f"now:{each['counter']}"] += each["amount"]
            if each["stage"] != "terminating" and key not in victims:
                sums[f"next:{each['counter']}"] += each["amount"]
        return sums

    async def settle(self):
        await self.relist()
        while self.undelivered:
            await self.deliver()
        await self.follow()


@pytest.mark.parametrize("seed", range(12))
async def test_the_ledger_follows_the_cluster_whatever_is_repeated_or_reordered(redis, seed):
    run = Run(seed, RedisLedger(redis), MemoryLedger())
    await run.lua.open()
    await run.both("adopt", "1", ["pod"], 0)
    await run.settle()
    steps = {run.create: 4, run.evolve: 5, run.deliver: 5, run.repeat: 2, run.work: 10, run.relist: 0.2}
    steps |= {run.create_bound: 1, run.deliver_together: 1}

    for step in run.random.choices(list(steps), list(steps.values()), k=300):
        await step()
        await run.follow()
    await run.settle()

    assert run.accepted > 3 and run.refused > 3
    for fact in run.tables[Table.FACT].values():
        fact.pop("first_seen", None)
    assert run.tables[Table.FACT] == {key: json.loads(update.body) for key, update in run.truth.items()}
    queued = {key for key, update in run.truth.items() if update.shape}
    queued -= {key for key, each in run.tables[Table.BOOKING].items() if each["stage"] != "held"}
    assert (await run.lua.status()).queued == len(queued)

    run.truth.clear()
    await run.settle()
    await run.repeat()
    await run.both("claim", "late", 1, run.clock + 100)
    lasting = {b"{allot}:meta", b"{allot}:journal", b"{allot}:stamps"}
    assert set(await redis.keys()) == lasting


async def test_one_delivery_may_be_long_and_its_sums_beyond_what_lua_adds_exactly(redis):
    amount, many = LARGEST_AMOUNT + 1, 5000
    await (ledger := RedisLedger(redis)).open()
    text = booking("a", amount, "bound")
    updates = (Update(key=f"pod/{i}", version="1", seen="1", body="{}", booking=text) for i in range(many))

    await ledger.apply(Delivery(updates=tuple(updates)))

    assert await ledger.counters() == {"now:a": many * amount, "next:a": many * amount}
    assert len((await ledger.snapshot()).changes) == 2 * many
