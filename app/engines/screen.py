"""The screen that tells what this device supports and what is in use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamatab.engines import device

from .. import session
from ..state import state
from ..ui.actions import Event
from ..ui.html import Child, Html, h, join
from ..ui.widgets import badge, button, facts, notice, section, size
from . import mlc, server

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.platform.engines import Features

_DEVICES = {"cpu": "The CPU", "webgpu": "The GPU, through WebGPU", "remote": "A server"}
_BUILDS = {"main": "Main", "compat": "Compat, for browsers without JSPI or 64-bit memory"}

_adapter: device.Adapter
_features: Features


async def enter() -> None:
    global _adapter, _features
    _adapter, _features = await device.adapter(), await device.features()
    await mlc.enter()


def view() -> Html:
    return join(
        section("In use", _in_use(state.model)),
        section("This device", _support()),
        mlc.chooser(_adapter),
        mlc.stored_section(),
        server.form(),
    )


def _in_use(model: Model | None) -> Child:
    if state.loading:
        return h.p(f"Loading {state.loading.source}…", class_="muted")
    if model is None:
        return h.p("No model is loaded.", class_="muted")
    report, kernels = model.report, model.report.get("kernels") or {}
    rows: dict[str, Child] = {
        "Model": model.name,
        "Runs on": _DEVICES[model.device],
        "Layers on the GPU": report.get("offloaded_layers"),
        "Threads": report.get("threads"),
        "Fast kernels": kernels and ("On" if kernels["active"] else f"Off: {kernels['reason']}"),
        "Build": _BUILDS.get(report.get("build", "")),
        "Context": f"{model.n_ctx:,} tokens",
        "Processors": "Available" if model.capabilities.processors else "Not available",
        "Your text": "Stays on this device" if model.capabilities.local else "Leaves this device",
    }
    return [
        facts(rows.items()),
        [notice(text, tone="warn") for text in model.notices],
        h.div(button("Unload", _unload, disabled=state.busy)),
    ]


def _support() -> Html:
    adapter, features = _adapter, _features
    obstacle = device.obstacle(adapter)
    kind = "software" if adapter.software else "hardware"
    threads = "One, because the page is not cross-origin isolated"
    rows: dict[str, Child] = {
        "GGUF models run on": f"The CPU, because {obstacle}" if obstacle else "The GPU",
        "WebGPU": [_has(not adapter.missing), " ", adapter.missing],
    }
    if not adapter.missing:
        rows |= {
            "Adapter": f"{adapter.name or 'Not named by the browser'} ({kind})",
            "16-bit floats in shaders": _has(adapter.f16),
            "Largest GPU buffer": size(adapter.max_binding_size),
        }
    rows |= {
        "CPU threads": f"Up to {features.cores}" if features.isolated else threads,
        "JSPI": _has(features.jspi),
        "64-bit memory": _has(features.memory64),
    }
    return facts(rows.items())


def _has(present: bool) -> Html:
    return badge("Yes", "ok") if present else badge("No", "warn")


async def _unload(_event: Event) -> None:
    await session.unload()
