"""Which model a device is offered first, and which models are never offered for chat."""

import pytest

from llamatab.platform.device import device_memory
from llamatab.site.models.pack import read_file_header
from llamatab.store.catalogue import CATALOGUE, best
from llamatab.store.info import COMPAT_HEAP, ENGINE_HEAP, ModelInfo, describe
from tests.support.models import model_path

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_7 like Mac OS X) Version/26.0 Mobile Safari/604.1"
ANDROID = "Mozilla/5.0 (Linux; Android 10; K) Chrome/150.0.0.0 Mobile Safari/537.36"
DESKTOP = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7)"


@pytest.mark.parametrize(("agent", "reported"), [(IPHONE, None), (ANDROID, 8), (ANDROID, None)])
def test_a_phone_is_warned_of_a_large_model(agent, reported):
    memory = device_memory(agent, reported)
    assert ModelInfo("m", size=2_650_000_000).fit(device_memory=memory).verdict == "too large"
    assert ModelInfo("m", size=730_000_000).fit(device_memory=memory).verdict == "fits"


@pytest.mark.parametrize(
    ("agent", "reported", "heap", "threads", "gpu", "expected"),
    [
        (ANDROID, 1, ENGINE_HEAP, 4, False, "SmolLM2 360M"),
        (DESKTOP, 8, ENGINE_HEAP, 1, False, "LFM2.5 1.2B"),
        (IPHONE, None, COMPAT_HEAP, 4, True, "LFM2.5 1.2B"),
        (DESKTOP, 8, ENGINE_HEAP, 2, False, "Qwen3.5 2B"),
        (DESKTOP, 8, ENGINE_HEAP, 8, False, "Qwen3.5 4B"),
        (DESKTOP, None, COMPAT_HEAP, 8, False, "Qwen3.5 4B"),
        (DESKTOP, 32, ENGINE_HEAP, 4, False, "Qwen3.5 4B"),
        (DESKTOP, 32, ENGINE_HEAP, 4, True, "Qwen3.5 9B"),
    ],
)
def test_the_best_model_for_a_device(agent, reported, heap, threads, gpu, expected):
    limits = {"device_memory": device_memory(agent, reported), "heap": heap}
    fitting = [model for model in CATALOGUE if model.info.fit(**limits).verdict == "fits"]
    assert best(fitting, threads=threads, gpu=gpu).title == expected


def test_a_real_chat_model_can_chat():
    assert describe("m", [read_file_header(model_path())], 0).can_chat


@pytest.mark.parametrize(
    "fields",
    [
        {"architecture": "bert", "metadata": {"bert.attention.causal": False}},
        {"architecture": "qwen3", "metadata": {"qwen3.pooling_type": 3}},
        {"architecture": "t5encoder"},
        {"architecture": "eagle3"},
        {"kind": "projector"},
    ],
)
def test_what_cannot_chat(fields):
    assert not ModelInfo("m", **fields).can_chat
