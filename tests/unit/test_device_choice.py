from pathlib import Path

import pytest

from llamatab import OptionError, UnsupportedError
from llamatab.engines import gpu_notes
from llamatab.engines.device import ALL_LAYERS, Adapter, Choice, decide
from llamatab.engines.webllm.catalog import MlcModel, closest
from llamatab.environment import here
from llamatab.options import check_load
from llamatab.platform.database import MemoryDatabase
from llamatab.store import ModelInfo

F16 = frozenset({"shader-f16"})
GPU = Adapter(name="apple metal-3", features=F16)
NONE = Adapter(missing="this browser does not offer WebGPU")
NO_F16 = Adapter(name="nvidia pascal")
SOFTWARE = Adapter(name="mesa llvmpipe (LLVM 15)", features=F16)


@pytest.mark.parametrize(
    ("options", "adapter", "layers"),
    [
        ({}, GPU, ALL_LAYERS),
        ({"n_gpu_layers": -1}, GPU, ALL_LAYERS),
        ({"n_gpu_layers": 4}, GPU, 4),
        ({"n_gpu_layers": 0}, GPU, 0),
        ({"device": "cpu"}, GPU, 0),
        ({"device": "webgpu"}, SOFTWARE, ALL_LAYERS),
        ({"n_gpu_layers": 4}, SOFTWARE, 4),
    ],
)
def test_getting_what_was_asked_for_needs_no_notice(options, adapter, layers):
    assert decide(options, adapter, model="m") == Choice(layers)


@pytest.mark.parametrize(
    ("adapter", "reason"),
    [
        (NONE, "does not offer WebGPU"),
        (NO_F16, "shader-f16"),
        (SOFTWARE, "software"),
        (Adapter(fallback=True, features=F16), "software"),
    ],
)
def test_the_cpu_comes_with_its_reason(adapter, reason):
    choice = decide({"device": "auto"}, adapter, model="m")
    assert choice.n_gpu_layers == 0 and reason in choice.notice


@pytest.mark.parametrize("adapter", [NONE, NO_F16])
def test_a_demand_for_webgpu_is_never_met_by_the_cpu(adapter):
    with pytest.raises(UnsupportedError, match="m cannot run on WebGPU"):
        decide({"device": "webgpu"}, adapter, model="m")


@pytest.mark.parametrize(("device", "layers"), [("cpu", 3), ("webgpu", 0)])
def test_contradictions_are_refused(device, layers):
    with pytest.raises(OptionError, match="contradicts"):
        check_load({"device": device, "n_gpu_layers": layers})


@pytest.mark.parametrize(
    ("options", "adapter", "verdict", "layers"),
    [
        ({}, GPU, "cpu", 0),
        ({}, GPU, "disagree", 0),
        ({}, GPU, "webgpu", ALL_LAYERS),
        ({}, SOFTWARE, "webgpu", ALL_LAYERS),
        ({"device": "webgpu"}, GPU, "cpu", ALL_LAYERS),
        ({"n_gpu_layers": 4}, GPU, "cpu", 4),
    ],
)
def test_only_auto_follows_a_benchmark(options, adapter, verdict, layers):
    choice = decide(options, adapter, model="m", verdict=verdict)
    assert choice.n_gpu_layers == layers
    assert ("benchmarked" in (choice.notice or "")) == (not layers)


LISTED = """Llama-3.2-1B-Instruct Llama-3.2-3B-Instruct Llama-3.1-8B-Instruct Llama-3-8B-Instruct
Hermes-3-Llama-3.1-8B Qwen3-4B Qwen3.5-2B Qwen3.5-4B Qwen2.5-Coder-3B-Instruct Qwen2.5-3B-Instruct
gemma-2-2b-jpn-it gemma-2-2b-it gemma-4-E2B-it Phi-4-mini-instruct phi-2 SmolLM2-360M-Instruct
SmolLM2-1.7B-Instruct Ministral-3-3B-Base-2512 Ministral-3-3B-Instruct-2512-BF16"""


@pytest.mark.parametrize(
    ("name", "billions", "expected"),
    [
        ("llama-3.2-3b-instruct-q4_k_m", 3.2, "Llama-3.2-3B-Instruct"),
        ("Meta-Llama-3.1-8B-Instruct-Q4_K_M", 8, "Llama-3.1-8B-Instruct"),
        ("Hermes-3-Llama-3.1-8B.Q8_0", 8, "Hermes-3-Llama-3.1-8B"),
        ("Qwen_Qwen3.5-4B-UD-Q4_K_XL", 4.2, "Qwen3.5-4B"),
        ("qwen2.5-3b-instruct-q4_0", 3.1, "Qwen2.5-3B-Instruct"),
        ("gemma-2-2b-it-Q4_0", 2.6, "gemma-2-2b-it"),
        ("gemma-4-E4B-it-Q4_0", 7.5, "gemma-4-E2B-it"),
        ("Phi-4-mini-instruct-Q4_K_M", 3.8, "Phi-4-mini-instruct"),
        ("smollm2-135m-instruct-q8_0", 0.135, "SmolLM2-360M-Instruct"),
        ("Ministral-3-3B-Instruct-2512-Q4_K_M", 3.4, "Ministral-3-3B-Instruct-2512-BF16"),
        ("LFM2.5-1.2B-Instruct-Q4_0", 1.2, None),
        ("model", 1, None),
    ],
)
def test_the_closest_web_llm_model_is_of_the_same_family(name, billions, expected):
    names = [f"{each}-q4f32_1-MLC{short}" for each in LISTED.split() for short in ("-1k", "")]
    models = [MlcModel(source=each, name=each, folder="", library="") for each in names]
    found = closest(ModelInfo(name, parameters=int(billions * 1e9), chat_template="x"), models)
    assert (found and found.name) == (expected and f"{expected}-q4f32_1-MLC")


async def test_a_note_of_version_1_holds_only_for_what_it_was_found_with(monkeypatch):
    sample = Path(__file__).parents[1] / "formats/gpu-note-1.json"

    async def open_database(name):
        database = MemoryDatabase()
        database.values["verdict/m"] = sample.read_text()
        return database

    monkeypatch.setattr(here(), "open_database", open_database)
    assert await gpu_notes.read("verdict/m", ["nvidia hopper", 91726624]) == "cpu"
    assert await gpu_notes.read("verdict/m", ["intel gen-12lp", 91726624]) is None
