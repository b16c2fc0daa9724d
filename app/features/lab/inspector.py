"""One token's candidates as bars, before and after the processors."""

import math

from llamatab.processors import Candidate, Step, Trace

from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Child, Html, h
from . import continuations, exploring, marks

# Of each distribution. More would push the reply itself off a small screen.
_ROWS = 6


def view(owner: str, message_id: str, trace: Trace, index: int) -> Html:
    step = trace.steps[index]
    processed = bool(trace.costs) or any(c.before != c.after for c in step.candidates)
    return h.section(
        h.div(
            h.h3(f"Token {index + 1} of {len(trace.steps)}"),
            h.span(f"id {step.token}", class_="hint grow"),
            bool(step.candidates) and _entropy(step, processed),
            widgets.icon_button("close", "Close candidates", call(exploring.deselect, owner)),
            class_="row",
        ),
        [
            h.p("Taken back here: ", h.del_(text), class_="hint verbatim")
            for place, text in trace.rewinds
            if place == index
        ],
        _table(message_id, index, step, processed)
        if step.candidates
        else h.p("This token was given, not sampled.", class_="hint"),
        bool(step.ruled_out)
        and h.p("The reply's format ruled out the tokens that are struck through.", class_="hint"),
        widgets.button(
            "Compare continuations",
            call(continuations.write, owner, message_id, index, False),
            kind="quiet",
            symbol="columns",
        ),
        id=f"inspector-{owner}",
        class_="inspector",
        aria_label="Candidates",
    )


def _entropy(step: Step, processed: bool) -> Html:
    bits = f"{abs(step.entropy_before):.2f}" + f" → {abs(step.entropy_after):.2f}" * processed
    explanation = "0 bits is certainty. Each bit doubles the number of equally likely choices."
    return h.span("Entropy ", h.strong(bits), " bits", class_="hint", title=explanation)


def _table(message_id: str, index: int, step: Step, processed: bool) -> Child:
    by_after = sorted(step.candidates, key=lambda candidate: -candidate.after)
    wanted = {*step.candidates[:_ROWS], *by_after[: _ROWS // 2], step.chosen}
    titles = ["Before processors", "After"] if processed else ["Probability"]
    return h.div(
        h.div(
            h.span("Branch from"),
            map(h.span, titles),
            class_="candidate-head",
            aria_hidden=True,
        ),
        [
            _row(
                candidate,
                processed,
                call(exploring.branch, message_id, index, candidate.token),
                chosen=candidate.token == step.token,
                ruled_out=candidate.token in step.ruled_out,
            )
            for candidate in step.candidates
            if candidate in wanted
        ],
        class_=["candidates", processed and "processed"],
    )


def _row(
    candidate: Candidate, processed: bool, action: object, *, chosen: bool, ruled_out: bool
) -> Html:
    text = marks.visible(candidate.text)
    return h.button(
        h.span("Branch from ", class_="sr-only"),
        h.span(
            h.bdi(h.s(text) if ruled_out else text),
            ruled_out and h.span(", ruled out", class_="sr-only"),
            chosen and widgets.icon("check"),
            class_="candidate-text",
        ),
        _bar(candidate.before, "before" if processed else None),
        processed and _bar(candidate.after, "after"),
        type="button",
        class_="candidate",
        aria_current=chosen,
        disabled=ruled_out,
        on_click=action,
    )


def _bar(logprob: float, stage: str | None) -> Html:
    return h.span(
        h.span(marks.percent(logprob), class_="banned" if logprob == -math.inf else None),
        stage and h.span(f" {stage}", class_="sr-only"),
        h.span(class_=["bar", stage], css_vars={"p": round(math.exp(logprob), 4)}),
        class_="candidate-bar",
    )
