"""A model's speed on this device's CPU and GPU, measured with one click and kept."""

from dataclasses import asdict
from typing import Any

from llamatab.engines import device

from ...chat import turns
from ...core import models
from ...core.records import PRIVATE
from ...core.session import Session
from ...ui.actions import call
from ...ui.html import Child, Html, h
from ...ui.widgets import button

# Private, because the figures mean nothing on the machine that an export goes to.
_RECORD = (PRIVATE, "app:benchmarks")


class _Benchmarks:
    def __init__(self) -> None:
        self.results: dict[str, dict[str, Any]] = {}
        self.running: set[str] = set()


async def load(session: Session) -> None:
    session.state(_Benchmarks).results.update(await session.history.get(*_RECORD, {}))


async def forget(session: Session, name: str) -> None:
    await device.forget(name)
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
    comparison = await models.compare_devices(session, name)
    await load(session)
    results = session.state(_Benchmarks).results
    results[name] = {side: asdict(speed) for side, speed in comparison.speeds.items()}
    results[name] |= {"verdict": comparison.verdict, "report": str(comparison)}
    await session.history.keep_record(*_RECORD, results)


def _copy(session: Session, name: str) -> None:
    session.page.command("copy", text=session.state(_Benchmarks).results[name]["report"])
    session.page.toast("Copied", seconds=2)


def start_button(session: Session, name: str) -> Html:
    benchmarks = session.state(_Benchmarks)
    label = "Measuring…" if name in benchmarks.running else "Benchmark"
    return button(
        label, call(_run, name), symbol="play", disabled=bool(benchmarks.running) or session.busy
    )


def results(session: Session, name: str) -> Child:
    result = session.state(_Benchmarks).results.get(name, {})
    speeds = [
        f"On {label}: reads {speed['prefill']:,.0f} and "
        f"writes {speed['decode']:,.1f} tokens a second."
        for side, label in (("cpu", "CPU"), ("webgpu", "GPU"))
        if (speed := result.get(side))
    ]
    return [
        [h.p(line, class_="small") for line in (*speeds, result.get("verdict")) if line],
        "report" in result and h.div(button("Copy the report", call(_copy, name), symbol="copy")),
    ]
