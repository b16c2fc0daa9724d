"""`max_chunk_delay`: the same reply, with Python woken less often."""

import asyncio

import pytest

import llamatab
from tests.support.browser import MODEL, in_browser, shared_model

STORY = [{"role": "user", "content": "Tell me a long story about a fox."}]
GREEDY = {"temperature": 0, "max_tokens": 12, "cache_prompt": False}
ENDLESS = {"stream": True, "ignore_eos": True, "max_chunk_delay": 0.1}


async def bursts_of(model, **options):
    """Each chunk's choice, grouped by the turn of the event loop in which it came."""
    bursts, fresh = [], asyncio.Event()
    fresh.set()
    async for chunk in await model.create_chat_completion(STORY, stream=True, **GREEDY | options):
        if fresh.is_set():
            fresh.clear()
            asyncio.get_event_loop().call_soon(fresh.set)
            bursts.append([])
        bursts[-1] += chunk["choices"]
    return bursts


def joined(bursts):
    return [choice for burst in bursts for choice in burst]


@pytest.mark.parametrize("options", [{}, {"logprobs": True}, {"stop": [" a "]}, {"n": 2}])
@in_browser
async def test_the_first_chunk_comes_alone_and_the_rest_unchanged_in_a_burst(options):
    model = await shared_model()
    singly = await bursts_of(model, **options)
    held = await bursts_of(model, max_chunk_delay=5, **options)
    assert joined(held) == joined(singly)
    assert len(held[0]) == 1
    assert len(held) == 2 * options.get("n", 1) < len(joined(held))


@in_browser
async def test_a_processor_still_hears_every_token_before_the_next():
    model, heard = await shared_model(), []

    def count(input_ids, _scores):
        heard.append(len(input_ids))

    await bursts_of(model, max_chunk_delay=5, logits_processor=count)
    assert heard == list(range(heard[0], heard[0] + 12))


@in_browser
async def test_stopping_between_bursts_leaves_the_engine_as_it_was():
    model = await shared_model()
    expected = joined(await bursts_of(model))

    chunks = []
    async for chunk in await model.create_chat_completion(STORY, **ENDLESS):
        chunks.append(chunk)
        if len(chunks) == 3:
            model.cancel()
    assert chunks[-1]["choices"][0]["finish_reason"] == "stop"
    assert joined(await bursts_of(model)) == expected

    async with await model.create_chat_completion(STORY, **ENDLESS) as stream:
        for _ in range(3):
            await anext(stream)
        assert await model.tokenize(" Paris")
    assert joined(await bursts_of(model, max_chunk_delay=0.05)) == expected


@in_browser
async def test_a_worker_that_dies_gives_up_the_words_that_were_held():
    async with await llamatab.load(MODEL) as model:
        stream = await model.create_chat_completion(STORY, **ENDLESS | {"max_chunk_delay": 5})
        await anext(stream)
        for _ in range(5):  # Each waits for at least one step.
            await model.tokenize("a")
        model._engine.instance.worker.bridge.worker.terminate()
        held = []
        with pytest.raises(llamatab.EngineError, match="worker ended"):
            async for chunk in stream:
                held.append(chunk)
        assert held
        assert joined(await bursts_of(model))[-1]["finish_reason"] == "length"
