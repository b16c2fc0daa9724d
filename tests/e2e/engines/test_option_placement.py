"""The options that say what goes to the GPU, on a software adapter."""

import re

import llamatab
from tests.support.seeded_models import small_eyes, small_llama


async def load_log(source, options):
    async with await llamatab.load(source, device="webgpu", n_ctx=256, **options) as model:
        assert model.report["offloaded_layers"] == 3
        return re.sub(" +", " ", "\n".join(model.report["log"]))


def test_the_context_the_projector_and_the_draft_can_each_stay_on_the_cpu(lavapipe, server):
    source = server.share(small_llama())
    beside = {"mmproj": server.share(small_eyes()), "draft_model": source}
    log = lavapipe.call(load_log, source=source, options=beside)
    assert "WebGPU KV buffer" in log and "using WebGPU backend" in log
    assert re.findall(r"offloaded (\d)/3", log) == ["3", "3"]

    held_back = {"offload_kqv": False, "mmproj_offload": False, "draft_gpu_layers": 1}
    log = lavapipe.call(load_log, source=source, options=beside | held_back)
    assert "WebGPU KV buffer" not in log and "using CPU backend" in log
    assert re.findall(r"offloaded (\d)/3", log) == ["3", "1"]
