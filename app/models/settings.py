"""The load options that are kept for each model."""

from typing import Any

from llamatab import store
from llamatab.errors import OptionError
from llamatab.options import check_load

from .. import records, ui
from ..state import state
from ..ui.actions import Event, call
from ..ui.html import Child, Html, h
from ..ui.widgets import button, field

_KIND = "model"
_NUMBERS = {"n_ctx": "Context, in tokens", "n_threads": "Threads"}
_COMPANIONS = {
    "mmproj": ("Projector", "projector"),
    "lora": ("LoRA adapter", "lora"),
    "draft_model": ("Draft model", "model"),
}
_DEVICES = {"": "Automatic", "cpu": "CPU", "webgpu": "WebGPU"}

_records: dict[str, Any] = {}


async def load() -> None:
    _records.clear()
    _records.update(await state.history.all(_KIND))


async def _save(event: Event, name: str) -> None:
    record: dict[str, Any] = await records.read(_KIND, name, {})
    kept = records.table(record, "load")
    options = {key: value for key, value in kept.items() if key not in event.form}
    for key, text in event.form.items():
        if text := text.strip():
            options[key] = _whole_number(key, text) if key in _NUMBERS else text
    check_load(options)
    await state.history.put(_KIND, name, record | {"load": options})
    await load()
    fit = await store.fit(await store.inspect(name), options.get("n_ctx") or None)
    ui.toast(
        f"Saved for the next message. {fit.message}", tone="ok" if fit.verdict == "fits" else "warn"
    )


def _whole_number(key: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise OptionError(f"{_NUMBERS[key]}: {text!r} is not a whole number.") from None


def form(entry: store.StoredModel, others: list[store.StoredModel]) -> Html:
    options = records.table(records.table(_records, entry.name), "load")
    return h.form(
        h.div(
            field("Device", _select("device", _DEVICES, options.get("device", ""))),
            [
                field(
                    label,
                    h.input(
                        name=key, type="number", value=options.get(key, ""), placeholder="Automatic"
                    ),
                )
                for key, label in _NUMBERS.items()
            ],
            [_companion(key, options.get(key, ""), entry, others) for key in _COMPANIONS],
            class_="model-fields",
        ),
        h.div(button("Save settings")),
        on_submit=call(_save, entry.name),
        class_="stack",
    )


def _companion(
    key: str, chosen: object, entry: store.StoredModel, others: list[store.StoredModel]
) -> Child:
    label, kind = _COMPANIONS[key]
    if not isinstance(chosen, str):
        return None  # several adapters, set from Python: this form leaves them alone
    names = [
        other.name
        for other in others
        if other.state == "ready"
        and other.info
        and other.info.kind == kind
        and (kind != "model" or other.size < entry.size)
    ]
    choices = {"": "None"} | {name: name for name in (*names, chosen) if name}
    return len(choices) > 1 and field(label, _select(key, choices, chosen))


def _select(name: str, choices: dict[str, str], chosen: str) -> Html:
    return h.select(
        (
            h.option(label, value=value, selected=value == chosen)
            for value, label in choices.items()
        ),
        name=name,
    )
