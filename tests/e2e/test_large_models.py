"""Models of the sizes that people run, past 4 GiB of heap among them."""

import re

import pytest

import llamatab
from tests.support.architectures import TRUE_SIZE, true_size
from tests.support.browser import close_shared_models
from tests.support.native import real_size_model
from tests.support.twin import Watcher, text

pytestmark = pytest.mark.large
GIB = 1 << 30


@pytest.fixture
def on_file(harness):
    """on_file(test, path) runs a test in the tab, where `picked` gives the file without a copy."""

    def run(test, path, **arguments):
        page = harness.page
        harness.call(_listen)
        page.evaluate("document.body.innerHTML = '<input type=file>'")
        page.set_input_files("input", path.resolve())
        post = "(input) => new BroadcastChannel('picked').postMessage(input.files[0])"
        page.locator("input").evaluate(post)
        print(harness.call(test, 300, **arguments))

    return run


async def _listen():
    import js

    await close_shared_models()
    js.eval("""
        self.picked = new Promise((resolve) => {
          self.pickings = new BroadcastChannel("picked");
          pickings.onmessage = ({ data }) => resolve(data);
        }); 0""")


async def load_picked(**options):
    import js

    return await llamatab.load([await js.picked], device="cpu", **options)


async def heap_of(model):
    return await model._engine.instance.worker.command("heapBytes")


async def _answers_past_4_gib():
    def no_paris(input_ids, scores):
        scores[paris] = -1e9

    async with await load_picked(n_ctx=8192) as model:
        assert model.n_ctx == 8192 and model.report["kernels"]["active"]
        assert await heap_of(model) > 4.5 * GIB
        assert model.notices == []
        chat = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]
        watcher, options = Watcher(), {"temperature": 0, "max_tokens": 8}
        reply = await model.create_chat_completion(chat, logits_processor=[watcher], **options)
        assert "Paris" in text(reply) and len(watcher.scores[0]) == 49152
        paris = [token for token in range(49152) if "Par" in model.vocab[token]]
        steered = await model.create_chat_completion(chat, logits_processor=[no_paris], **options)
        assert text(steered) and "Paris" not in text(steered)
        return text(reply), text(steered), await heap_of(model)


def test_1_7b_in_f16_answers_with_8192_tokens_and_a_processor(on_file):
    on_file(_answers_past_4_gib, real_size_model("f16"))


async def _reads_past_2_gib():
    from unittest.mock import patch

    from llamatab.engines.llamacpp.setup import Setup

    async def logits(**options):
        watcher = Watcher()
        async with await load_picked(n_ctx=256, **options) as model:
            prompt, greedy = "The capital of France is", {"max_tokens": 1, "temperature": 0}
            reply = await model.create_completion(prompt, logits_processor=[watcher], **greedy)
            assert reply["choices"][0]["text"] == " Paris"
        return watcher.scores[0]

    expected = await logits()
    with patch.object(Setup, "maps_files", False):  # as on a GPU
        assert await logits() == expected
    assert await logits(build="compat") == expected


def test_a_file_past_2_gib_gives_the_same_logits_however_it_is_read(on_file):
    on_file(_reads_past_2_gib, real_size_model("f16"))


async def _decodes():
    import math

    async with await load_picked(n_ctx=4096) as model:
        watcher = Watcher()
        options = {"temperature": 0, "max_tokens": 3, "ignore_eos": True}
        reply = await model.create_completion("One two", logits_processor=[watcher], **options)
        assert (model.n_ctx, reply["usage"]["completion_tokens"]) == (4096, 3)
        assert watcher.scores[0] != watcher.scores[1]
        assert all(map(math.isfinite, watcher.scores[2][17:]))
        assert max(watcher.scores[2]) > 0.5 and await heap_of(model) > 5 * GIB
        return model.stats["last"]


def test_8b_in_q4_k_m_decodes_with_4096_tokens(on_file):
    on_file(_decodes, true_size("llama-3.1-8b", weights=True))


async def _matches_the_estimate():
    async with await load_picked(n_ctx=4096) as model:
        for turn in range(1, 7):  # each leaves a checkpoint, of which only some may be kept
            await model.create_completion("1" * 6 * turn, max_tokens=1)
        logged = re.findall(r"buffer size = +([\d.]+) MiB", "\n".join(model.report["log"]))
        memory = model.info.memory(4096)
        ratios = memory.total / sum(map(float, logged)) / 2**20, memory.heap / await heap_of(model)
        assert all(1 <= ratio <= 1.15 for ratio in ratios), ratios
        return ratios


@pytest.mark.parametrize("name", TRUE_SIZE)
def test_the_estimate_is_a_little_above_what_the_engine_allocates(on_file, name):
    on_file(_matches_the_estimate, true_size(name))
