"""llamatab, driven from Python as users do; unmodified wllama in the same tab; native llama.cpp."""

import itertools
import json
import subprocess
from pathlib import Path

from tests.support.browser import Harness
from tests.support.native import native_program
from toolchain.checkout import NODE_MODULES

PROSE = Path(__file__).with_name("prose.txt").read_text("utf-8")
CONTEXT = 2304

_names = (f"model{number}" for number in itertools.count())

_LOAD_STOCK = """async ({ name, folder, compat, url, options }) => {
  const { Wllama } = await import(`${folder}wllama/esm/index.js`);
  const quiet = { debug() {}, log() {}, warn() {}, error: console.error };
  const wllama = new Wllama({ default: `${folder}wllama/esm/wasm/wllama.wasm` }, { logger: quiet });
  if (compat) {
    const files = `${folder}wllama-compat/wasm/wllama`;
    const resources = { wasmPath: `${files}.wasm`, jsPath: `${files}.js`, compat };
    wllama.getWorkerResources = () => resources;
  }
  await wllama.loadModel([await (await fetch(url)).blob()], options);
  window[name] = wllama;
}"""

# Neither engine offers its memory, but both read this property for every request.
_WATCH_MEMORY = """() => {
  const { get } = Object.getOwnPropertyDescriptor(WebAssembly.Memory.prototype, "buffer");
  Object.defineProperty(WebAssembly.Memory.prototype, "buffer", {
    get() { self.engineMemory = this; return get.call(this); },
  });
}"""


def _engine_among(workers):
    """wllama's threads start after their engine. Ours may start first, but share an address."""
    urls = [worker.url for worker in workers]
    return next(w for w in workers if w.url.startswith("blob:") and urls.count(w.url) == 1)


class Contender:
    """A loaded model. Speeds are the engine's own wall-clock timings, in tokens a second."""

    has_kernels = False

    def __init__(self, harness: Harness, path: Path, **options):
        self.harness, self.path, self.name = harness, path, next(_names)
        before = set(harness.page.workers)
        self._load(harness.host.share(path), {"n_ctx": CONTEXT, **options})
        self._worker = _engine_among([w for w in harness.page.workers if w not in before])
        self._worker.evaluate(_WATCH_MEMORY)
        # The browser compiles hot code in the background. Our kernels have more for long prompts.
        self.timings(PROSE[:200] if self.has_kernels else "Once upon a time", 4)

    def timings(self, prompt: str, tokens: int, *, cache: bool = False) -> dict:
        request = {"prompt": prompt, "max_tokens": tokens, "cache_prompt": cache}
        timings = self._complete(request | {"temperature": 0, "ignore_eos": True})
        assert timings["predicted_n"] == tokens
        return timings

    def prefill(self, prompt: str) -> float:
        return self.timings(prompt, 1)["prompt_per_second"]

    def decode(self, tokens: int, prompt: str = "Once upon a time") -> float:
        return self.timings(prompt, tokens, cache=True)["predicted_per_second"]

    def peak_megabytes(self) -> float:
        """WebAssembly memory never shrinks, so its size is its peak."""
        return self._worker.evaluate("engineMemory.buffer.byteLength") / 1e6

    def __enter__(self):
        return self


class Ours(Contender):
    def _load(self, url, options):
        options = {"device": "cpu", **options}
        load = f"import llamatab\n{self.name} = await llamatab.load({url!r}, **{options!r})"
        self.report = self.harness.run(f"{load}\n{self.name}.report", timeout=300)
        self.has_kernels = self.report["kernels"]["active"]
        assert self.has_kernels == options.get("kernels", True)

    def _complete(self, request):
        request = {"ngram_draft": False, **request}  # no peer guesses repeated text
        source = f"(await {self.name}.create_completion(**{request!r}))['timings']"
        return self.harness.run(source, timeout=600)

    def prompt_of(self, tokens: int) -> str:
        ids = f"(await {self.name}.tokenize({PROSE * 8!r}))[:{tokens}]"
        return self.harness.run(f"{self.name}.detokenize({ids})")

    def __exit__(self, *_):
        self.harness.run(f"await {self.name}.close()")


class Stock(Contender):
    def _load(self, url, options):
        compat = options.pop("build", "main") == "compat"
        load = {"name": self.name, "url": url, "compat": compat}
        load["folder"] = self.harness.host.share(NODE_MODULES / "@wllama")
        load["options"] = {"n_gpu_layers": 0, "n_parallel": 1, **options}
        self.harness.page.evaluate(_LOAD_STOCK, load)

    def _complete(self, request):
        source = f"async (request) => (await {self.name}.createCompletion(request)).timings"
        return self.harness.page.evaluate(source, request)

    def __exit__(self, *_):
        self.harness.page.evaluate(f"() => {self.name}.exit()")


class Native:
    """llama.cpp's own benchmark, compiled for this machine. It warms up before it measures."""

    name = "native llama.cpp"

    def __init__(self, path: Path, threads: int):
        self._command = [native_program("llama-bench"), "-m", path, "-t", threads, "-ngl", 0]

    def prefill(self, tokens: int) -> float:
        return self._test("-p", tokens, "-n", 0)["avg_ts"]

    def decode(self, tokens: int, context: int = 0) -> float:
        return self._test("-p", 0, "-n", tokens, "-d", context)["avg_ts"]

    def _test(self, *options) -> dict:
        line = [str(part) for part in (*self._command, *options, "-r", 1, "-o", "json")]
        (test,) = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
        return test
