"""Time a GGUF model on the CPU and on the GPU, so that `device="auto"` can take the faster."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

from .engines import agreement, device, open_engine
from .engines.protocol import Engine, Finish, Request
from .errors import ModelError, UnsupportedError
from .formats.sources import source_kind
from .options import check_load
from .stats import Stats

if TYPE_CHECKING:
    from .options.keywords import LoadOptions
    from .progress import OnProgress

Side = Literal["cpu", "webgpu"]

_PROMPT_TOKENS, _REPLY_TOKENS = 128, 32
_TOLERANCE = 0.5  # Each side rounds in its own way, and real models magnify that.
_NAMES = {"cpu": "CPU", "webgpu": "GPU"}


@dataclass(frozen=True)
class Speed:
    """Tokens a second."""

    prefill: float
    decode: float

    def __str__(self) -> str:
        return f"reads {self.prefill:,.0f} and writes {self.decode:,.1f} tokens a second"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What `compare_devices` found. It prints as a report to share."""

    model: str
    browser: str
    adapter: str
    speeds: dict[Side, Speed]
    """For "cpu" and "webgpu", where the model ran there."""
    obstacles: dict[Side, str]
    """Why it did not, for the others."""
    gap: float | None
    """How far apart the two sides' log probabilities are, or None if only one side ran."""

    @property
    def agree(self) -> bool | None:
        return None if self.gap is None else self.gap <= _TOLERANCE

    @property
    def preferred(self) -> Side:
        """The device that finishes a turn sooner, if it reads as many tokens as it writes."""
        if self.agree is False:
            return "cpu"
        return min(
            self.speeds, key=lambda d: 1 / self.speeds[d].prefill + 1 / self.speeds[d].decode
        )

    @property
    def verdict(self) -> str:
        if self.gap is None:
            return " ".join(
                f"The {_NAMES[s]} was not timed. {why}" for s, why in self.obstacles.items()
            )
        return (
            f"The results {'agree' if self.agree else 'do not agree'} (log probabilities differ "
            f"by {self.gap:.2f}), and the {_NAMES[self.preferred]} is preferred for this model."
        )

    def __str__(self) -> str:
        facts = {"Model": self.model, "Browser": self.browser, "Adapter": self.adapter}
        facts |= {_NAMES[side]: str(speed) for side, speed in self.speeds.items()}
        return "".join(f"{name}: {value}\n" for name, value in facts.items()) + self.verdict


async def compare_devices(
    source: Any, *, on_progress: OnProgress | None = None, **options: Unpack[LoadOptions]
) -> Comparison:
    """Load a model on each device in turn, time it, and check that the two agree.

    It takes `load`'s options, and `device="auto"` follows the result from then on. A software
    adapter is timed only with `device="webgpu"`, because that can take many minutes.
    """
    if not source_kind(source).in_store:
        raise UnsupportedError("Only a GGUF model runs on both devices. Name one of those.")
    checked = check_load(options)
    checked.pop("request_defaults", None)
    adapter = await device.adapter()
    sides: dict[Side, dict[str, Any]] = {
        "cpu": checked | {"device": "cpu", "n_gpu_layers": 0},
        "webgpu": checked | {"device": "webgpu", "n_gpu_layers": checked.get("n_gpu_layers") or -1},
    }
    speeds, likeliest = {}, {}
    obstacles: dict[Side, str] = {}
    if why := device.obstacle(adapter, allow_software=checked.get("device") == "webgpu"):
        obstacles["webgpu"] = f"{why[0].upper()}{why[1:]}."
        del sides["webgpu"]
    for name, side in sides.items():
        try:
            engine = await open_engine(source, side, on_progress)
        except ModelError as error:  # It may be too large for one side only.
            obstacles[name] = str(error)
            continue
        try:
            found = await _measure(engine) if engine.device == name else None
        finally:
            await engine.close()
        if found and engine.device == name:
            likeliest[name], speeds[name] = found
            info = engine.info
        else:
            obstacles[name] = engine.notices[-1]
    if not speeds:
        raise ModelError(obstacles["cpu"])
    comparison = Comparison(
        model=f"{info.name} ({info.quantization})",
        browser=device.browser_name(),
        adapter=adapter.name or adapter.missing or "not named by the browser",
        speeds=speeds,
        obstacles=obstacles,
        gap=agreement.gap(likeliest["cpu"], likeliest["webgpu"]) if len(speeds) == 2 else None,
    )
    if comparison.gap is not None:
        await device.remember(info, comparison.preferred if comparison.agree else "disagree")
    return comparison


async def _measure(engine: Engine) -> tuple[agreement.Likeliest, Speed]:
    if not engine.capabilities.generation:
        raise UnsupportedError(f"{engine.info.name} is loaded for embeddings, and writes no text.")
    likeliest = await agreement.likeliest(engine)
    length = min(_PROMPT_TOKENS, engine.n_ctx // 2)
    options = {"ignore_eos": True, "temperature": 0.0, "ngram_draft": False}
    for reply in (2, min(_REPLY_TOKENS, length - 1)):  # The first round compiles the code.
        prompt = random.choices(range(len(engine.vocab)), k=length)  # so that none is cached
        request = Request(prompt=prompt, options={**options, "max_tokens": reply})
        (finish,) = [e async for e in engine.generate(request, None) if isinstance(e, Finish)]
    found = Stats.from_finish(finish).timings
    return likeliest, Speed(found["prompt_per_second"], found["predicted_per_second"])
