import asyncio

from app.ui.throttle import Throttle


def test_a_burst_is_drawn_whole_at_once_and_later_news_in_one_more_draw():
    async def burst():
        draws, news = asyncio.Queue(), []
        throttle = Throttle(lambda: draws.put_nowait(len(news)))
        for _ in range(2):
            for item in range(3):
                news.append(item)
                throttle.soon(0.2)
            await asyncio.sleep(0)
            assert draws.qsize() == 1
        both = await asyncio.wait_for(asyncio.gather(draws.get(), draws.get()), 10)
        assert both == [3, 6]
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
