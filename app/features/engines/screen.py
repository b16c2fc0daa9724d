"""The screen that tells what this device supports and what is in use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamatab.engines import device
from llamatab.formats.sizes import format_size

from ...core import models
from ...core.session import Session
from ...ui.html import Child, Html, h, join
from ...ui.widgets import badge, button, facts, notice, section
from . import mlc, server

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.platform.engines import Features

_DEVICES = {"cpu": "The CPU", "webgpu": "The GPU, through WebGPU", "remote": "A server"}
_BUILDS = {"main": "Main", "compat": "Compat, for browsers without JSPI or 64-bit memory"}


class _Device:
    adapter: device.Adapter
    features: Features


async def enter(session: Session) -> None:
    found = session.state(_Device)
    found.adapter, found.features = await device.adapter(), await device.features()
    await mlc.enter(session)


def view(session: Session) -> Html:
    return join(
        section("In use", _in_use(session, session.model)),
        section("This device", _support(session)),
        mlc.chooser(session, session.state(_Device).adapter),
        mlc.view(session),
        server.form(session),
    )


def _in_use(session: Session, model: Model | None) -> Child:
    if session.loading:
        return h.p(f"Loading {session.loading.source}…", class_="muted")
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
        h.div(button("Unload", _unload, disabled=session.busy)),
    ]


def _support(session: Session) -> Html:
    found = session.state(_Device)
    adapter, features = found.adapter, found.features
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
            "Largest GPU buffer": format_size(adapter.max_binding_size),
        }
    rows |= {
        "CPU threads": f"Up to {features.cores}" if features.isolated else threads,
        "JSPI": _has(features.jspi),
        "64-bit memory": _has(features.memory64),
    }
    return facts(rows.items())


def _has(present: bool) -> Html:
    return badge("Yes", "ok") if present else badge("No", "warn")


async def _unload(session: Session) -> None:
    await models.unload(session)
