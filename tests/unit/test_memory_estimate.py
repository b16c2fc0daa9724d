"""The memory estimate, against what llama.cpp logged for true shapes, and the choice of context.

tests/e2e/test_large_models.py compares the whole estimate with the running engine's heap.
"""

import functools
from dataclasses import replace

import pytest

from llamatab.engines.llamacpp.context_size import choose_context
from llamatab.errors import ModelError
from llamatab.site.models.pack import read_file_header
from llamatab.store.info import COMPAT_HEAP, ENGINE_HEAP, ModelInfo, describe
from llamatab.store.memory import Settings, checkpoints
from tests.support.architectures import true_size
from tests.support.models import model_path

MIB, GIB = 1 << 20, 1 << 30
# Billions of weights as published. Then MiB just after a load with 4,096 tokens: the caches that
# llama.cpp logs, all the buffers that it logs, and its heap.
MEASURED = {
    "llama-3.1-8b": (8.03, 512, 5230, 5335),
    "gemma-3-4b": (3.88, 80 + 145, 2617, 2741),
    "gemma-4-e2b": (4.65, 24 + 9, 2715, 2901),
    "qwen3.5-4b": (4.21, 128 + 50.25, 2708, 3061),
    "lfm2.5-1.2b": (1.17, 48 + 0.16, 762, 814),
}


@functools.cache
def info_of(name):
    path = model_path() if name == "starter" else true_size(name)
    return describe(name, [read_file_header(path)], path.stat().st_size)


def choose(info, wanted=None, heap=ENGINE_HEAP, device_memory=None, **settings):
    return choose_context(info, wanted, settings, heap=heap, device_memory=device_memory)


@pytest.mark.parametrize("name", MEASURED)
def test_true_shapes_need_what_llama_cpp_allocates(name):
    info, (billions, cache, buffers, heap) = info_of(name), MEASURED[name]
    assert round(info.parameters / 1e9, 2) == billions
    kept = info.footprint
    window = -(-(kept.window + 128) // 256) * 256
    numbers = 4096 * (kept.keys + kept.values) + window * (kept.window_keys + kept.window_values)
    assert (2 * numbers + kept.state) / MIB == pytest.approx(cache, abs=0.01)
    assert 1 <= info.estimate_memory(4096) / MIB / buffers <= 1.15
    assert 1 <= info.memory(4096).heap / MIB / heap <= 1.15


def test_options_change_the_estimate():
    llama, gemma = info_of("llama-3.1-8b"), info_of("gemma-3-4b")
    quantised = llama.estimate_memory(4096, cache_type_k="q8_0", cache_type_v="q4_0")
    assert llama.estimate_memory(4096) - quantised == (512 - 136 - 72) * MIB
    assert gemma.estimate_memory(32768, swa_full=True) > gemma.estimate_memory(32768) + 3 * GIB
    qwen = info_of("qwen3.5-4b")
    assert qwen.estimate_memory(max_sequences=4) - qwen.estimate_memory() == 4 * 50.25 * MIB
    with pytest.raises(TypeError, match="cache_type"):
        llama.estimate_memory(cache_type="q8_0")


def test_on_webgpu_the_heap_holds_little_but_the_embeddings():
    info = info_of("llama-3.1-8b")
    on_cpu, half, on_gpu = (info.memory(4096, n_gpu_layers=n) for n in (0, 16, 999))
    assert on_cpu.gpu == 0 < half.gpu < on_gpu.gpu < on_cpu.cpu
    assert on_gpu.cpu < 1.1 * GIB and on_gpu.gpu > 4.8 * GIB
    assert info.memory(4096, n_gpu_layers=999, offload_kqv=False).gpu == on_gpu.gpu - 512 * MIB
    assert choose(info, heap=COMPAT_HEAP, n_gpu_layers=999) == (8192, [])


def test_checkpoints_stay_within_a_few_copies_of_a_large_state():
    assert checkpoints(info_of("qwen3.5-4b").footprint, Settings()) == (2, 50.25 * MIB)
    assert checkpoints(info_of("lfm2.5-1.2b").footprint, Settings())[0] == 32


def test_fit_names_the_largest_context_that_does_fit():
    info = ModelInfo("m", size=3 << 30, n_ctx_train=65_536, kv_bytes_per_token=100_000)
    fit = functools.partial(info.fit, heap=COMPAT_HEAP)
    assert [fit(n).verdict for n in (512, 9984, 10240)] == ["fits", "tight", "too large"]
    assert "n_ctx=9984 or less, or the main build" in fit(65_536).message
    assert not fit(65_536).loads and info.fit(65_536).verdict == "fits"
    on_a_phone = info.fit(512, device_memory=4 * GIB)
    assert on_a_phone.loads and on_a_phone.limit == 2 * GIB
    assert "a smaller model" in on_a_phone.message


@pytest.mark.parametrize(
    ("name", "device", "n_ctx"),
    [
        ("starter", 8, 4096),
        ("llama-3.1-8b", 8, 4096),
        ("llama-3.1-8b", 16, 8192),
        ("gemma-3-4b", 8, 16384),
        ("qwen3.5-4b", 8, 16384),
        ("lfm2.5-1.2b", 3, 16384),
    ],
)
def test_the_context_grows_where_that_is_cheap(name, device, n_ctx):
    assert choose(info_of(name), device_memory=device * GIB) == (n_ctx, [])


def test_a_cut_is_as_small_as_it_can_be_and_is_announced():
    info = ModelInfo("m", size=3_424_000_000, n_ctx_train=8192, kv_bytes_per_token=196_608)
    n_ctx, [notice] = choose(replace(info, size=3_700_000_000), heap=COMPAT_HEAP)
    assert n_ctx == 2560 and "cut from 4,096 tokens to 2,560" in notice
    assert choose(info, heap=COMPAT_HEAP) == (4096, [])
    assert choose(info, 8192) == (8192, [])


def test_a_guess_about_the_device_warns_and_never_refuses():
    n_ctx, [cut, warning] = choose(info_of("gemma-4-e2b"), device_memory=3 * GIB)
    assert n_ctx == 2048 and "cut" in cut and "may close this tab" in warning
    assert choose(info_of("gemma-4-e2b"), 4096, device_memory=3 * GIB)[0] == 4096


def test_what_cannot_fit_the_heap_is_refused():
    with pytest.raises(ModelError, match=r"4 GiB heap\. Use a smaller model"):
        choose(info_of("llama-3.1-8b"), heap=COMPAT_HEAP)
    with pytest.raises(ModelError, match=r"16 GiB heap\. Use n_ctx=9\d{4} or less\.$"):
        choose(info_of("llama-3.1-8b"), 131072)
