import asyncio

from ctxstream.streams.convoy import Convoy


def test_events_that_come_while_one_is_under_way_leave_together():
    sent = asyncio.Queue()

    async def scenario():
        convoy = Convoy(sent.put)
        running = asyncio.create_task(convoy.run())
        convoy.join("first")
        assert await sent.get() == "first"
        for event in ("second", "third"):
            convoy.join(event)
            await asyncio.sleep(0)
        assert sent.empty()
        convoy.arrived()
        assert [await sent.get(), sent.get_nowait()] == ["second", "third"]
        convoy.join("fourth")  # That group never arrives, and the next leaves all the same.
        assert await sent.get() == "fourth"
        running.cancel()

    asyncio.run(scenario())
