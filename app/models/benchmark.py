"""A model's speed here, measured with one click and kept per model and device."""

import random
from typing import Any

from llamatab import Model

from .. import chat, session
from ..state import PRIVATE, state
from ..ui.actions import Event, call
from ..ui.html import Child, Html, h
from ..ui.widgets import button

# Private, because the figures mean nothing on the machine that an export goes to.
_RECORD = (PRIVATE, "app:benchmarks")
_PROMPT_TOKENS = 128
_REPLY_TOKENS = 32

_results: dict[str, dict[str, Any]] = {}
_running: set[str] = set()


async def load() -> None:
    _results.update(await state.history.get(*_RECORD, {}))


async def _run(_event: Event, name: str) -> None:
    _running.add(name)
    try:
        await chat.occupy(_measure(name, await session.use(name)))
    finally:
        _running.discard(name)


async def _measure(name: str, model: Model) -> None:
    length = min(_PROMPT_TOKENS, model.n_ctx // 2)
    # Random ids, so that no part of the prompt is in the cache from the last run.
    prompt = random.choices(range(len(model.vocab)), k=length)
    reply = await model.create_completion(
        prompt, max_tokens=min(_REPLY_TOKENS, length - 1), ignore_eos=True, temperature=0
    )
    await load()
    timings = reply["timings"]
    _results.setdefault(name, {})[model.device] = {
        "prefill": timings["prompt_per_second"],
        "decode": timings["predicted_per_second"],
    }
    await state.history.put(*_RECORD, _results)


def start_button(name: str) -> Html:
    label = "Measuring…" if name in _running else "Benchmark"
    return button(label, call(_run, name), symbol="play", disabled=bool(_running) or state.busy)


def results(name: str) -> Child:
    return [
        h.p(
            f"On {device.upper()}: reads {speed['prefill']:.0f} and "
            f"writes {speed['decode']:.1f} tokens a second.",
            class_="small",
        )
        for device, speed in _results.get(name, {}).items()
    ]
