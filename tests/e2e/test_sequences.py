"""Sequences on the real engine: forks, rewinds, shared batches and their limits."""

import asyncio
import gc
import random

import pytest

import llamatab
from tests.support.architectures import tiny
from tests.support.browser import in_browser, shared_model
from tests.support.puppets import count_batches, logits_after
from tests.support.seeded_models import small_llama

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture
def small(server):
    return server.share(small_llama())


async def wander(source, steps, longest, tolerance, **options):
    """Random appends, forks, rewinds and closes. The server's own evaluation is the judge."""
    chance, seen = random.Random(steps), []
    async with await llamatab.load(source, n_ctx=2048, **options) as model:
        live = [await model.sequence([20, 21, 22])]
        for _ in range(steps):
            for _ in range(chance.randint(1, 5)):
                sequence = chance.choice(live)
                action = chance.choice(["append", "append", "fork", "rewind", "close"])
                if action == "append" and len(sequence) < longest:
                    count = chance.choice([1, 1, 2, 9, longest // 3])
                    sequence.append(chance.choices(range(20, 300), k=count))
                elif action == "fork" and len(live) < 7:
                    live.append(sequence.fork())
                elif action == "rewind":
                    sequence.rewind(min(chance.choice([1, 2, 30]), len(sequence) - 1))
                elif action == "close" and len(live) > 2:
                    live.remove(sequence)
                    sequence.close()
            asked = chance.sample(live, chance.randint(1, len(live)))
            rows = await asyncio.gather(*(sequence.logits() for sequence in asked))
            seen.append((asked[-1].tokens, rows[-1]))
        live.clear()
        for tokens, logits in seen:
            assert abs(logits - await logits_after(model, tokens)).max() <= tolerance, len(tokens)
    assert max(len(tokens) for tokens, _ in seen) > longest / 2


@pytest.mark.parametrize("build", ["main", "compat"])
def test_any_history_gives_a_fresh_sequences_logits_to_the_last_bit(harness, small, build):
    harness.call(wander, source=small, steps=60, longest=300, tolerance=0, build=build)


@pytest.mark.parametrize("architecture", ["mamba2", "qwen35", "gemma3"])
def test_recurrent_and_sliding_caches_fork_and_rewind(harness, server, architecture):
    source = server.share(tiny(architecture))
    harness.call(wander, source=source, steps=30, longest=60, tolerance=0.1)


@in_browser
async def test_forks_share_their_prefix_and_their_batches():
    model = await shared_model()
    async with await model.sequence(QUESTION) as sequence:
        assert len(sequence) == await model.count_tokens(QUESTION)
        await model.create_completion("Something else", max_tokens=1)
        batches = count_batches(model)
        forks = [sequence.fork() for _ in range(4)]
        for token, fork in enumerate(forks, 100):
            fork.append(token)
        await asyncio.gather(*(fork.logits() for fork in forks))
        assert batches == [[len(sequence)], [1, 1, 1, 1]]

        scores = await sequence.logits()
        assert (scores.dtype.name, scores.shape) == ("float32", (len(model.vocab),))
        assert model.vocab[int(scores.argmax())] == "The"
        scores[:] = 0
        assert (await sequence.fork().logits()).any() and len(batches) == 3


@in_browser
async def test_a_sequence_goes_on_from_a_reply_and_beside_one():
    model = await shared_model()
    greedy = {"temperature": 0, "max_tokens": 12, "ignore_eos": True}
    expected = (await model.create_chat_completion(QUESTION, **greedy))["choices"]
    batches = count_batches(model)
    async with await model.sequence(QUESTION) as sequence:
        first = await sequence.logits()
        assert batches == [[1]]
        reply = asyncio.ensure_future(model.create_chat_completion(QUESTION, **greedy))
        while not reply.done():
            sequence.append([300, 301])
            await sequence.logits()
            sequence.rewind(2)
        assert reply.result()["choices"] == expected
        assert (await sequence.logits() == first).all()


@in_browser
async def test_limits_are_clear_errors_that_leave_the_others_whole(small):
    async with await llamatab.load(small, n_ctx=256, max_sequences=3) as model:
        await model.create_completion([50] * 200, max_tokens=1)  # whose cells have to go
        first, second = await model.sequence([30] * 150), await model.sequence([40] * 150)
        third = first.fork()
        with pytest.raises(llamatab.ContextOverflowError, match=r"3 sequences .* max_sequences"):
            first.fork()
        expected = await first.logits()
        with pytest.raises(llamatab.ContextOverflowError, match="context is full"):
            await second.logits()
        with pytest.raises(llamatab.ContextOverflowError, match="sequences that are open"):
            await model.create_completion([60] * 200, max_tokens=1)
        third.rewind(1)
        third.append(30)
        assert (await third.logits() == expected).all()

        del first, third
        gc.collect()
        await second.logits()
        await second.close()
        await model.create_completion([60] * 250, max_tokens=1)
        with pytest.raises(llamatab.LlamatabError, match="sequence is closed"):
            await second.logits()
        with pytest.raises(llamatab.ContextOverflowError, match="257 tokens"):
            await model.sequence([30] * 257)
        last = await model.sequence("Hello")
        for mistake in (lambda: last.append(512), lambda: last.append("a"), lambda: last.rewind(9)):
            with pytest.raises(llamatab.OptionError):
                mistake()
        with pytest.raises(llamatab.OptionError, match="temperature cannot apply"):
            await model.sequence(QUESTION, temperature=0)
        expected = await last.fork().logits()
        model._engine.instance.worker.bridge.end("a test ended it")
        assert (await last.logits() == expected).all()
    with pytest.raises(llamatab.LlamatabError, match=r"is closed. Load it again"):
        await last.logits()
