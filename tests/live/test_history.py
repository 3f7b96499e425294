"""The relay to HISTORY and `allot record`, on real NATS and Redis."""

import asyncio
import gzip
import json
import os
import socket
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from allot.commands.record import save_history
from allot.recording.download import reached_bus
from allot.recording.reader import Recording
from allot.recording.timeline import view_at
from allot.replay.story import tell
from allot.replay.verify import verify
from allot.sandbox.processes import free_port
from runtime.bus import BUS_ERRORS, LARGEST_MESSAGE
from runtime.service import Process
from scheduler.commits import update_for
from scheduler.history import relay
from scheduler.history.relay import relay_history
from scheduler.history.stream import NAME, Appender, history_stream, read_parcels
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from scheduler.session import Session
from schemas.history import Cursor
from schemas.ledger import Delivery, Listed
from schemas.pod import Pod
from tests.support.builders import a_node, a_pod
from tests.support.cluster import run_allot
from tests.support.history import all_relayed, record_incident, relayed


async def test_a_recording_needs_no_redis_and_holds_no_secret(cluster, tmp_path):
    since, path = time.time(), tmp_path / "incident.jsonl.gz"
    pod = a_pod("p", 3000, annotations={"note": "hunter2"})
    pod["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
    await cluster.create(a_node(annotations={"note": "hunter2"}), pod)
    await cluster.settled()
    await all_relayed(cluster)

    code, output, errors = await run_allot(
        *("record", "--since", f"{since:.3f}", "-o", path, "--json"),
        ALLOT_NATS_URL=cluster.servers.nats_url.replace("//", "//user:hunter2@"),
        ALLOT_REDIS_URL=f"redis://:hunter2@127.0.0.1:{free_port()}",
    )

    assert code == 0, errors
    assert b"hunter2" not in gzip.decompress(path.read_bytes())
    result = verify(Recording(path))
    assert result.same == json.loads(output)["decisions"] > 0
    assert [each.event for each in tell(Recording(path), "p").events][-2:] == ["reserved", "bound"]


async def test_three_workers_with_every_complication_replay_the_same(cluster, tmp_path):
    await record_incident(cluster, path := tmp_path / "incident.jsonl.gz")

    result = verify(Recording(path))

    assert (result.differences, result.breaches) == ([], [])
    assert result.same == result.decisions > 10
    assert (result.workers, result.epochs, result.conflicts > 0) == (3, 2, True)
    assert not any("gap" in note for note in result.notes)
    assert "preempted" in [each.event for each in tell(Recording(path), "notebook").events]
    if kept := os.environ.get("KEEP_RECORDING"):  # For a new format. See tests/recording/test_kept.py.
        text = gzip.decompress(path.read_bytes()).decode()
        text = text.replace(f'"worker":"{socket.gethostname()}-', '"worker":"sandbox-')
        await asyncio.to_thread(Path(kept).write_bytes, gzip.compress(text.encode(), mtime=0))


class Bench:
    """A ledger that the test writes to, and relays that the test starts and stops."""

    def __init__(self, cluster, bus, path):
        self.bus, self.settings, self.path = bus, cluster.settings, path
        self.ledger, self.tasks, self._version = RedisLedger(cluster.redis, journal_length=20), [], 0

    async def begin(self):
        await self.ledger.open(ending=self.ledger.life)
        await self.ledger.adopt(f"1-{self.ledger.life}", ["pod"], 0)
        await self.ledger.apply(Delivery(lists=(Listed(kind="pod", version="", sequence=0),)))
        self.mirror = await Mirror.load(self.ledger, self.settings.policy)

    async def add(self, count, uid="", node="", **labels):
        view = self.mirror.view
        for _ in range(count):
            self._version += 1
            pod = Pod(
                uid=uid or f"u{self._version}", name="p", version=str(self._version), node=node, labels=labels
            )
            await self.ledger.apply(Delivery(updates=(update_for(pod, view.policy, view.vendors),)))
            await self.mirror.advance()

    def relay(self):
        session = Session(Process(self.settings), self.bus, self.ledger, self.mirror)
        self.tasks.append(asyncio.create_task(relay_history(session)))

    async def stop(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    async def caught_up(self):
        await relayed(self.settings, self.ledger)

    async def record(self, since=0, until=float("inf")):
        summary = await save_history(self.settings, self.path, since, until)
        return summary.steps, summary.gaps, len(view_at(self.path).pods)


@pytest.fixture
async def bench(bare_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "_PAUSE_SECONDS", 0.01)
    await bare_cluster.stop()
    async with reached_bus(bare_cluster.settings) as bus:
        await bus.ensure(history_stream(bare_cluster.settings))
        await bus.jetstream.delete_stream(NAME)
        await (bench := Bench(bare_cluster, bus, tmp_path / "r.jsonl")).begin()
        yield bench
        await bench.stop()


async def test_leaders_in_turn_or_at_once_relay_each_entry_once(bench):
    for leaders in (1, 2, 1):
        await bench.add(3)
        for _ in range(leaders):
            bench.relay()
        await bench.add(3)
        await bench.caught_up()
        await bench.stop()

    assert await bench.record() == (18, 0, 18)


async def test_an_entry_with_more_changes_than_one_read_takes_is_relayed(bench, monkeypatch):
    monkeypatch.setattr(relay, "_CHANGES_AT_ONCE", 1)
    await bench.add(3, node="n")  # A bound pod's entry has its fact and its seat.
    bench.relay()
    await bench.caught_up()

    assert await bench.record() == (3, 0, 3)


async def test_a_writer_that_was_overtaken_is_refused(bench):
    first, second = [await Appender.open(bench.bus, history_stream(bench.settings)) for _ in range(2)]
    await first.append(b"first", Cursor())

    with pytest.raises(BUS_ERRORS):
        await second.append(b"second", Cursor())


async def test_a_trimmed_journal_leaves_a_gap_that_the_replay_names(bench):
    for count in (5, 50):
        await bench.add(count)
        bench.relay()
        await bench.caught_up()
        await bench.stop()

    assert await bench.record() == (5, 1, 55)
    assert "The history has a gap between" in verify(Recording(bench.path)).notes[0]


async def test_a_recording_begins_and_ends_at_the_times_asked_for(bench):
    bench.relay()
    moments = []
    for count in (4, 2, 3):
        await bench.add(count)
        await bench.caught_up()
        moments.append(time.time())

    assert await bench.record(*moments[:2]) == (2, 0, 6)


async def test_large_entries_travel_in_chunks_and_outlive_the_size_limit_in_a_checkpoint(bench):
    bench.settings = replace(bench.settings, history_max_mib=16)
    bench.relay()
    await bench.add(2)
    for _ in range(20):
        await bench.add(1, uid="large", noise=os.urandom(LARGEST_MESSAGE).hex())
        await bench.caught_up()
    await bench.stop()

    state = (await bench.bus.jetstream.stream_info(NAME)).state
    parcels = [parcel.label async for parcel in read_parcels(bench.bus, state.first_seq, state.last_seq)]
    assert state.first_seq > 1
    assert any(label.checkpoint and label.chunks > 1 for label in parcels)
    assert (await bench.record())[1:] == (0, 3)


async def test_a_parcel_that_a_leader_left_unfinished_is_sent_again(bench):
    bench.relay()
    await bench.caught_up()
    await bench.add(1, noise=os.urandom(LARGEST_MESSAGE).hex())
    publish = bench.bus.jetstream.publish
    failures = iter([False, True])

    async def fail_second_chunk(*arguments, **options):
        if next(failures, False):
            raise TimeoutError
        return await publish(*arguments, **options)

    bench.bus.jetstream.publish = fail_second_chunk
    await bench.caught_up()

    assert next(failures, None) is None
    assert await bench.record() == (1, 0, 1)


async def test_retention_follows_the_setting(bench):
    await Appender.open(bench.bus, history_stream(bench.settings))
    await Appender.open(bench.bus, history_stream(replace(bench.settings, history_hours=0.01)))

    assert (await bench.bus.jetstream.stream_info(NAME)).config.max_age == 36


async def test_without_a_history_an_earlier_file_is_left_alone(bench):
    bench.path.write_text("earlier")

    code, _, errors = await run_allot("record", "-o", bench.path, ALLOT_NATS_URL=bench.settings.nats_url)

    assert (code, bench.path.read_text()) == (2, "earlier")
    assert "holds no history" in errors
    assert list(bench.path.parent.iterdir()) == [bench.path]
