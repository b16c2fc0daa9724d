"""Every way that logits travel between the engine and Python gives the same numbers."""

import llamatab
from tests.support.browser import MODEL, close_shared_models, in_browser, shared_model

TOKENS = 6


async def watch(model, *first, **options):
    """A reply's text, a digest of each token's scores, and how many came straight from a graph."""
    from llamatab.browser import assets

    await assets.require("numpy")
    seen = []

    def second_best(input_ids, scores):
        seen.append((len(input_ids), hash(scores.tobytes())))
        scores[scores.argmax()] = -float("inf")

    worker = model._runner.engine.instance.worker
    before = await worker.command("earlyOffers")
    reply = await model.create_chat_completion(
        [{"role": "user", "content": "Name three rivers."}],
        logits_processor=[*first, second_best],
        **{"temperature": 0, "max_tokens": TOKENS, "ignore_eos": True, **options},
    )
    early = await worker.command("earlyOffers") - before
    return reply["choices"][0]["message"]["content"], seen, early


@in_browser
async def test_logits_from_the_graph_equal_those_from_the_sampler():
    model = await shared_model()
    text, seen, early = await watch(model)
    assert (len(seen), len(set(seen)), early) == (TOKENS, TOKENS, TOKENS - 1)
    assert await watch(model, reasoning_budget=1000) == (text, seen, 0)
    assert await watch(model, grammar="root ::= [^~]+") == (text, seen, TOKENS - 1)


@in_browser
async def test_a_browser_that_cannot_watch_shared_memory_gets_messages():
    import js

    expected = await watch(await shared_model())
    await close_shared_models()
    wait_async = js.Atomics.waitAsync
    del js.Atomics.waitAsync
    try:
        model = await llamatab.load(MODEL)
    finally:
        js.Atomics.waitAsync = wait_async
    try:
        assert await watch(model) == expected
    finally:
        await model.close()


@in_browser
async def test_a_processor_may_grow_pythons_heap():
    import pyodide_js

    model = await shared_model()
    expected = await watch(model)
    size = pyodide_js._module.HEAPU8.length

    def grow(input_ids, scores):
        if len(input_ids) == expected[1][2][0]:
            bytearray(size)

    assert await watch(model, grow) == expected
    assert pyodide_js._module.HEAPU8.length > size
