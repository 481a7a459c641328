import asyncio

from ctxstream.streams.convoy import Convoy


def test_events_that_come_while_one_is_under_way_leave_together():
    async def scenario():
        convoy = Convoy()
        assert convoy.join() is None
        departure = convoy.join()
        assert convoy.join() is departure and not departure.is_set()
        convoy.arrived()
        assert departure.is_set()
        await convoy.join().wait()  # That group never arrives, and the next leaves all the same.
        convoy.arrived()
        assert convoy.join() is None

    asyncio.run(scenario())
