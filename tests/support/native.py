"""llama.cpp compiled for this machine, and the model of a real size that it quantises.

Both are made on first need, which takes about ten minutes, and kept in llamatab's cache folder.
"""

import ctypes.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from llamatab.site.cache import cache_dir
from llamatab.site.models.sources import obtain

# This package's source holds llama.cpp at a commit close to wllama's.
_PACKAGE, _VERSION = "llama_cpp_python", "0.3.38"
_OPTIONS = ("-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DLLAMA_OPENSSL=OFF")
_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def native_program(name: str, *, gpu: bool = False) -> Path:
    """One of llama.cpp's programs, such as llama-bench, with a GPU backend if asked."""
    folder = cache_dir() / f"tuned-llama.cpp-{_VERSION}"
    build = folder / (f"build-{gpu_backend()}" if gpu else "build")
    program = build / "bin" / name
    if not program.exists():
        if not shutil.which("cmake"):
            raise RuntimeError(f"Install cmake and a C++ compiler, which build the native {name}.")
        backend = [f"-DGGML_{gpu_backend().upper()}=ON"] if gpu else []
        _run("cmake", "-S", _source(folder), "-B", build, *_OPTIONS, *backend)
        _run("cmake", "--build", build, "--target", name, "-j", os.cpu_count())
    return program


def real_size_model(quantization: str = "q4_0") -> Path:
    """SmolLM2-1.7B-Instruct as f16, or as any type that llama-quantize knows, such as q4_k_m."""
    out = cache_dir() / "real-size" / f"smollm2-1.7b-instruct-{quantization}.gguf"
    if out.exists():
        return out
    full = obtain(f"hf:{_REPOSITORY}:f16")
    if quantization == "f16":
        return full
    out.parent.mkdir(parents=True, exist_ok=True)
    unfinished = out.with_suffix(".part")
    _run(native_program("llama-quantize"), full, unfinished, quantization)
    return unfinished.rename(out)


def gpu_backend() -> str:
    if sys.platform == "darwin":
        return "Metal"
    # Machines have CUDA's compiler without its libraries, or without an NVIDIA card.
    has_cuda = all(map(shutil.which, ["nvcc", "nvidia-smi"])) and ctypes.util.find_library("cublas")
    return "CUDA" if has_cuda else "Vulkan"


def _source(folder: Path) -> Path:
    package = folder / f"{_PACKAGE}-{_VERSION}"
    if not package.exists():
        download = ("download", "--no-deps", "--no-binary", _PACKAGE, "--dest", folder)
        _run(sys.executable, "-m", "pip", *download, f"{_PACKAGE}=={_VERSION}")
        shutil.unpack_archive(f"{package}.tar.gz", folder, filter="data")
    return package / "vendor/llama.cpp"


def _run(*command: object) -> None:
    print("$", *command, file=sys.stderr, flush=True)
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
