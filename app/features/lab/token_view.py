"""A reply as tokens coloured by probability, alone or beside its comparison."""

import math
from functools import lru_cache

from llamatab.conversation import Message, Stats
from llamatab.errors import FormatError
from llamatab.processors import Step, Trace

from ...core.session import Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Child, Html, h
from . import continuations, exploring, inspector, jobs, marks

# A shift this large in any candidate's probability counts as the processors' doing.
_NOTICEABLE = 0.1


def view(session: Session, message: Message) -> Html:
    if not message.meta.get("trace"):
        return _unrecorded(session, message)
    other = exploring.partner(session, message)
    shown = [message, other] if other and other.meta.get("trace") else [message]
    shown.sort(key=lambda each: exploring.side_of(each) != "without")
    try:
        traces = {each.id: _trace_of(_Identity(each)) for each in shown}
    except FormatError as error:
        return h.div(h.p(message.text, class_="verbatim"), widgets.notice(str(error), tone="warn"))
    selected = session.state(exploring.Explorer).opened[message.id].selected
    if selected and not (selected[0] in traces and selected[1] < len(traces[selected[0]].steps)):
        selected = None
    texts = [_tokens(message.id, each.id, traces, selected) for each in shown]
    return h.div(
        _side_by_side(shown, texts, traces) if len(shown) > 1 else texts,
        _legend(list(traces.values())),
        inspector.view(message.id, selected[0], traces[selected[0]], selected[1])
        if selected
        else h.p("Select a token to see what else the model might have written.", class_="hint"),
        continuations.view(session, message.id),
        _plot(traces[selected[0] if selected else shown[-1].id]),
        _costs(shown[-1], traces[shown[-1].id]),
        "scored_by" in message.meta
        and h.p(f"Scored afterwards by {message.meta['scored_by']}, from the text.", class_="hint"),
        class_="token-view",
        role="group",
        aria_label="Token view",
    )


class _Identity:
    """A message as a cache key: a change to one makes a new object."""

    def __init__(self, message: Message) -> None:
        self.message = message

    def __hash__(self) -> int:
        return id(self.message)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.message is self.message


@lru_cache(maxsize=4)
def _trace_of(key: _Identity) -> Trace:
    return Trace.from_json(key.message.meta["trace"])


def _unrecorded(session: Session, message: Message) -> Html:
    status: Child
    if jobs.is_running(session, message.id):
        progress = session.state(exploring.Explorer).opened[message.id].progress
        status = [
            h.span("Scoring each token…", class_="hint"),
            h.div(widgets.progress("Scoring", progress), class_="grow"),
            jobs.stop_button(message.id),
        ]
    elif not exploring.can_score(session):
        advice = "Only a model that runs in this tab can score them."
        status = h.span(f"This reply's tokens were not recorded. {advice}", class_="hint")
    else:
        status = [
            h.span("This reply's tokens were not recorded.", class_="hint"),
            bool(message.text) and widgets.button("Score them", call(exploring.score, message.id)),
        ]
    return h.div(
        h.p(message.text, class_="verbatim"), h.div(status, class_="row"), class_="token-view"
    )


def _side_by_side(messages: list[Message], texts: list[Html], traces: dict[str, Trace]) -> Child:
    shared = _shared_length(traces)
    names = ", ".join(name for name, _ in traces[messages[1].id].costs) or "processors"
    same = all(len(trace.steps) == shared for trace in traces.values())
    seed = messages[0].meta["comparison"].get("seed")
    return [
        h.div(
            [
                h.section(h.h3(title), text, aria_label=title)
                for title, text in zip(("Without processors", f"With {names}"), texts, strict=True)
            ],
            class_="token-columns",
        ),
        h.p(
            f"Same prompt, same seed ({seed}). ",
            "The processors changed nothing." if same else f"They part at token {shared + 1}.",
            class_="hint",
        ),
    ]


def _shared_length(traces: dict[str, Trace]) -> int:
    columns = list(zip(*(trace.tokens for trace in traces.values()), strict=False))
    return next((i for i, column in enumerate(columns) if len(set(column)) > 1), len(columns))


def _tokens(
    owner: str, message_id: str, traces: dict[str, Trace], selected: tuple[str, int] | None
) -> Html:
    trace = traces[message_id]
    current = selected[1] if selected and selected[0] == message_id else None
    fork = _shared_length(traces) if len(traces) > 1 else None
    rewound = {index for index, _ in trace.rewinds}
    return h.div(
        [
            (
                h.wbr(),
                h.data(
                    marks.label(step.text),
                    value=index,
                    id=exploring.token_id(owner, message_id, index),
                    class_=[
                        "token",
                        marks.band(marks.logprob_of(step)),
                        _is_steered(step) and "steered",
                        _is_constrained(step) and "constrained",
                        index in rewound and "rewound",
                        index == fork and "fork",
                    ],
                    role="option",
                    aria_label=marks.visible(step.text) if step.text.isspace() else None,
                    aria_selected=index == current,
                    tabindex=0 if index == (current or 0) else -1,
                ),
            )
            for index, step in enumerate(trace.steps)
        ],
        id=f"tokens-{owner}-{int(owner == message_id)}",
        class_="tokens",
        role="listbox",
        aria_label="Tokens",
        aria_orientation="horizontal",
        dir="auto",
        on_click=call(exploring.select, owner, message_id),
        on_keydown=call(exploring.step, owner, message_id, len(trace.steps)),
        data_keys="ArrowLeft ArrowRight Home End Enter Escape",
    )


def _is_steered(step: Step) -> bool:
    return any(abs(math.exp(c.after) - math.exp(c.before)) > _NOTICEABLE for c in step.candidates)


def _is_constrained(step: Step) -> bool:
    """Whether the reply's format ruled out a token that was likelier than this one."""
    least = step.chosen.after if step.chosen else 0
    return any(c.token in step.ruled_out and c.after > least for c in step.candidates)


def _legend(traces: list[Trace]) -> Html:
    steps = [step for trace in traces for step in trace.steps]
    return h.div(
        marks.scale(),
        any(map(_is_steered, steps)) and h.span("steered", class_="token steered"),
        any(map(_is_constrained, steps)) and h.span("constrained", class_="token constrained"),
        any(trace.rewinds for trace in traces) and h.span("rewound", class_="token rewound"),
        class_="token-legend",
    )


def _plot(trace: Trace) -> Html:
    title = "Surprise and entropy along the reply"
    return h.details(h.summary(title), marks.plot(trace._repr_svg_(), title), open=True)


def _costs(message: Message, trace: Trace) -> Child:
    if not trace.costs:
        return None
    stats = Stats.of([message])
    token_ms = 1000 / stats.decode_per_second if stats.decode_per_second else 0
    rows = [
        h.tr(
            h.th(name, scope="row"),
            h.td(f"{ms:.2f} ms"),
            h.td(f"{ms / token_ms:.1%}" if token_ms else "–"),
        )
        for name, ms in trace.costs
    ]
    head = h.tr(
        [h.th(t, scope="col") for t in ("Processor", "Cost per token", "Share of the time")]
    )
    return h.table(h.thead(head), h.tbody(rows), class_="token-costs", aria_label="Processor costs")
