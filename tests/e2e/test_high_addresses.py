"""A large model pushes the engine's own data to addresses that a 32-bit integer cannot hold."""

import pytest

import llamatab
from tests.support.gpu_probes import injecting
from tests.support.seeded_models import small_llama
from tests.support.twin import CHAT, GREEDY, Watcher, text

# Takes the start of the heap, and the gaps in it, before the load. Untouched memory costs nothing.
TAKE_LOW_ADDRESSES = """{{
  let ready;
  const fill = (plugin) => {{
    const word = plugin.is64 ? BigInt : Number;
    const take = (size) => Number(BigInt.asUintN(plugin.is64 ? 64 : 32,
      BigInt(plugin.stock.malloc(word(size)))));
    for (let size = 2 ** 28; size > 4; size /= 2) while (take(size) < {});
    ready(plugin);
  }};
  Object.defineProperty(self, "llamatabEngineReady", {{ get: () => fill, set: (f) => ready = f }});
}}"""
STORY = [{"role": "user", "content": "The fox ran far away. " * 20}]


async def everything(source, build):
    """What each of the plug-in's hooks has a hand in, and the heap's size."""
    watcher = Watcher()
    async with await llamatab.load(source, n_ctx=512, device="cpu", build=build) as model:
        chat, complete = model.create_chat_completion, model.create_completion
        results = [
            await model.tokenize("The sea's edge 🌊"),
            text(await chat(CHAT, logits_processor=[watcher], **GREEDY)),
            watcher.scores[-1],
            text(await chat(STORY, cache_key="fox", grammar='root ::= "海" [a-z]+', **GREEDY)),
            (await complete("one two, " * 8, **GREEDY))["choices"],
            text(restored := await chat(STORY, cache_key="fox", **GREEDY)),
            [score.logprob for score in await model.score("The sea is", [" blue", " dry"])],
            (await chat(CHAT, n=2, seed=1, max_tokens=4))["choices"],
        ]
        assert restored["timings"]["cache_n"] > 256
        await llamatab.drop_kv_cache("fox")
        return results, model.report["heap_bytes"]


async def compare_low_and_high(source, build, floor):
    from unittest.mock import patch

    from llamatab.engines.llamacpp.setup import Setup

    expected, _ = await everything(source, build)
    for mapped in (True, False):  # On a GPU, files are not mapped.
        with injecting(TAKE_LOW_ADDRESSES.format(floor)), patch.object(Setup, "maps_files", mapped):
            results, heap_bytes = await everything(source, build)
        assert heap_bytes > floor
        assert results == expected


@pytest.mark.parametrize(("build", "floor"), [("compat", 2**31), ("main", 2**32)])
def test_results_do_not_depend_on_where_things_lie(harness, server, build, floor):
    harness.call(compare_low_and_high, source=server.share(small_llama()), build=build, floor=floor)
