"""The timed half of `bench gpu` needs a rare machine, so its steps are kept working here."""

import math
from functools import partial

import pytest

from tests.bench import bench_gpu
from tests.bench.gpu_contenders import WebLlm
from tests.support import webllm_fixture

LISTED = """async (runtime) =>
  (await import(runtime)).prebuiltAppConfig.model_list.map((model) => model.model_id)"""
SKIP_SAMPLING = """() => mlc.loadedModelIdToPipeline.forEach((pipeline) => {
  pipeline.sampleFromRawLogits = () => pipeline.device.sync().then(() => 260);
})"""


class TinyWebLlm(WebLlm):
    """The tests' model library lacks the kernels with which web-llm itself samples."""

    def _usage(self, prompt, tokens):
        self._page.evaluate(SKIP_SAMPLING)
        return super()._usage(prompt, tokens)


def once(*contenders, times=1):
    return [[measure()] for measure in contenders]


@pytest.mark.large
def test_every_peer_in_the_browser_is_timed(gpu, swiftshader, mlc):
    folder, path = mlc.removeprefix("mlc:"), webllm_fixture.twin_gguf()
    record = {"model": f"{folder}#/resolve/here/", "model_lib": f"{folder}model.wasm"}
    config = {"model_list": [record | {"model_id": "tiny"}]}
    peers = bench_gpu.peers_in_the_tab(gpu, path)
    peers["web-llm"] = partial(TinyWebLlm, swiftshader, "tiny", appConfig=config)
    rows = list(bench_gpu.speeds(once, gpu, "tiny", path, peers, prompt=8, reply=3))
    assert [row.peer_name for row in rows[::2]] == [*peers, "without"]
    assert all(0 < row.ratio < math.inf for row in rows)


def test_web_llm_lists_the_models_that_are_compared(swiftshader):
    listed = swiftshader.page.evaluate(LISTED, f"{swiftshader.host.url}runtime/vendor/web-llm.js")
    assert set(bench_gpu.MLC.values()) <= set(listed)
