"""Presets: three styles of sampling, and whole sets of settings that the user has named."""

from functools import partial

from llamatab.errors import FormatError, OptionError
from llamatab.options import REQUEST_GROUPS

from ...core import chats, fields
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event, call
from ...ui.html import Html, h
from . import form, values
from .values import Json

_KIND = "preset"
_NAME_DRAFT = "preset-name"
_LONGEST_NAME = 60
_STYLES: dict[str, Json] = {
    "Precise": {"temperature": 0.2, "top_p": 0.9},
    "Balanced": {},
    "Creative": {"temperature": 1.1, "top_k": 0, "top_p": 1.0, "dry_multiplier": 0.8},
}
# A style says how tokens are chosen, and leaves the rest alone.
_NOT_STYLE = {"max_tokens", "seed", "stop", "ignore_eos", "logit_bias"}
_STYLE_OPTIONS = {
    option.name
    for group in REQUEST_GROUPS
    if group.title in ("Sampling", "Repetition", "Other samplers")
    for option in group.options
} - _NOT_STYLE


class _Saved:
    def __init__(self) -> None:
        self.presets: Json = {}


async def read(session: Session) -> None:
    session.state(_Saved).presets = await session.history.all(_KIND)


def styles_view(current: Json) -> Html:
    style = {name: value for name, value in current.items() if name in _STYLE_OPTIONS}
    buttons = [
        widgets.button(
            name,
            call(_use_style, name),
            kind="primary" if style == options else "plain",
            aria_pressed=style == options,
        )
        for name, options in _STYLES.items()
    ]
    return h.div(buttons, class_="row", role="group", aria_label="Style")


def saved_view(session: Session) -> Html:
    saved = session.state(_Saved)
    return widgets.section(
        "Presets",
        bool(saved.presets)
        and h.ul(map(_row, sorted(saved.presets, key=str.casefold)), class_="list"),
        h.form(
            h.div(
                fields.line(
                    session,
                    _NAME_DRAFT,
                    id="preset-name",
                    name="name",
                    aria_label="Preset name",
                    placeholder="Name",
                    maxlength=_LONGEST_NAME,
                    autocomplete="off",
                ),
                class_="grow",
            ),
            widgets.button("Save preset"),
            id="save-preset",
            class_="row",
            on_submit=_save,
        ),
        widgets.button("Reset these settings", _reset, kind="quiet"),
        hint="A preset keeps the system prompt and every option, for use in any chat.",
    )


def _row(name: str) -> Html:
    return h.li(
        h.span(name, class_="grow truncate"),
        widgets.button("Use", call(_use, name), aria_label=f"Use {name}"),
        widgets.icon_button("trash", f"Delete {name}", call(_delete, name)),
        class_="row",
    )


def _snapshot(session: Session) -> Json:
    return {
        "system": session.conversation.system,
        "load": values.stored(session, "load"),
        "options": values.stored(session, "options"),
    }


async def _apply(session: Session, preset: object) -> None:
    match isinstance(preset, dict) and {"system": "", "load": {}, "options": {}} | preset:
        case {"system": str(system), "load": dict(load), "options": dict(options)}:
            values.replace(session, load, options)
            session.conversation.system = system
            await form.save_and_show(session)
        case _:
            raise FormatError("This preset is damaged. Delete it, and save it again.")


async def _use_style(session: Session, name: str) -> None:
    values.change(session, dict.fromkeys(_STYLE_OPTIONS) | _STYLES[name])
    await form.save_and_show(session)


async def _use(session: Session, name: str) -> None:
    await _replace(session, session.state(_Saved).presets[name], f"This chat now uses {name}.")


async def _reset(session: Session) -> None:
    system, options = session.site.get("system") or "", chats.site_options(session)[1]
    await _replace(
        session, {"system": system, "load": {}, "options": options}, "The settings are reset."
    )


async def _replace(session: Session, preset: object, news: str) -> None:
    chat, before = session.conversation, _snapshot(session)

    async def undo() -> None:
        target = await chats.find(session, chat.id) if chat is not session.blank else chat
        target.system = before["system"]
        target.settings |= {"load": before["load"], "options": before["options"]}
        await (
            form.save_and_show(session)
            if target is session.conversation
            else chats.save(session, target)
        )

    await _apply(session, preset)
    session.page.toast(news, undo=undo)


async def _save(session: Session, event: Event) -> None:
    saved = session.state(_Saved)
    name = " ".join(event.form["name"].split())[:_LONGEST_NAME]
    if not name:
        raise OptionError("Give the preset a name first.")
    session.drafts.set(_NAME_DRAFT, None)
    session.page.set_value("preset-name", "")
    preset = _snapshot(session)  # The settings may change while the disk is read.
    await read(session)  # Another tab may have saved one of this name.
    if name in saved.presets:
        session.page.toast(
            f"Replaced {name}.", undo=partial(_put, session, name, saved.presets[name])
        )
    await _put(session, name, preset)


async def _put(session: Session, name: str, preset: Json) -> None:
    await session.history.keep_record(_KIND, name, preset)
    await read(session)


async def _delete(session: Session, name: str) -> None:
    preset = session.state(_Saved).presets[name]
    await session.history.keep_record(_KIND, name, None)
    await read(session)
    session.page.toast(f"Deleted {name}.", undo=partial(_put, session, name, preset))
