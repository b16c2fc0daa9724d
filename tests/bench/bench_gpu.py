"""llama.cpp on WebGPU beside unmodified wllama.

What a token costs in calls is the same on any adapter, so that is counted on a software one if need
be. A real GPU is also checked against the CPU, and timed beside native llama.cpp and web-llm.
"""

import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial

from tests.bench.gpu_contenders import NativeOnGpu, NotLoadedError, OursOnGpu, StockOnGpu, WebLlm
from tests.bench.rows import Row
from tests.support import architectures, blueprints, other_browsers
from tests.support.browser import Harness
from tests.support.models import Q4_0, model_path
from tests.support.native import gpu_backend, native_program

_COUNTS = {
    "waits": ("Waits a token", 3),
    "submits": ("Submits a token", None),
    "reads": ("Reads back a token", 1),
    "bytes": ("Bytes read back a token", None),
    "writes": ("Buffer writes a token", None),
    "bindGroups": ("Bind groups made a token", None),
}
MLC = {"1B": "Llama-3.2-1B-Instruct-q4f16_1-MLC", "8B": "Llama-3.1-8B-Instruct-q4f16_1-MLC"}


def run(bench):
    harness = bench.harness(args=other_browsers.HARDWARE)
    if adapter := harness.page.evaluate(other_browsers.REAL_GPU):
        print(f"\nThe adapter is {adapter}.\n")
        native_program("llama-bench", gpu=True)  # first, as its toolkit may be missing
        yield from _counts(harness)
        for size, path in _models(bench):
            harness.restart()
            peers = peers_in_the_tab(harness, path) | {
                f"native, {gpu_backend()}": partial(nullcontext, NativeOnGpu(path)),
                f"web-llm, {MLC[size]}": partial(WebLlm, harness, MLC[size]),
            }
            yield from speeds(bench.alternate, harness, f"{size} Q4_K_M", path, peers)
        bench.close_browsers()
        _check_against_the_cpu()
    else:
        bench.close_browsers()
        with other_browsers.firefox(bench.folder / "firefox") as page:
            yield from _counts(Harness(page, bench.server))
        print(
            "\nThere is no GPU with shader-f16 here, so these counts are from a software adapter."
        )


def _counts(harness):
    costs = []
    for contender in (OursOnGpu, StockOnGpu):
        with contender(harness, model_path(Q4_0), counted=True) as engine:
            costs.append(engine.cost_of_a_token(4))
    for name, (work, most) in _COUNTS.items():
        ours, stock = ([cost[name]] for cost in costs)
        yield Row(work, "135M", ours, "wllama", stock, at_most=most and most / stock[0])


def _models(bench):
    path = bench.folder / "llama-1b.gguf"
    shape = blueprints.llama(128256, 2048, 8192, 16, (32, 8, 64))  # Llama 3.2 1B's
    architectures.write_large(path, shape, 0, weights=True)
    yield "1B", path
    if not bench.quick:
        yield "8B", architectures.true_size("llama-3.1-8b", weights=True)


def peers_in_the_tab(harness, path):
    """What loads each peer that reads the same file, by the peer's name."""
    return {
        "wllama": partial(StockOnGpu, harness, path),
        "llamatab on llama.cpp's shaders": partial(OursOnGpu, harness, path, kernels=False),
    }


def speeds(alternate, harness, label, path, peers, prompt=512, reply=64):
    def row(work, ours, peer_name, peer, **target):
        return Row(f"{work}, {label}", "tokens/s", ours, peer_name, peer, paired=True, **target)

    with OursOnGpu(harness, path) as ours:
        # One peer at a time, so that the GPU holds only two copies of the weights.
        for name, load in peers.items():
            try:
                loaded = load()
            except NotLoadedError as error:
                print(f"\nA peer was not timed, because {error}\n")
                continue
            with loaded as peer:
                prefills = [partial(engine.prefill, prompt) for engine in (ours, peer)]
                for prefill in prefills:
                    prefill()  # which compiles the shaders
                read, peer_read = alternate(*prefills)
                decodes = (partial(engine.decode, reply) for engine in (ours, peer))
                plain, peer_plain = alternate(*decodes, times=3)
            yield row(f"Prefill of {prompt}", read, name, peer_read)
            yield row("Decode", plain, name, peer_plain, at_least=1.3 if name == "wllama" else None)
        decodes = (partial(each, reply) for each in (ours.decode, ours.decode_with_a_processor))
        plain, steered = alternate(*decodes, times=3)
        yield row("Decode with a processor", steered, "without", plain, at_least=0.9)


def _check_against_the_cpu():
    """The contract suite, the GPU's own tests, and real weights' logits."""
    tests = ["tests/e2e/engines", "-qs", "-m", "", "-k", "webgpu and not software and not without"]
    environment = os.environ | {"LLAMATAB_REAL_GPU": "1"}
    subprocess.run([sys.executable, "-m", "pytest", *tests], env=environment, check=True)
