"""Presets: three styles of sampling, and whole sets of settings that the user has named."""

from llamatab.errors import FormatError, OptionError
from llamatab.options import REQUEST_GROUPS

from .. import conversations, ui
from ..state import state
from ..ui import widgets
from ..ui.actions import Event, call
from ..ui.html import Html, h
from . import form, values
from .values import Json

_KIND = "preset"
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

_saved: Json = {}


async def read() -> None:
    global _saved
    _saved = await state.history.all(_KIND)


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


def saved_view() -> Html:
    return widgets.section(
        "Presets",
        bool(_saved) and h.ul(map(_row, sorted(_saved, key=str.casefold)), class_="list"),
        h.form(
            h.div(
                h.input(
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
            data_reset=True,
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


def _snapshot() -> Json:
    return {
        "system": state.conversation.system,
        "load": values.stored("load"),
        "options": values.stored("options"),
    }


async def _apply(preset: object) -> None:
    match isinstance(preset, dict) and {"system": "", "load": {}, "options": {}} | preset:
        case {"system": str(system), "load": dict(load), "options": dict(options)}:
            values.replace(load, options)
            state.conversation.system = system
            await form.save_and_show()
        case _:
            raise FormatError("This preset is damaged. Delete it, and save it again.")


async def _use_style(_event: Event, name: str) -> None:
    values.change(dict.fromkeys(_STYLE_OPTIONS) | _STYLES[name])
    await form.save_and_show()


async def _use(_event: Event, name: str) -> None:
    await _replace(_saved[name], f"This chat now uses {name}.")


async def _reset(_event: Event) -> None:
    system, options = state.site.get("system") or "", conversations.site_options()[1]
    await _replace({"system": system, "load": {}, "options": options}, "The settings are reset.")


async def _replace(preset: object, news: str) -> None:
    before = _snapshot()
    await _apply(preset)
    ui.toast(news, button=("Undo", call(_undo, state.conversation.id, before)))


async def _undo(_event: Event, chat_id: str, preset: Json) -> None:
    if chat_id != state.conversation.id:
        raise OptionError("Those settings belong to another chat, so they were not restored.")
    await _apply(preset)


async def _save(event: Event) -> None:
    name = " ".join(event.form["name"].split())[:_LONGEST_NAME]
    if not name:
        raise OptionError("Give the preset a name first.")
    if name in _saved:
        ui.toast(f"Replaced {name}.", button=("Undo", call(_put, name, _saved[name])))
    await _put(event, name, _snapshot())


async def _put(_event: Event, name: str, preset: Json) -> None:
    await state.history.put(_KIND, name, preset)
    await read()


async def _delete(_event: Event, name: str) -> None:
    preset = _saved[name]
    await state.history.remove(_KIND, name)
    await read()
    ui.toast(f"Deleted {name}.", button=("Undo", call(_put, name, preset)))
