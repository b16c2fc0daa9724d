"""A stream's life: who stops it, and what the reader then sees."""

import asyncio

import pytest

from llamatab.stream import Stream


class Source:
    def __init__(self, count=10**9, error=None):
        self.count, self.error = count, error
        self.ended = asyncio.Event()

    async def __call__(self):
        try:
            for number in range(self.count):
                await asyncio.sleep(0)
                yield number
            if self.error:
                raise self.error
        finally:
            self.ended.set()

    async def ends(self):
        return await asyncio.wait_for(self.ended.wait(), 5)


async def test_the_source_finishes_without_a_reader():
    source = Source(5)
    stream = Stream(source())
    assert await source.ends()
    assert [number async for number in stream] == [0, 1, 2, 3, 4]


async def test_an_error_comes_after_the_chunks_before_it():
    stream, read = Stream(Source(2, KeyError("late"))()), []
    with pytest.raises(KeyError, match="late"):
        while True:
            read.append(await anext(stream))
    assert read == [0, 1]
    assert [number async for number in stream] == []


async def test_break_stops_a_stream_that_is_still_referenced():
    source = Source()
    stream = Stream(source())
    async for _ in stream:
        break
    assert await source.ends()


async def test_dropping_a_stream_stops_it():
    source = Source()
    stream = Stream(source())
    await anext(stream)
    del stream
    assert await source.ends()


async def test_closing_wakes_a_reader_in_another_task():
    async def silent():
        await asyncio.Event().wait()
        yield

    stream = Stream(silent())
    reader = asyncio.ensure_future(anext(stream, "over"))
    await asyncio.sleep(0)
    await stream.aclose()
    assert await asyncio.wait_for(reader, 5) == "over"


async def test_cancelling_the_reader_stops_the_source():
    source = Source()
    stream = Stream(source())

    async def read():
        while True:
            await anext(stream)

    reader = asyncio.ensure_future(read())
    await asyncio.sleep(0.01)
    reader.cancel()
    assert await source.ends()
