"""The load options that are kept for each model."""

from typing import Any

from llamatab import store
from llamatab.options import LOAD_OPTIONS, check_load

from ...core import records
from ...core.session import Session
from ...ui.actions import Event, call
from ...ui.html import Child, Html, h
from ...ui.options import control, read, text_of
from ...ui.widgets import button, field
from . import advice, removal

_KIND = "model"
_PLAIN = ("device", "n_ctx", "n_threads")
# Options that name another stored file, each with that file's kind.
_COMPANIONS = {"mmproj": "projector", "lora": "lora", "draft_model": "model"}


class Records(dict[str, Any]):
    """By model."""


async def load(session: Session) -> None:
    stored = await session.history.all(_KIND)
    session.state(Records).clear()
    session.state(Records).update(stored)


async def _save(session: Session, event: Event, name: str) -> None:
    record: dict[str, Any] = await records.read(session, _KIND, name, {})
    typed = {
        key: (text or None) if key in _COMPANIONS else read(LOAD_OPTIONS[key], text)
        for key, text in event.form.items()
    }
    merged = records.table(record, "load") | typed
    options = {key: value for key, value in merged.items() if value is not None}
    check_load(options)
    await session.history.keep_record(_KIND, name, record | {"load": options})
    await load(session)
    await removal.find_users(session)
    verdict = await advice.judge(await store.inspect(name), options)
    session.page.toast(
        f"Saved for the next message. {verdict.text}", tone="ok" if verdict.tone == "ok" else "warn"
    )


def form(session: Session, entry: store.StoredModel, others: list[store.StoredModel]) -> Html:
    options = records.table(records.table(session.state(Records), entry.name), "load")
    rows = [LOAD_OPTIONS[key] for key in _PLAIN]
    return h.form(
        h.div(
            [field(row.label, control(row, text_of(row, options), name=row.name)) for row in rows],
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
    if not isinstance(chosen, str):
        return None  # several adapters, set from Python: this form leaves them alone
    kind, option = _COMPANIONS[key], LOAD_OPTIONS[key]
    names = [
        other.name
        for other in others
        if other.state == "ready"
        and other.info
        and other.info.kind == kind
        and (kind != "model" or (other.can_chat and other.size < entry.size))
    ]
    choices = list(dict.fromkeys(filter(None, [*names, chosen])))
    return choices and field(option.label, control(option, chosen, choices=choices, name=key))
