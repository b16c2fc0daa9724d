"""Turns a published wllama package into the engine that llamatab serves."""

import base64
import json
from pathlib import Path

from wasm import sampling_symbols
from wasm.binary import RelinkError
from wasm.relink import Relinker

_HERE = Path(__file__).parent
_PREFIX = "llamatab:"  # keeps our exports apart from the engine's own
_ALLOCATOR = {
    "malloc": ("emscripten_builtin_malloc", "p:p"),
    "free": ("emscripten_builtin_free", "p:"),
}
# Text in Emscripten's glue -> our call, which goes in front of it.
_GLUE_CALLS = {
    "wasmExports=instance.exports;": "llamatabPlugin.attach(instance.exports,wasmMemory);",
    'Module["onRuntimeInitialized"]?.();': "llamatabPlugin.start();",
}


def package_files(package_dir: Path, *, compat: bool) -> tuple[Path, Path]:
    """The package's binary and its Emscripten glue."""
    if compat:
        return package_dir / "wasm/wllama.wasm", package_dir / "wasm/wllama.js"
    return package_dir / "esm/wasm/wllama.wasm", package_dir / "src/wasm/wllama.js"


def prepare(package_dir: Path, out_dir: Path, *, compat: bool) -> None:
    """Writes wllama.wasm (relinked) and plugin.js (the code for wllama's `jsPath`).

    Raises RelinkError, and writes nothing, if the package is not what the plug-in expects.
    """
    engine, glue = package_files(package_dir, compat=compat)
    relinker = Relinker(engine.read_bytes())
    relinker.export_table(_PREFIX + "table")
    for alias, symbol in (_ALLOCATOR | sampling_symbols.EXPORTED).items():
        relinker.export(_PREFIX + alias, symbol)
    hooks = {
        alias: {
            "slot": relinker.hook(_PREFIX + alias, symbol),
            "adapter": base64.b64encode(relinker.adapter(symbol[1])).decode(),
        }
        for alias, symbol in sampling_symbols.HOOKED.items()
    }
    manifest = {"prefix": _PREFIX, "is64": relinker.is64, "hooks": hooks}
    script = _prelude(manifest) + patch_glue(glue.read_text(encoding="utf-8"))
    out_dir.mkdir(parents=True, exist_ok=True)
    (out_dir / "wllama.wasm").write_bytes(relinker.write())
    (out_dir / "plugin.js").write_text(script, encoding="utf-8")


def patch_glue(glue: str) -> str:
    for anchor, call in _GLUE_CALLS.items():
        if (count := glue.count(anchor)) != 1:
            raise RelinkError(
                f"Expected {anchor} once in wllama's glue; found it {count} times. "
                "See docs/kernels.md on moving to a new wllama."
            )
        glue = glue.replace(anchor, call + anchor)
    return glue


def _prelude(manifest: object) -> str:
    # wllama pastes this into a function, so the module's `export` keywords have to go.
    source = (_HERE / "plugin.js").read_text(encoding="utf-8").replace("\nexport ", "\n")
    call = f"return createPlugin({json.dumps(manifest)});"
    return f'const llamatabPlugin = (() => {{\n"use strict";\n{source}\n{call}\n}})();\n'
