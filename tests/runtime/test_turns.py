import asyncio

from runtime.turns import Turns


async def test_no_more_calls_are_under_way_than_there_are_turns():
    turns, under_way, most = Turns(3, longest_seconds=60), set(), 0

    async def call(number):
        nonlocal most
        with await turns.take():
            under_way.add(number)
            await asyncio.sleep(0)
            most = max(most, len(under_way))
            under_way.remove(number)

    await asyncio.gather(*map(call, range(20)))

    assert most == 3


async def test_a_stalled_call_gives_up_its_turn_and_does_so_only_once():
    turns = Turns(1, longest_seconds=0.01)

    with await turns.take():
        second = await turns.take()
    third = asyncio.create_task(turns.take())
    await asyncio.sleep(0)

    assert not third.done()
    with second, await third:
        pass
