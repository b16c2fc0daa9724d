import asyncio

from app.throttle import Throttle


def test_a_burst_draws_at_once_and_then_once_more():
    async def burst():
        draws = asyncio.Queue()
        throttle = Throttle(lambda: draws.put_nowait(None))
        for _ in range(3):
            throttle.soon(0.2)
        assert draws.qsize() == 1
        await asyncio.wait_for(asyncio.gather(draws.get(), draws.get()), 10)
        await asyncio.sleep(0.3)
        assert draws.empty()

    asyncio.run(burst())


def test_drawing_now_replaces_the_draw_that_was_waiting():
    async def interrupted():
        draws = []
        throttle = Throttle(lambda: draws.append(None))
        throttle.now()
        throttle.soon(0.1)
        throttle.now()
        before = len(draws)
        await asyncio.sleep(0.25)
        assert len(draws) == before

    asyncio.run(interrupted())
