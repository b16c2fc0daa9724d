"""What is found out about a GPU before and while it is used, and what a token costs there."""

from unittest.mock import patch

import pytest

import llamatab
from llamatab import benchmark
from llamatab.engines import device, gpu_notes
from llamatab.engines.llamacpp import kv_cache
from tests.support.browser import in_browser
from tests.support.gpu_probes import COUNTER, FAULTS, ask, probing
from tests.support.models import Q4_0, model_path
from tests.support.twin import Watcher, farthest, greedy


@pytest.fixture
def harness(gpu):
    return gpu


@in_browser(timeout=120)
async def test_a_gpu_that_computes_nonsense_is_found_out_once(gguf, on_cpu):
    await gpu_notes.erase("check/main")
    try:
        with probing(FAULTS, nonsense=True):
            await (await llamatab.load(gguf, device="webgpu")).close()
        # This engine's GPU is sound, so only the stored finding can keep the model off it.
        async with await llamatab.load(gguf, device="webgpu") as model:
            assert (model.device, model.report["offloaded_layers"]) == ("cpu", 0)
            assert "the GPU gave wrong results" in model.notices[0]
            assert await greedy(model) == on_cpu["text"]
    finally:
        await gpu_notes.erase("check/main")
    async with await llamatab.load(gguf, device="webgpu") as model:
        assert (model.device, model.notices) == ("webgpu", [])


@pytest.fixture(params=["gguf", pytest.param("real_weights", marks=pytest.mark.large)])
def weights(request):
    return request.getfixturevalue(request.param)


@in_browser(timeout=300)
async def test_a_token_waits_once_and_reads_back_only_its_logits(weights):
    with probing(COUNTER):
        model = await llamatab.load(weights, device="webgpu")
    async with model:
        options = {"max_tokens": 4, "ignore_eos": True, "logits_processor": [Watcher()]}
        await greedy(model, **options)
        before = await ask()
        await greedy(model, **options)
        cost = {name: (count - before[name]) / 4 for name, count in (await ask()).items()}
    assert (cost["waits"], cost["reads"], cost["bytes"]) == (1, 1, 4 * model.info.n_vocab)
    assert cost["bindGroups"] == 0 and cost["writes"] < 12 + cost["submits"]


@in_browser(timeout=120)
async def test_a_long_prompt_does_not_run_ahead_of_the_gpu(gguf):
    with probing(COUNTER):
        model = await llamatab.load(gguf, device="webgpu", n_batch=32, n_ubatch=32)
    async with model:
        before = await ask()
        await model.create_completion(list(range(100, 260)), max_tokens=1)
        assert (await ask())["waits"] - before["waits"] == 5


@in_browser(timeout=120)
async def test_a_chat_resumes_from_its_kv_cache(gguf):
    prompt, options = list(range(100, 400)), {"temperature": 0, "max_tokens": 2, "cache_key": "gpu"}
    found = []
    for _ in range(2):
        async with await llamatab.load(gguf, device="webgpu") as model:
            watcher = Watcher()
            reply = await model.create_completion(prompt, logits_processor=[watcher], **options)
            assert model.device == "webgpu"
            found.append((reply["timings"]["cache_n"], watcher.scores[-1]))
    await llamatab.drop_kv_cache("gpu")
    assert [cached for cached, _ in found] == [0, len(prompt) - 1]
    assert farthest(found[0][1], found[1][1]) < 0.05


@in_browser(timeout=180)
async def test_auto_follows_a_comparison_of_the_devices(gguf):
    async def chosen():
        async with await llamatab.load(gguf) as model:
            return model.device, " ".join(model.notices), model.info

    comparison = await llamatab.compare_devices(gguf, device="webgpu")
    assert comparison.agree and set(comparison.speeds) == {"cpu", "webgpu"}
    assert "Browser: Mozilla/5.0" in str(comparison) and "results agree" in str(comparison)
    used, notice, info = await chosen()
    try:
        assert used == comparison.preferred
        assert ("faster than the GPU" in notice) == (used == "cpu")

        await device.remember(info, "webgpu")
        assert (await chosen())[:2] == ("webgpu", "")

        with probing(FAULTS, nonsense=True):
            comparison = await llamatab.compare_devices(gguf, device="webgpu")
        assert (comparison.agree, comparison.preferred) == (False, "cpu")
        used, notice, _ = await chosen()
        assert used == "cpu" and "other results" in notice
    finally:
        await device.forget(info.name)


@pytest.fixture
def real_weights(server):
    return server.share(model_path(Q4_0))


@pytest.mark.large
@in_browser(timeout=590)
async def test_real_weights_give_the_logits_and_the_text_of_the_cpu(real_weights):
    import numpy as np

    messages = [{"role": "user", "content": "What is the capital of France?"}]
    options = {"temperature": 0, "max_tokens": 8}
    found = []
    for where in ("cpu", "webgpu", "webgpu"):
        model = await llamatab.load(real_weights, device=where, n_ctx=512)
        # A prompt that is worth saving would take a software adapter minutes.
        with patch.object(kv_cache, "FEWEST_TOKENS", 1):
            async with model:
                watcher = Watcher()
                reply = await model.create_chat_completion(
                    messages, logits_processor=[watcher], cache_key=where, **options
                )
                assert model.device == where
                found.append((reply, np.array(watcher.scores)))
    await llamatab.drop_kv_cache("cpu")
    await llamatab.drop_kv_cache("webgpu")
    (right, expected), *on_gpu = found
    assert "Paris" in right["choices"][0]["message"]["content"]
    for reply, logits in on_gpu:
        assert reply["choices"] == right["choices"]
        error = np.sqrt(np.mean((logits - expected) ** 2)) / expected.std()
        print(f"The logits are off by {error:.4f} of their spread.")
        assert error < 0.1
    assert on_gpu[1][0]["timings"]["prompt_n"] == 1


@pytest.mark.large
@in_browser(timeout=590)
async def test_real_weights_agree_in_a_comparison_of_the_devices(real_weights):
    # A software adapter would take many minutes over the full prompt and reply.
    with patch.multiple(benchmark, _PROMPT_TOKENS=8, _REPLY_TOKENS=4):
        comparison = await llamatab.compare_devices(real_weights, device="webgpu")
    await device.forget(comparison.model.rpartition(" (")[0])
    print(comparison)
    assert comparison.agree
