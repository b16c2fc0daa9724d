"""Turns a published wllama package into the engine that llamatab serves."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path

from wasm import kernel_symbols, sampling_symbols
from wasm.binary import LARGEST_MEMORY, PAGE, RelinkError
from wasm.compile import compile_kernels, memory_needs
from wasm.relink import Relinker

_HERE = Path(__file__).parent
_PREFIX = "llamatab:"  # keeps our exports apart from the engine's own
# Text in Emscripten's glue -> our call, which goes in front of it.
_GLUE_CALLS = {
    "var result=await instantiateAsync(": (
        "var llamatabKernels=llamatabPlugin.compile("
        "name=>readAsync(wasmBinaryFile.replace(/[^/]*$/,name)).catch(abort));"
    ),
    "var exports=receiveInstantiationResult(result);": "await llamatabKernels;",
    "wasmExports=instance.exports;": "llamatabPlugin.attach(instance.exports,wasmMemory,module);",
    'Module["onRuntimeInitialized"]?.();': "llamatabPlugin.start();",
    'cmd:"run",': "llamatab:llamatabPlugin.invitation(),",
    "establishStackSpace(msgData.pthread_ptr);": "llamatabPlugin.join(msgData.llamatab);",
}
# The heap grows by up to 96 MiB more than is asked for. Growing shared memory copies nothing, so
# small steps cost little, and the heap's size then says what is in use.
_SMALL_STEPS = {"requestedSize+100663296": f"requestedSize+{4 << 20}"}
# Text in the main build's glue -> what lifts its limit of 4 GiB. wllama's worker hands the glue a
# memory with that same limit, so the glue must make its own.
_LARGE_HEAP = {
    'if(Module["wasmMemory"])': "if(false)",
    "maximum:65536n": f"maximum:{LARGEST_MEMORY[64] // PAGE}n",
    "getHeapMax=()=>4294967296": f"getHeapMax=()=>{LARGEST_MEMORY[64]}",
}


def package_files(package_dir: Path, *, compat: bool) -> tuple[Path, Path]:
    """The package's binary and its Emscripten glue."""
    if compat:
        return package_dir / "wasm/wllama.wasm", package_dir / "wasm/wllama.js"
    return package_dir / "esm/wasm/wllama.wasm", package_dir / "src/wasm/wllama.js"


def prepare(
    package_dir: Path,
    out_dir: Path,
    *,
    compat: bool,
    variants: Sequence[str] = ("relaxed", "standard"),
    defines: Sequence[str] = (),
) -> None:
    """Writes wllama.wasm (relinked), plugin.js (the code for wllama's `jsPath`) and the kernels.

    The kernels are compiled for each kind of SIMD in `variants`, and a browser takes the first
    that it has. `defines` are for the C compiler.
    Raises RelinkError, and writes nothing, if the package is not what the plug-in expects.
    """
    engine, glue = package_files(package_dir, compat=compat)
    relinker = Relinker(engine.read_bytes())
    relinker.allow_largest_memory()
    relinker.export_table(_PREFIX + "table")
    relinker.export_stack_pointer(_PREFIX + "stackPointer")
    exported = [*kernel_symbols.EXPORTED.items(), *sampling_symbols.EXPORTED.items()]
    for alias, symbol in exported:
        relinker.export(_PREFIX + alias, symbol)
    hooks = {
        alias: {
            "slot": relinker.hook(_PREFIX + alias, symbol),
            "adapter": _base64(relinker.adapter(symbol)),
        }
        for alias, symbol in sampling_symbols.HOOKED.items()
    }
    modules = {
        name: compile_kernels(is64=relinker.is64, relaxed=name == "relaxed", defines=defines)
        for name in variants
    }
    kernels = {
        "variants": [
            {"simd": name, "file": f"kernels-{name}.wasm", **memory_needs(module)}
            for name, module in modules.items()
        ],
        "types": kernel_symbols.WEIGHT_TYPES,
        "slots": {
            alias: relinker.hook(_PREFIX + alias, symbol)
            for alias, symbol in kernel_symbols.HOOKED.items()
        },
    }
    manifest = {"prefix": _PREFIX, "is64": relinker.is64, "hooks": hooks, "kernels": kernels}
    script = _prelude(manifest) + patch_glue(glue.read_text(encoding="utf-8"), is64=relinker.is64)
    out_dir.mkdir(parents=True, exist_ok=True)
    (out_dir / "wllama.wasm").write_bytes(relinker.write())
    (out_dir / "plugin.js").write_text(script, encoding="utf-8")
    for name, module in modules.items():
        (out_dir / f"kernels-{name}.wasm").write_bytes(module)


def patch_glue(glue: str, *, is64: bool) -> str:
    changes = {anchor: call + anchor for anchor, call in _GLUE_CALLS.items()} | _SMALL_STEPS
    for anchor, changed in (changes | _LARGE_HEAP if is64 else changes).items():
        if (count := glue.count(anchor)) != 1:
            raise RelinkError(
                f"Expected {anchor} once in wllama's glue; found it {count} times. "
                "See docs/kernels.md on moving to a new wllama."
            )
        glue = glue.replace(anchor, changed)
    return glue


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _prelude(manifest: object) -> str:
    # wllama pastes this into a function, so the module's `export` keywords have to go.
    source = (_HERE / "plugin.js").read_text(encoding="utf-8").replace("\nexport ", "\n")
    call = f"return createPlugin({json.dumps(manifest)});"
    return f'const llamatabPlugin = (() => {{\n"use strict";\n{source}\n{call}\n}})();\n'
