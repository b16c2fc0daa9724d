"""Some GPUs accept llama.cpp's shaders and compute nonsense, so each is tried before it is used."""

from __future__ import annotations

from dataclasses import replace
from hashlib import sha256

from ...environment import current
from ...formats.gguf.header import read_header
from ...options.load_table import ALL_LAYERS
from ...store.info import describe
from .. import agreement, device, gpu_notes
from .engine import LlamaCpp
from .setup import Setup

_TOLERANCE = 0.15  # Sound adapters are off by about 0.02, and wrong results by 1 or more.


class _NotOnGpu(Exception):
    """The trial could not run there, which may be different next time."""


async def checked(setup: Setup) -> Setup:
    """`setup`, moved to the CPU with a notice if the GPU disagrees with the CPU."""
    key, found_with = f"check/{'compat' if setup.compat else 'main'}", await _identity(setup)
    if (gap := await gpu_notes.read(key, found_with)) is None:
        try:
            gap = agreement.gap(await _try_on(0, setup), await _try_on(ALL_LAYERS, setup))
        except _NotOnGpu as failure:
            return _on_cpu(setup, str(failure))
        await gpu_notes.write(key, found_with, gap)
    if gap > _TOLERANCE:
        return _on_cpu(setup, "Running on the CPU: the GPU gave wrong results in a short test.")
    return setup


def _on_cpu(setup: Setup, notice: str) -> Setup:
    return replace(setup.on_cpu(), notices=[*setup.notices, notice])


async def _identity(setup: Setup) -> list[str]:
    """All that decides which code the GPU runs, but for its driver, which browsers do not name."""
    from ...browser import gpu

    code = sha256((await gpu.engine_code(compat=setup.compat)).encode()).hexdigest()
    return [(await device.adapter()).name, gpu.browser_name(), code]


async def _try_on(gpu_layers: int, setup: Setup) -> agreement.Likeliest:
    from .check_model import check_model

    name, data = "the test model", check_model()
    header = read_header(name, len(data), lambda start, stop: data[start:stop])
    trial = replace(
        setup,
        info=describe(name, [header], len(data)),
        options={"n_ctx": 256, "n_threads": 1},
        shards=[(await current()).blobs.join([data])],
        projector=None,
        loras=[],
        draft=[],
        gpu_layers=gpu_layers,
    )
    engine = LlamaCpp(trial)
    await engine.start(None)
    try:
        found = await agreement.likeliest(engine)
    finally:
        await engine.close()
    if gpu_layers and engine.device != "webgpu":
        raise _NotOnGpu(engine.notices[-1])
    return found
