"""A real model's graph reaches our kernels, and gives the stock kernels' logits."""

import pytest

import llamatab
from tests.support.architectures import TINY, tiny
from tests.support.browser import MODEL, in_browser, shared_model

LAYERS = 30
QUANTISED_BYTES = 576 * (49152 + LAYERS * (2 * 576 + 2 * 192 + 3 * 1536)) // 32 * 34
PROMPT = "The capital of France is"


async def kernels(model):
    return await model._engine.instance.worker.command("kernels")


async def operations(model):
    return (await kernels(model))["operations"]


async def logits(model, prompt, **options):
    seen = []

    def record(input_ids, scores):
        seen.append(scores.copy())
        return scores

    await model.create_completion(prompt, logits_processor=[record], temperature=0, **options)
    return seen


async def two_steps(model):
    """The probabilities after the prompt (prefill) and after one more token (decode)."""
    scores = await logits(model, PROMPT, max_tokens=2, cache_prompt=False)
    import numpy as np  # the engine has loaded it by now

    return np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))


@in_browser
async def test_every_product_and_attention_is_ours_and_the_result_is_stock():
    model = await shared_model()
    await two_steps(model)  # The first products repack the weights.
    before = await operations(model)
    ours = await two_steps(model)
    # The embeddings, seven products and one attention a layer, then the output head.
    assert await operations(model) - before == 2 * (1 + 8 * LAYERS + 1)
    assert (await kernels(model))["repacked"] == QUANTISED_BYTES

    async with await llamatab.load(MODEL, kernels=False, n_threads=1, n_ctx=256) as stock:
        expected = await two_steps(stock)
        assert await operations(stock) == 0
    assert (ours.argmax(axis=1) == expected.argmax(axis=1)).all()
    # Total variation. Rounding to 8 bits magnifies last-bit differences over thirty layers.
    assert (abs(ours - expected).sum(axis=1) / 2 < 0.1).all()


@in_browser
async def test_logits_have_the_same_bits_whatever_the_batches_cache_and_threads():
    async def after(model, prompt, **options):
        return (await logits(model, prompt, max_tokens=1, **options))[0]

    model = await shared_model()
    prompt = (await model.tokenize("It was late, and the last ferry had left. " * 30))[:270]
    expected = await after(model, prompt, cache_prompt=False)
    for cached in (269, 268, 255):
        await after(model, prompt[:cached])
        assert (await after(model, prompt) == expected).all()

    short = await after(model, prompt[:40], cache_prompt=False)
    for n_batch, n_threads in ((2, 3), (7, 1)):
        options = {"n_batch": n_batch, "n_threads": n_threads, "n_ctx": 256}
        async with await llamatab.load(MODEL, **options) as other:
            assert (await after(other, prompt[:40]) == short).all()


@pytest.fixture(params=TINY)
def architecture(request, server):
    return server.share(tiny(request.param))


@in_browser
async def test_other_architectures_give_stock_logits_and_the_same_bits_in_any_batch(architecture):
    async def last_logits(**options):
        async with await llamatab.load(architecture, device="cpu", n_ctx=256, **options) as model:
            return (await logits(model, list(range(300, 341)), max_tokens=2))[1]

    ours = await last_logits()
    assert (await last_logits(n_batch=2, n_threads=1) == ours).all()
    assert abs(await last_logits(kernels=False, n_threads=1) - ours).max() < 0.05


@pytest.fixture
def with_sinks(server):
    return server.share(tiny("gpt-oss"))


@in_browser
async def test_attention_stays_ours_with_sinks_and_a_quantised_cache(with_sinks):
    async def run(cache):
        options = {"device": "cpu", "n_ctx": 256, "cache_type_k": cache, "cache_type_v": cache}
        async with await llamatab.load(with_sinks, **options) as model:
            before = await operations(model)
            [scores] = await logits(model, list(range(300, 304)), max_tokens=1)
            return scores, await operations(model) - before

    (ours, count), (stock, count_without) = await run("q8_0"), await run("q5_1")
    assert count == count_without + 2  # one for each layer
    assert abs(ours - stock).max() < 0.5
