"""A first list that is larger than a script's input, a snapshot's page and the journal."""

from itertools import chain

import pytest

from allot.bench.stores import POLICY, feed
from allot.bench.work import as_facts, gpu_nodes, gpu_pods, running_pods
from scheduler.core.placement.seats import view_of
from scheduler.ledger import JournalGapError
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from scheduler.worker import Worker
from schemas.ledger import Delivery, Listed


async def test_it_is_whole_in_the_view_and_the_counters_and_the_journal_resumes_after_it(redis):
    facts = list(as_facts(chain(gpu_nodes(50), running_pods(50, 30), gpu_pods(1)), POLICY))
    await (ledger := RedisLedger(redis, journal_length=300)).open()
    await ledger.adopt("1", ["pod"], 0)

    await feed(ledger, facts)
    assert await redis.xlen("{allot}:journal") == 0
    await ledger.apply(Delivery(lists=(Listed(kind="pod", version="0", sequence=0),)))
    mirror, expected = await Mirror.load(ledger, POLICY), view_of(POLICY, facts)

    assert (mirror.view.pods, mirror.view.seats) == (expected.pods, expected.seats)
    counters = await ledger.counters()
    assert counters["now:node/n49/pods"] == counters["next:node/n49/pods"] == 30
    with pytest.raises(JournalGapError):
        await ledger.read_raw(0, mirror.view.position, most=1)
    assert (await Worker("w", mirror).step(1)).accepted == 1
    await mirror.advance()
    assert facts[-1].key in mirror.view.seats
