"""Compiles the C kernels into a module that shares the engine's memory and stack."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wasm.binary import LARGEST_MEMORY, Reader, read_sections

_SOURCES = Path(__file__).parent / "kernels"

_ZIG = (sys.executable, "-m", "ziglang")
_COMPILE = (
    *("-std=c23", "-O2", "-g0", "-fPIC", "-fvisibility=hidden", "-fno-sanitize=undefined"),
    *("-fno-strict-aliasing", "-fno-stack-protector", "-fno-vectorize", "-fno-slp-vectorize"),
    "-ffp-contract=off",  # decode and prefill must round alike
    *("-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-pass-failed", "-Werror"),
    *("-mllvm", "-disable-lsr"),  # it would turn the constant offset of each load into an addition
)
# No fp16 instruction is emitted, but without the feature clang 20 crashes on simd.h's asm.
_FEATURES = "generic+simd128+atomics+bulk_memory+mutable_globals+fp16"
# A shared library: its data goes wherever the loader says, and it uses the caller's stack.
_LINK = ("--experimental-pic", "-shared", "--shared-memory")


class CompileError(Exception):
    """The C compiler is missing or refused the kernels."""


def compile_kernels(*, is64: bool, relaxed: bool, defines: Sequence[str] = ()) -> bytes:
    machine = "wasm64" if is64 else "wasm32"
    features = f"-mcpu={_FEATURES}{'+relaxed_simd' if relaxed else ''}"
    options = ("-target", f"{machine}-freestanding", features, *(f"-D{d}" for d in defines))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as threads:

        def compile_one(source: Path) -> str:
            _zig(folder, "cc", "-c", *options, *_COMPILE, str(source), "-o", f"{source.stem}.o")
            return f"{source.stem}.o"

        objects = threads.map(compile_one, sorted(_SOURCES.glob("*.c")))
        memory = f"--max-memory={LARGEST_MEMORY[64 if is64 else 32]}"
        _zig(folder, "wasm-ld", f"-m{machine}", *_LINK, memory, *objects, "-o", "kernels.wasm")
        return (Path(folder) / "kernels.wasm").read_bytes()


def memory_needs(module: bytes) -> dict[str, int]:
    """What the loader must set aside, from the `dylink.0` section that opens the module."""
    section = Reader(read_sections(module)[0][1])
    if section.sized() != b"dylink.0" or section.byte() != 1:
        raise CompileError("The kernels were not linked as a shared library.")
    needs = Reader(section.sized())
    size, alignment, slots = needs.unsigned(), 1 << needs.unsigned(), needs.unsigned()
    return {"dataBytes": size, "dataAlignment": alignment, "tableSize": slots}


def _zig(folder: str, *arguments: str) -> None:
    result = subprocess.run([*_ZIG, *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise CompileError(f"zig {arguments[0]} failed on the kernels:\n{result.stderr}")
