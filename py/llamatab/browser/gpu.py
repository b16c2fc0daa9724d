"""What the browser says about WebGPU and about the features that engines depend on."""

from typing import Any

import js
from pyodide.ffi import JsException, to_js

from .assets import import_js


def has_webgpu() -> bool:
    return bool(getattr(js.navigator, "gpu", None))


async def describe_adapter() -> dict[str, Any] | None:
    """The adapter that the engines would be given, or None where the browser offers none."""
    try:
        adapter = await js.navigator.gpu.requestAdapter(
            to_js({"powerPreference": "high-performance"})
        )
    except JsException:
        return None
    if not adapter:
        return None
    info = getattr(adapter, "info", None)
    names = (getattr(info, part, "") for part in ("vendor", "architecture", "description"))
    return {
        "name": " ".join(name for name in names if name),
        "fallback": any(getattr(it, "isFallbackAdapter", False) for it in (info, adapter)),
        "features": frozenset(adapter.features),
        "max_binding_size": int(adapter.limits.maxStorageBufferBindingSize),
    }


def browser_name() -> str:
    return str(js.navigator.userAgent)


async def engine_code(*, compat: bool) -> str:
    """The script that llama.cpp's worker runs. Any other build or release has another."""
    return str(await (await import_js("engine/launch.js")).workerCode(compat))
