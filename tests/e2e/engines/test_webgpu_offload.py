"""llama.cpp on WebGPU, and each way in which a GPU lets it down."""

import pytest

import llamatab
from tests.support.gpu_probes import FAULTS, ask, probing
from tests.support.twin import CHAT, GREEDY, Watcher, farthest, greedy, piece


async def expect_the_cpu(gguf, on_cpu, reason):
    async with await llamatab.load(gguf) as model:
        assert (model.device, model.report["offloaded_layers"]) == ("cpu", 0)
        assert reason in model.notices[0]
        assert await greedy(model) == on_cpu["text"]


async def expect_a_refusal(gguf, reason):
    with pytest.raises(llamatab.UnsupportedError, match=reason):
        await llamatab.load(gguf, device="webgpu")


def test_without_an_adapter_it_runs_on_the_cpu_and_says_so(harness, gguf, on_cpu):
    harness.call(expect_the_cpu, gguf=gguf, on_cpu=on_cpu, reason="no WebGPU adapter")
    harness.call(expect_a_refusal, gguf=gguf, reason="no WebGPU adapter")


def test_without_f16_it_runs_on_the_cpu_and_says_so(swiftshader, gguf, on_cpu):
    swiftshader.call(expect_the_cpu, gguf=gguf, on_cpu=on_cpu, reason="lacks shader-f16")
    swiftshader.call(expect_a_refusal, gguf=gguf, reason="lacks shader-f16")


def test_the_cpu_is_preferred_to_a_software_adapter(lavapipe, gguf, on_cpu):
    lavapipe.call(expect_the_cpu, gguf=gguf, on_cpu=on_cpu, reason="a software one")


async def offload_then_fail(gguf, on_cpu, layers, offloaded, fault, reason):
    with probing(FAULTS):
        model = await llamatab.load(gguf, device="webgpu", n_gpu_layers=layers)
    async with model:
        assert (model.device, model.report["offloaded_layers"]) == ("webgpu", offloaded)
        watcher, pieces = Watcher(), []
        stream = await model.create_chat_completion(
            CHAT, stream=True, logits_processor=[watcher], **GREEDY
        )
        async for chunk in stream:
            pieces += filter(None, [piece(chunk)])
            if len(pieces) == 2 and piece(chunk):
                assert model.device == "webgpu"
                await ask(fault)
        assert 0 < farthest(watcher.scores[0], on_cpu["logits"]) < 0.05
        assert pieces == on_cpu["pieces"]
        assert watcher.accepted == on_cpu["tokens"] and len(watcher.ids) == len(pieces)
        assert (model.device, model.report["offloaded_layers"]) == ("cpu", 0)
        assert reason in model.notices[-1]


@pytest.mark.parametrize(
    ("layers", "offloaded", "fault", "reason"),
    [(None, 3, "lost", "device was lost"), (2, 2, "nan", "NaN")],
    ids=["full offload, device lost", "partial offload, NaN logits"],
)
def test_a_reply_goes_on_on_the_cpu(gpu, gguf, on_cpu, layers, offloaded, fault, reason):
    case = {"layers": layers, "offloaded": offloaded, "fault": fault, "reason": reason}
    gpu.call(offload_then_fail, gguf=gguf, on_cpu=on_cpu, **case)


async def fail_between_bursts(gguf):
    text = " ".join(map(str, range(60)))
    with probing(FAULTS):
        model = await llamatab.load(gguf, device="webgpu")
    async with model:
        options = {"grammar": f'root ::= "{text}"', "max_chunk_delay": 0.02}
        pieces = []
        async for chunk in await model.create_chat_completion(CHAT, stream=True, **options):
            pieces.append(piece(chunk) or "")
            if len(pieces) == 3:
                assert model.device == "webgpu"
                await ask("lost")
        assert ("".join(pieces), model.device) == (text, "cpu")


def test_a_reply_in_bursts_goes_on_without_a_gap_or_a_repeat(gpu, gguf):
    gpu.call(fail_between_bursts, gguf=gguf)


async def fail_in_a_shared_batch(gguf, on_cpu):
    with probing(FAULTS):
        model = await llamatab.load(gguf, device="webgpu")
    async with model, await model.sequence(CHAT) as sequence:
        await sequence.logits()
        faults = ["lost"]  # only once: an engine that is being replaced would never answer

        async def lose_the_gpu(input_ids, scores):
            if len(input_ids) == len(sequence) + 2 and faults:
                assert model.device == "webgpu"
                await ask(faults.pop())

        options = GREEDY | {"n": 2, "logits_processor": lose_the_gpu}
        choices = (await model.create_chat_completion(CHAT, **options))["choices"]
        assert [choice["message"]["content"] for choice in choices] == [on_cpu["text"]] * 2
        assert model.device == "cpu" and (await sequence.logits()).tolist() == on_cpu["logits"]


def test_sequences_and_shared_batches_go_on_on_the_cpu(gpu, gguf, on_cpu):
    gpu.call(fail_in_a_shared_batch, timeout=30, gguf=gguf, on_cpu=on_cpu)


async def load_with_too_little_memory(gguf, on_cpu):
    with probing(FAULTS, memory=200_000):
        model = await llamatab.load(gguf, n_gpu_layers=3)
    async with model:
        assert model.device == "cpu"
        assert "loading on the GPU failed" in model.notices[0]
        assert await greedy(model) == on_cpu["text"]


def test_with_too_little_gpu_memory_it_loads_on_the_cpu(gpu, gguf, on_cpu):
    gpu.call(load_with_too_little_memory, timeout=30, gguf=gguf, on_cpu=on_cpu)
