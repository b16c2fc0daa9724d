"""How much each token of a pasted text surprises the model."""

import math
from statistics import fmean

from llamatab.errors import OptionError
from llamatab.formats import token_charts
from llamatab.formats.token_charts import bits

from ...core import fields
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event
from ...ui.html import Html, h
from . import jobs, marks, running, spreadsheet

_DRAFT = "experiments/text"
_JOB = "surprise"
_MAX_CHARACTERS = 1_000_000
_MOST_SURPRISING = 10

Token = tuple[str, float | None]
"""Its text and its log probability, which a text's first token may lack."""


class _Scored:
    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self.markup = Html()


def view(session: Session) -> Html:
    box = fields.textarea(session, _DRAFT, id="surprise-text", name="text", rows=4, dir="auto")
    return widgets.section(
        "The surprise of a text",
        h.form(
            widgets.field("Text to score", box),
            h.div(jobs.start_button(session, _JOB, "Score the text"), class_="row"),
            class_="stack",
            on_submit=_submit,
        ),
        session.state(_Scored).markup,
        hint="See how likely the model finds each token, after the tokens before it.",
    )


async def _submit(session: Session, event: Event) -> None:
    if len(text := event.form["text"]) > _MAX_CHARACTERS:
        raise OptionError(f"The text has over {_MAX_CHARACTERS:,} characters. Score a part of it.")
    await jobs.hold_model(session, _JOB, _score(session, text))


async def _score(session: Session, text: str) -> None:
    if not text.strip():
        raise OptionError("There is no text to score. Paste some first.")
    model = await running.local_model(session, "score a text")
    first, *rest = await model.tokenize(text, add_bos=True, special=False)
    if not rest:
        raise OptionError("The text is one token, which has nothing before it. Give a longer one.")
    if len(rest) > model.n_ctx:
        raise OptionError(
            f"The text has {len(rest) + 1:,} tokens, and the model's context holds "
            f"{model.n_ctx:,}. Score a part of it, or raise the context size in Settings."
        )
    (score,) = await model.score([first], [rest])
    tokens: list[Token] = list(
        zip(model.vocab.texts([first, *rest]), [None, *score.token_logprobs], strict=True)
    )
    scored = session.state(_Scored)
    scored.tokens = tokens[first in model.vocab.special :]  # A start token is not the user's.
    scored.markup = _result(model.name, scored.tokens)


def _result(model: str, tokens: list[Token]) -> Html:
    known = [(i, text, logprob) for i, (text, logprob) in enumerate(tokens) if logprob is not None]
    mean = fmean(logprob for _, _, logprob in known)
    line = [None if logprob is None else bits(logprob) for _, logprob in tokens]
    rows = [
        h.tr(
            h.td(index + 1),
            h.td(h.bdi(marks.visible(text)), class_="mono"),
            h.td(marks.percent(logprob)),
            h.td(f"{bits(logprob):.1f}"),
        )
        for index, text, logprob in sorted(known, key=lambda row: row[2])[:_MOST_SURPRISING]
    ]
    head = h.tr([h.th(title, scope="col") for title in ("Place", "Token", "Probability", "Bits")])
    return h.section(
        h.div([marks.token(*token) for token in tokens], class_="tokens plain", dir="auto"),
        h.div(marks.scale(), class_="token-legend"),
        widgets.facts(
            [
                ("Model", model),
                ("Tokens", f"{len(tokens):,}"),
                ("Mean surprise", f"{bits(mean):.2f} bits a token"),
                ("Perplexity", f"{math.exp(-mean):,.2f}"),
            ]
        ),
        marks.plot(token_charts.plot({"Surprise": line}), "The surprise of each token"),
        h.details(h.summary("The most surprising tokens"), h.table(h.thead(head), h.tbody(rows))),
        h.div(widgets.button("Save tokens as CSV", _save, symbol="download")),
        class_="token-view card",
        aria_label="Scored text",
    )


def _save(session: Session) -> None:
    rows = [
        (place, text, *(("", "") if logprob is None else (logprob, bits(logprob))))
        for place, (text, logprob) in enumerate(session.state(_Scored).tokens, 1)
    ]
    spreadsheet.save(session, "surprise.csv", [("place", "token", "logprob", "bits"), *rows])
