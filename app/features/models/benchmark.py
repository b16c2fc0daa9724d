"""A model's speed here, measured with one click and kept per model and device."""

import random
from typing import Any

from ...chat import turns
from ...core import models
from ...core.records import PRIVATE
from ...core.session import Session
from ...ui.actions import call
from ...ui.html import Child, Html, h
from ...ui.widgets import button

# Private, because the figures mean nothing on the machine that an export goes to.
_RECORD = (PRIVATE, "app:benchmarks")
_PROMPT_TOKENS = 128
_REPLY_TOKENS = 32


class _Benchmarks:
    def __init__(self) -> None:
        self.results: dict[str, dict[str, Any]] = {}
        self.running: set[str] = set()


async def load(session: Session) -> None:
    session.state(_Benchmarks).results.update(await session.history.get(*_RECORD, {}))


async def forget(session: Session, name: str) -> None:
    await load(session)
    results = session.state(_Benchmarks).results
    if results.pop(name, None) is not None:
        await session.history.keep_record(*_RECORD, results)


async def _run(session: Session, name: str) -> None:
    benchmarks = session.state(_Benchmarks)
    benchmarks.running.add(name)
    try:
        await turns.occupy(session, _measure(session, name))
    finally:
        benchmarks.running.discard(name)


async def _measure(session: Session, name: str) -> None:
    benchmarks = session.state(_Benchmarks)
    model = await models.load(session, name)
    length = min(_PROMPT_TOKENS, model.n_ctx // 2)
    # Random ids, so that no part of the prompt is in the cache from the last run.
    prompt = random.choices(range(len(model.vocab)), k=length)
    reply = await model.create_completion(
        prompt, max_tokens=min(_REPLY_TOKENS, length - 1), ignore_eos=True, temperature=0
    )
    await load(session)
    timings = reply["timings"]
    benchmarks.results.setdefault(name, {})[model.device] = {
        "prefill": timings["prompt_per_second"],
        "decode": timings["predicted_per_second"],
    }
    await session.history.put(*_RECORD, benchmarks.results)


def start_button(session: Session, name: str) -> Html:
    benchmarks = session.state(_Benchmarks)
    label = "Measuring…" if name in benchmarks.running else "Benchmark"
    return button(
        label, call(_run, name), symbol="play", disabled=bool(benchmarks.running) or session.busy
    )


def results(session: Session, name: str) -> Child:
    return [
        h.p(
            f"On {device.upper()}: reads {speed['prefill']:.0f} and "
            f"writes {speed['decode']:.1f} tokens a second.",
            class_="small",
        )
        for device, speed in session.state(_Benchmarks).results.get(name, {}).items()
    ]
