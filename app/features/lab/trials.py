"""One processor over a list of prompts: each is answered without it and with it."""

from statistics import fmean
from typing import Any, NamedTuple

from llamatab.engines.protocol import shared_length
from llamatab.errors import ContextOverflowError, OptionError, ProcessorError
from llamatab.formats.token_charts import bits
from llamatab.options import REQUEST_OPTIONS
from llamatab.processors import Trace

from ...core import fields, places
from ...core.session import Session
from ...ui import options, widgets
from ...ui.actions import Event, call
from ...ui.errors import explain
from ...ui.html import Child, Html, h
from . import jobs, running, spreadsheet
from .shelf import Shelf, seed_of

_JOB = "trials"
_PROMPTS, _PROCESSOR = "experiments/prompts", "experiments/processor"
_LENGTH, _TABLE = "experiments/length", "experiments/table"
_MOST_PROMPTS = 1000
_DEFAULT_TOKENS = 32
_PROMPTS_AT_ONCE = 4


class Row(NamedTuple):
    """A line of the table. The fields' names are the CSV file's heading."""

    prompt: str
    reply_without: str = ""
    reply_with: str = ""
    tokens_without: int | str = ""
    tokens_with: int | str = ""
    bits_without: float | str = ""
    bits_with: float | str = ""
    first_difference: int | str = ""
    error: str = ""
    processor: str = ""
    model: str = ""
    seed: int | str = ""


class _Progress:
    total = 0


def _rows(session: Session) -> list[Row]:
    """The table is kept as a draft, because it may have taken an hour."""
    kept = session.drafts.get(_TABLE, list[Any]())
    rows = (row for row in kept if isinstance(row, dict) and "prompt" in row)
    return [Row._make(row.get(name, "") for name in Row._fields) for row in rows]


def view(session: Session) -> Html:
    return widgets.section(
        "A processor over many prompts",
        _form(session) if session.state(Shelf) else _nothing_to_try(),
        _table(session),
        hint="Each prompt is answered twice with one seed: without the processor, and with it.",
    )


def _nothing_to_try() -> Html:
    write = widgets.button("Open Processors", call(places.open_panel, "processors"))
    return widgets.empty("No processors yet", "Write one, or start from a template.", write)


def _form(session: Session) -> Html:
    shelf = session.state(Shelf)
    on = shelf.switched_on(session, session.conversation)
    chosen = session.drafts.get(_PROCESSOR, next(iter(on), ""))
    menu = h.select(
        [h.option(each["name"], value=key, selected=key == chosen) for key, each in shelf.items()],
        name="processor",
        on_input=call(fields.typed, _PROCESSOR),
    )
    length = fields.line(
        session, _LENGTH, name="length", inputmode="numeric", placeholder=_DEFAULT_TOKENS
    )
    prompts = fields.textarea(session, _PROMPTS, id="prompts", name="prompts", rows=5, dir="auto")
    done, total = len(_rows(session)), session.state(_Progress).total
    return h.form(
        h.div(
            widgets.field("Processor", menu),
            widgets.field("Longest reply, in tokens", length),
            class_="token-columns",
        ),
        widgets.field("Prompts, one on each line", prompts),
        h.div(
            jobs.start_button(session, _JOB, "Run the prompts"),
            jobs.is_running(session, _JOB)
            and total > 0
            and [
                h.div(widgets.progress("Prompts answered", done / total), class_="grow"),
                h.span(f"{done:,} of {total:,}", class_="hint"),
            ],
            class_="row",
        ),
        id="trials",
        class_="stack",
        on_submit=_submit,
    )


def _table(session: Session) -> Child:
    if not (rows := _rows(session)):
        return None
    titles = ("Prompt", "Without", f"With {rows[0].processor}")
    changed = sum(row.reply_with != row.reply_without for row in rows)
    return [
        h.table(
            h.thead(h.tr([h.th(title, scope="col") for title in titles])),
            h.tbody(map(_row, rows)),
            class_="trials",
            aria_label="Replies without and with the processor",
        ),
        h.div(
            widgets.button("Save table as CSV", _save, symbol="download"),
            h.span(
                f"It changed {changed:,} of {len(rows):,}. {rows[0].model}, seed {rows[0].seed}.",
                class_="hint",
            ),
            class_="row",
        ),
    ]


