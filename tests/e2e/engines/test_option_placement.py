"""The options that say what goes to the GPU, on a software adapter."""

import re

import llamatab
from tests.support.seeded_models import small_eyes, small_llama


async def placement(source, options):
    """Where the engine's log puts the contexts, the projector, and the two models' layers."""
    async with await llamatab.load(source, device="webgpu", n_ctx=256, **options) as model:
        log = "\n".join(model.report["log"])
    patterns = (r"(CPU|WebGPU) KV buffer", r"using (CPU|WebGPU).* backend", r"offloaded (\d)/3")
    return [list(dict.fromkeys(re.findall(pattern, log))) for pattern in patterns]


def test_the_context_the_projector_and_the_draft_can_each_stay_on_the_cpu(lavapipe, server):
    source = server.share(small_llama())
    beside = {"mmproj": server.share(small_eyes()), "draft_model": source}
    held_back = {"offload_kqv": False, "mmproj_offload": False, "draft_gpu_layers": 1}
    found = [lavapipe.call(placement, source=source, options=beside | o) for o in ({}, held_back)]
    assert found == [[["WebGPU"], ["WebGPU"], ["3"]], [["CPU"], ["CPU"], ["3", "1"]]]
