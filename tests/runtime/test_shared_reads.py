"""The reads that a binder's orders share."""

import asyncio
import random

from binders.reading import SharedRead


async def test_orders_that_ask_together_share_one_read():
    reads = []

    async def read():
        reads.append(None)
        await asyncio.sleep(0)

    shared = SharedRead(read)
    await asyncio.gather(*(shared.fresh() for _ in range(16)))

    assert len(reads) == 1


async def test_nobody_gets_the_answer_of_a_read_that_began_before_the_question():
    chance, questions = random.Random(1), 0

    async def read():
        asked_so_far = questions
        await asyncio.sleep(chance.uniform(0, 0.03))
        return asked_so_far

    async def is_fresh():
        nonlocal questions
        await asyncio.sleep(chance.uniform(0, 0.2))
        questions += 1
        own = questions
        return await shared.fresh() >= own

    shared = SharedRead(read)

    assert all(await asyncio.gather(*(is_fresh() for _ in range(300))))