def _row(row: Row) -> Html:
    def cell(side: str, text: str, tokens: object, surprise: object) -> Html:
        measures = bool(tokens) and h.p(f"{tokens} tokens, {surprise} bits a token", class_="hint")
        return h.td(h.div(str(text), class_="verbatim", dir="auto"), measures, data_side=side)

    return h.tr(
        h.th(str(row.prompt), scope="row", dir="auto"),
        h.td(str(row.error), colspan=2, class_="field-error")
        if row.error
        else [
            cell("Without", row.reply_without, row.tokens_without, row.bits_without),
            cell("With", row.reply_with, row.tokens_with, row.bits_with),
        ],
    )


def _save(session: Session) -> None:
    spreadsheet.save(session, "prompts.csv", [Row._fields, *_rows(session)])


async def _submit(session: Session, event: Event) -> None:
    prompts = [line.strip() for line in event.form["prompts"].split("\n") if line.strip()]
    if not 0 < len(prompts) <= _MOST_PROMPTS:
        raise OptionError(f"Give 1 to {_MOST_PROMPTS:,} prompts, one on each line.")
    typed = event.form["length"].strip() or str(_DEFAULT_TOKENS)
    length = options.read(REQUEST_OPTIONS["max_tokens"], typed)
    await jobs.hold_model(session, _JOB, _run(session, event.form["processor"], prompts, length))


async def _run(session: Session, key: str, prompts: list[str], length: int | None) -> None:
    chat, shelf = session.conversation, session.state(Shelf)
    session.state(_Progress).total = 0
    model = await running.local_model(session, "run processors", chat)
    await shelf.load(session)
    await running.load(session, key, model)  # One that cannot start must not cost the last table.
    seed, before = seed_of(chat), session.drafts.get(_TABLE, list[Any]())
    shared = running.chat_options(chat, model)
    shared.update(seed=seed, max_tokens=length)
    system = [{"role": "system", "content": chat.system}] if chat.system else []
    blank = Row("", processor=shelf[key]["name"], model=model.name, seed=seed)

    async def answer(prompt: str, keys: list[str]) -> tuple[str, Trace]:
        trace, messages = Trace(top=1), [*system, {"role": "user", "content": prompt}]
        request = shared | await running.request_options(session, keys, model)
        reply = await model.create_chat_completion(messages, trace=trace, **request)
        message = reply["choices"][0]["message"]
        # A short reply from a model that reasons may be nothing but its thought.
        parts = (message.get("reasoning_content"), message["content"])
        return "\n\n".join(part for part in parts if part), trace

    async def compare(prompt: str) -> Row:
        try:
            sides = await jobs.together([answer(prompt, []), answer(prompt, [key])])
        except (ContextOverflowError, ProcessorError) as error:
            if isinstance(error, ProcessorError):
                running.note_failure(session, error)
            return blank._replace(prompt=prompt, error=explain(error).partition("\n")[0])
        return _measured(blank._replace(prompt=prompt), *sides)

    async def restore() -> None:
        session.drafts.set(_TABLE, before)

    if before:
        session.page.toast("Cleared the last table", undo=restore)
    session.drafts.set(_TABLE, None)
    session.state(_Progress).total, table = len(prompts), []
    for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
        session.page.refresh()
        rows = await jobs.together(map(compare, prompts[start : start + _PROMPTS_AT_ONCE]))
        table += [row._asdict() for row in rows]
        session.drafts.set(_TABLE, list(table))


def _measured(row: Row, without: tuple[str, Trace], steered: tuple[str, Trace]) -> Row:
    def mean_bits(trace: Trace) -> float | str:
        surprises = [bits(chosen.before) for step in trace.steps if (chosen := step.chosen)]
        return round(fmean(surprises), 2) if surprises else ""

    ours, theirs = without[1].tokens, steered[1].tokens
    return row._replace(
        reply_without=without[0],
        reply_with=steered[0],
        tokens_without=len(ours),
        tokens_with=len(theirs),
        bits_without=mean_bits(without[1]),
        bits_with=mean_bits(steered[1]),
        first_difference="" if ours == theirs else shared_length(ours, theirs) + 1,
    )
