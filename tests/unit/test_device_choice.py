import pytest

from llamatab import OptionError, UnsupportedError
from llamatab.engines.device import ALL_LAYERS, Adapter, Choice, decide
from llamatab.options import check_load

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
