"""llama.cpp on WebGPU beside unmodified wllama.

What a token costs in calls is the same on any adapter, so that is counted on a software one if need
be. A real GPU is also checked against the CPU, and timed beside native llama.cpp and web-llm.
"""

import json
import os
import subprocess
import sys
from functools import partial

from tests.bench.contenders import Ours, Stock
from tests.bench.rows import Row
from tests.support import architectures, blueprints, gpu_probes, other_browsers
from tests.support.browser import Harness
from tests.support.models import Q4_0, model_path
from tests.support.native import native_program

_COUNTS = {
    "waits": ("Waits a token", 3),
    "submits": ("Submits a token", None),
    "reads": ("Reads back a token", 1),
    "bytes": ("Bytes read back a token", None),
    "writes": ("Buffer writes a token", None),
    "bindGroups": ("Bind groups made a token", None),
}
_PROMPT, _REPLY = 512, 64
_WORD = 260  # " the". Seeded weights would write half characters, on which wllama crashes.
_MLC = {"1B": "Llama-3.2-1B-Instruct-q4f16_1-MLC", "8B": "Llama-3.1-8B-Instruct-q4f16_1-MLC"}

_PROCESSOR = """
def sharpen(input_ids, scores):
    scores *= 1.01
    return scores
"""
_LOAD_WEB_LLM = """async ([runtime, id]) => {
  const { CreateMLCEngine } = await import(runtime);
  return CreateMLCEngine(id).then((engine) => void (window.mlc = engine), String);
}"""
_DECODE_WEB_LLM = """async (max_tokens) => {
  const request = { prompt: "Once upon a time", max_tokens, temperature: 0, ignore_eos: true };
  const plain = { top_p: 1, repetition_penalty: 1, frequency_penalty: 0, presence_penalty: 0 };
  return (await mlc.completions.create({ ...request, ...plain })).usage.extra.decode_tokens_per_s;
}"""


class _OnGpu:
    """A contender in any browser, which repeats one word and can count its calls."""

    def __init__(self, harness, path, *, counted=False, **options):
        self.harness, self.path, self.name = harness, path, f"gpu{id(self)}"
        if counted:
            self._inject(gpu_probes.script(gpu_probes.COUNTER, self.name))
        self._load(harness.host.share(path), {"n_ctx": 1024, **options})
        self.decode(2)  # which compiles the shaders

    def _complete(self, request):
        return super()._complete(request | {"logit_bias": {str(_WORD): 100}})

    def cost_of_a_token(self, tokens):
        def counts():
            return json.loads(self.harness.page.evaluate(gpu_probes.ASK, [self.name, None]))

        before = counts()
        self.decode(tokens)
        return {name: (count - before[name]) / tokens for name, count in counts().items()}


class _Ours(_OnGpu, Ours):
    def _inject(self, code):
        call = f"run_js({gpu_probes.INJECT!r})({code!r})"
        self.harness.run(f"from pyodide.code import run_js\n{call}\nNone")

    def _load(self, url, options):
        super()._load(url, {"device": "webgpu", **options})
        assert self.report["offloaded_layers"], self.harness.run(f"{self.name}.notices")

    def decode_with_a_processor(self, tokens):
        options = (
            f"max_tokens={tokens}, temperature=0, logit_bias={{{_WORD}: 100}}, ignore_eos=True"
        )
        call = f"create_completion('Once upon a time', logits_processor=[sharpen], {options})"
        timings = self.harness.run(f"{_PROCESSOR}\n(await {self.name}.{call})['timings']")
        return timings["predicted_per_second"]


class _Stock(_OnGpu, Stock):
    def _inject(self, code):
        self.harness.page.evaluate(f"(code) => void ({gpu_probes.INJECT})(code)", code)

    def _load(self, url, options):
        super()._load(url, {"n_gpu_layers": 999, **options})


def run(bench):
    harness = bench.harness(args=other_browsers.HARDWARE)
    if adapter := harness.page.evaluate(other_browsers.REAL_GPU):
        print(f"\nThe adapter is {adapter}.\n")
        native = native_program("llama-bench", gpu=True)  # first, as its toolkit may be missing
        yield from _counts(harness)
        for size, path in _models(bench):
            harness.restart()
            yield from _speeds(bench, harness, native, size, path)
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
    for contender in (_Ours, _Stock):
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


def _speeds(bench, harness, native, size, path):
    def row(work, ours, peer_name, peer, **target):
        return Row(f"{work}, {size} Q4_K_M", "tokens/s", ours, peer_name, peer, **target)

    with _Ours(harness, path) as ours:
        prompt = ours.prompt_of(_PROMPT)
        # One peer at a time, so that the GPU holds only two copies of the weights.
        for name, load, target in (
            ("wllama", _Stock, 1.3),
            ("llamatab on llama.cpp's shaders", partial(_Ours, kernels=False), None),
        ):
            with load(harness, path) as peer:
                prefills = [partial(engine.prefill, prompt) for engine in (ours, peer)]
                for prefill in prefills:
                    prefill()  # which compiles the shaders
                read, peer_read = bench.alternate(*prefills)
                decodes = (partial(engine.decode, _REPLY) for engine in (ours, peer))
                plain, peer_plain = bench.alternate(*decodes, times=3)
            yield row(f"Prefill of {_PROMPT}", read, name, peer_read)
            yield row("Decode", plain, name, peer_plain, at_least=target, paired=True)
        decodes = (partial(each, _REPLY) for each in (ours.decode, ours.decode_with_a_processor))
        plain, steered = bench.alternate(*decodes, times=3)
        yield row("Decode with a processor", steered, "without", plain, at_least=0.9, paired=True)

    native_read, native_written = _native(native, path)
    yield row(f"Prefill of {_PROMPT}", read, "native", native_read)
    yield row("Decode", plain, "native", native_written)

    runtime = f"{harness.host.url}runtime/vendor/web-llm.js"
    if failure := harness.page.evaluate(_LOAD_WEB_LLM, [runtime, _MLC[size]]):
        print(f"\nweb-llm was not timed, because {_MLC[size]} did not load: {failure}\n")
    else:
        (written,) = bench.alternate(partial(harness.page.evaluate, _DECODE_WEB_LLM, _REPLY))
        yield row("Decode", plain, f"web-llm, {_MLC[size]}", written)


def _native(program, path):
    work = ["-p", str(_PROMPT), "-n", str(_REPLY), "-ngl", "999", "-o", "json"]
    output = subprocess.check_output([program, "-m", path, *work])
    results = json.loads(output)
    assert results[0]["gpu_info"], "Native llama.cpp found no GPU."
    return [result["samples_ts"] for result in results]


def _check_against_the_cpu():
    """The contract suite, the GPU's own tests, and real weights' logits."""
    tests = ["tests/e2e/engines", "-qs", "-m", "", "-k", "webgpu and not software and not without"]
    environment = os.environ | {"LLAMATAB_REAL_GPU": "1"}
    subprocess.run([sys.executable, "-m", "pytest", *tests], env=environment, check=True)
