"""Decide between the CPU and WebGPU, and say why when the answer is the CPU."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from ..environment import here
from ..errors import UnsupportedError
from ..options.load_table import ALL_LAYERS
from . import gpu_notes

if TYPE_CHECKING:
    from ..platform.engines import Features
    from ..store.info import ModelInfo

_SOFTWARE_RENDERERS = re.compile(r"swiftshader|llvmpipe|lavapipe|software|basic render|\bwarp\b")

Verdict = Literal["cpu", "webgpu", "disagree"]
"""Which device was faster for a model, or that the two gave different results."""
_MEASURED = {
    "cpu": "it was faster than the GPU when this model was benchmarked",
    "disagree": "the GPU gave other results when this model was benchmarked",
}


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """The browser's WebGPU adapter, or the reason why it has none."""

    missing: str | None = None
    name: str = ""
    """Empty where the browser keeps it private."""
    fallback: bool = False
    features: frozenset[str] = frozenset()
    max_binding_size: int = 0
    """The most bytes that a shader can read from one buffer."""

    @property
    def software(self) -> bool:
        """Whether it only imitates a GPU on the CPU."""
        return self.fallback or bool(_SOFTWARE_RENDERERS.search(self.name.lower()))

    @property
    def f16(self) -> bool:
        return "shader-f16" in self.features


@dataclass(frozen=True)
class Choice:
    n_gpu_layers: int
    notice: str | None = None
    """Why the model runs on the CPU although the caller did not ask for that."""


async def adapter() -> Adapter:
    here().require_browser("WebGPU")
    from ..browser import gpu

    if not gpu.has_webgpu():
        return Adapter(missing="this browser does not offer WebGPU")
    description = await gpu.describe_adapter()
    if description is None:
        return Adapter(missing="the browser found no WebGPU adapter")
    return Adapter(**description)


def browser_name() -> str:
    from ..browser import gpu

    return gpu.browser_name()


async def features() -> Features:
    """What the browser offers llama.cpp on the CPU."""
    from ..browser import wllama

    return await wllama.features()


async def choose(options: Mapping[str, Any], info: ModelInfo) -> Choice:
    """How many of a GGUF model's layers to offload. Raises when `device="webgpu"` cannot be met."""
    if options.get("device") == "cpu":
        return Choice(0)
    found, verdict = await adapter(), None
    if found.f16:
        verdict = await gpu_notes.read(_verdict_key(info.name), [found.name, info.size])
    return decide(options, found, model=info.name, verdict=verdict)


async def remember(info: ModelInfo, verdict: Verdict) -> None:
    """Have `device="auto"` follow a benchmark of this model on this adapter."""
    await gpu_notes.write(_verdict_key(info.name), [(await adapter()).name, info.size], verdict)


async def forget(name: str) -> None:
    await gpu_notes.erase(_verdict_key(name))


def _verdict_key(name: str) -> str:
    return f"verdict/{quote(name, safe='')}"


def decide(
    options: Mapping[str, Any], adapter: Adapter, *, model: str, verdict: Verdict | None = None
) -> Choice:
    device, layers = options.get("device", "auto"), options.get("n_gpu_layers")
    if device == "cpu" or layers == 0:
        return Choice(0)
    insists = device == "webgpu" or layers is not None
    reason = obstacle(adapter, allow_software=insists or verdict is not None)
    if verdict and not insists:
        reason = reason or _MEASURED.get(verdict)
    if reason is None:
        return Choice(ALL_LAYERS if layers is None or layers < 0 else layers)
    if device == "webgpu":
        raise UnsupportedError(
            f'{model} cannot run on WebGPU: {reason}. Use device="auto" or device="cpu".'
        )
    return Choice(0, f"Running on the CPU: {reason}.")


def obstacle(adapter: Adapter, *, allow_software: bool = False) -> str | None:
    """Why llama.cpp should not use this adapter, or None if it should."""
    if adapter.missing:
        return adapter.missing
    if not adapter.f16:
        return "the WebGPU adapter lacks shader-f16, which llama.cpp needs"
    if adapter.software and not allow_software:
        return "the WebGPU adapter is a software one, which is slower than the CPU"
    return None
