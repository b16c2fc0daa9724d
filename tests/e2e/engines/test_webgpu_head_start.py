"""A model also goes onto the GPU ahead of Python."""

import llamatab
from tests.support.head_start import start_early
from tests.support.twin import CHAT, GREEDY, text


async def visit(source):
    await start_early()
    model = await llamatab.load(source, device="webgpu")
    reply = await model.create_chat_completion(CHAT, **GREEDY)
    return model.report["started_early"], model.device, text(reply)


def test_the_early_load_is_on_the_gpu_and_answers_alike(gpu, gguf):
    try:
        gpu.restart()
        was_early, device, reply = gpu.call(visit, source=gguf)
        assert (was_early, device) == (False, "webgpu")
        gpu.restart()
        assert gpu.call(visit, source=gguf) == [True, "webgpu", reply]
    finally:
        gpu.restart()
