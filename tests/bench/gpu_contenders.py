"""The contenders on a GPU. Each reads or writes a given number of tokens, and gives its speed."""

import json

from tests.bench.contenders import Native, Ours, Stock
from tests.support import gpu_probes
from tests.support.native import native_program

# One token in every tokenizer here, and its id in the seeded models. Left to themselves, those
# would write half characters, on which wllama crashes.
_WORD, _WORD_ID = " the", 260

_PROCESSOR = """
def sharpen(input_ids, scores):
    scores *= 1.01
    return scores
"""
_LOAD_WEB_LLM = """async ([runtime, id, config]) => {
  const { CreateMLCEngine } = await import(runtime);
  return CreateMLCEngine(id, config).then((engine) => void (window.mlc = engine), String);
}"""
_ASK_WEB_LLM = "async (request) => (await mlc.completions.create(request)).usage"


class NotLoadedError(Exception):
    """A peer's model is not to be had."""


class _LlamaCpp:
    """A contender in any browser, which repeats one word and can count its calls."""

    def __init__(self, harness, path, *, counted=False, **options):
        self.harness, self.path, self.name = harness, path, f"gpu{id(self)}"
        if counted:
            self._inject(gpu_probes.script(gpu_probes.COUNTER, self.name))
        self._load(harness.host.share(path), {"n_ctx": 1024, **options})
        self.decode(2)  # which compiles the shaders

    def _complete(self, request):
        return super()._complete(request | {"logit_bias": {str(_WORD_ID): 100}})

    def prefill(self, tokens):
        timings = self.timings(_WORD * tokens, 1)
        assert timings["prompt_n"] - tokens in (0, 1)  # some models begin with a token of theirs
        return timings["prompt_per_second"]

    def cost_of_a_token(self, tokens):
        def counts():
            return json.loads(self.harness.page.evaluate(gpu_probes.ASK, [self.name, None]))

        before = counts()
        self.decode(tokens)
        return {name: (count - before[name]) / tokens for name, count in counts().items()}


class OursOnGpu(_LlamaCpp, Ours):
    def _inject(self, code):
        call = f"run_js({gpu_probes.INJECT!r})({code!r})"
        self.harness.run(f"from pyodide.code import run_js\n{call}\nNone")

    def _load(self, url, options):
        super()._load(url, {"device": "webgpu", **options})

    def _complete(self, request):
        timings = super()._complete(request)
        self._expect_the_gpu()
        return timings

    def decode_with_a_processor(self, tokens):
        options = (
            f"max_tokens={tokens}, temperature=0, logit_bias={{{_WORD_ID}: 100}}, ignore_eos=True, "
            "ngram_draft=False"
        )
        call = f"create_completion('Once upon a time', logits_processor=[sharpen], {options})"
        timings = self.harness.run(f"{_PROCESSOR}\n(await {self.name}.{call})['timings']")
        self._expect_the_gpu()
        return timings["predicted_per_second"]

    def _expect_the_gpu(self):
        """A reply goes on on the CPU if the GPU fails, and that must not be timed in its place."""
        device, notices = self.harness.run(f"[{self.name}.device, {self.name}.notices]")
        assert device == "webgpu", notices


class StockOnGpu(_LlamaCpp, Stock):
    def _inject(self, code):
        self.harness.page.evaluate(f"(code) => void ({gpu_probes.INJECT})(code)", code)

    def _load(self, url, options):
        super()._load(url, {"n_gpu_layers": 999, **options})


class WebLlm:
    """web-llm with no llamatab around it. `config` can name a model that it does not list."""

    def __init__(self, harness, model_id, **config):
        self._page = harness.page
        runtime = f"{harness.host.url}runtime/vendor/web-llm.js"
        if failure := self._page.evaluate(_LOAD_WEB_LLM, [runtime, model_id, config]):
            raise NotLoadedError(f"{model_id} did not load: {failure}")
        self.decode(2)

    def prefill(self, tokens):
        usage = self._usage(_WORD * tokens, 1)
        assert usage["prompt_tokens"] - tokens in (0, 1)
        return usage["extra"]["prefill_tokens_per_s"]

    def decode(self, tokens):
        return self._usage("Once upon a time", tokens)["extra"]["decode_tokens_per_s"]

    def _usage(self, prompt, tokens):
        request = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
        # A model's own penalties would be work that the others are spared.
        plain = {"top_p": 1, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
        usage = self._page.evaluate(_ASK_WEB_LLM, request | plain)
        assert usage["completion_tokens"] == tokens
        return usage

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._page.evaluate("() => mlc.unload()")


class NativeOnGpu(Native):
    def __init__(self, path):
        self._command = [native_program("llama-bench", gpu=True), "-m", path, "-ngl", 999]

    def _test(self, *options):
        test = super()._test(*options)
        assert test["gpu_info"], "Native llama.cpp found no GPU."
        return test
