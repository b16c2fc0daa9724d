"""The wasm32 build, and WebGPU where the machine has a GPU, each beside unmodified wllama."""

from functools import partial

from tests.bench.contenders import Ours, Stock
from tests.bench.rows import Row
from tests.support.models import model_path

_HAS_GPU = """async () => {
  const adapter = await navigator.gpu?.requestAdapter();
  return Boolean(adapter?.features.has("shader-f16") && !adapter.info.isFallbackAdapter);
}"""


def run(bench):
    harness = bench.harness(args=["--enable-unsafe-webgpu", "--enable-features=Vulkan"])
    yield from _rows(bench, harness, "wasm32", 64, {"build": "compat"}, {"build": "compat"})
    if harness.page.evaluate(_HAS_GPU):
        yield from _rows(bench, harness, "WebGPU", 512, {"device": "webgpu"}, {"n_gpu_layers": 999})
    else:
        print("\nThis browser has no GPU with shader-f16, so WebGPU was not measured.")


def _rows(bench, harness, name, length, our_options, stock_options):
    with (
        Ours(harness, model_path(), **our_options) as ours,
        Stock(harness, model_path(), n_threads=ours.report["threads"], **stock_options) as stock,
    ):
        prompt = ours.prompt_of(length)
        own, peer = bench.alternate(*(partial(one.prefill, prompt) for one in (ours, stock)))
        yield Row(f"Prefill of {length}, Q8_0, {name}", "tokens/s", own, "wllama", peer)
        own, peer = bench.alternate(*(partial(one.decode, 32) for one in (ours, stock)))
        yield Row(f"Decode, Q8_0, {name}", "tokens/s", own, "wllama", peer)
