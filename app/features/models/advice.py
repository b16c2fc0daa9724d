"""What this device can run: whether a model fits, its likely speed, and which to start with."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from llamatab import store
from llamatab.engines import device
from llamatab.engines.llamacpp.setup import default_threads
from llamatab.formats.sizes import format_size
from llamatab.store import catalogue
from llamatab.store.catalogue import Suggestion

from ...ui.widgets import Tone

_SHORTEST_CONTEXT = 256


class Verdict(NamedTuple):
    text: str
    tone: Tone
    can_load: bool = True


class Advice(NamedTuple):
    """About the catalogue's models, worked out without asking the hub."""

    best: Suggestion
    too_large: list[Suggestion]
    threads: int
    gpu: bool

    def describe(self, model: Suggestion) -> str:
        speed = model.speed(self.threads)
        pace = f"about {speed:.0f} tokens a second" if speed >= 1.5 else "about a token a second"
        return f"{format_size(model.size)} · {pace}{' even without the GPU' if self.gpu else ''}"


async def advise() -> Advice:
    features, gpu = await device.features(), await _has_gpu()
    threads = default_threads(features.cores) if features.isolated else 1
    too_large = [m for m in catalogue.CATALOGUE if (await store.fit(m.info)).verdict == "too large"]
    return Advice(await catalogue.suggest(threads=threads, gpu=gpu), too_large, threads, gpu)


async def judge(info: store.ModelInfo, options: Mapping[str, Any] = {}) -> Verdict:
    """`store.fit` in the app's words. `options` are the model's load options."""
    on_gpu = options.get("device") != "cpu" and await _has_gpu()
    layers = info.n_layer + 1 if on_gpu else 0
    n_ctx = options.get("n_ctx") or None
    fit = await store.fit(info, n_ctx, n_gpu_layers=layers)
    context = f" for {n_ctx:,} tokens" if n_ctx else ""
    need = f"{info.name} needs about {format_size(fit.needed)} of memory{context}"
    room = f"the {format_size(fit.limit)} that a tab can use here"
    if fit.verdict == "fits":
        return Verdict(f"{need}, which fits.", "ok")
    if fit.verdict == "tight":
        return Verdict(f"{need}, which nearly fills {room}.", "warn")
    least = await store.fit(info, _SHORTEST_CONTEXT, n_gpu_layers=layers)
    if not least.loads:
        remedy = "It cannot load in this browser. Choose a smaller model or quantisation."
    elif least.verdict == "too large":
        remedy = "The browser may close the tab when it loads. A smaller model is safer."
    else:
        remedy = "It fits with a shorter context."
    tone: Tone = "error" if least.verdict == "too large" else "warn"
    return Verdict(f"{need}, more than {room}. {remedy}", tone, least.loads)


async def _has_gpu() -> bool:
    return device.obstacle(await device.adapter()) is None
