"""What a visitor with no model yet is told: which one to get, or that the site's is too large."""

from llamatab import store

from ...core import models
from ...core.session import Choice, Session
from ...ui.actions import call
from ...ui.html import Child, h
from ...ui.widgets import button, notice
from . import advice

# A site's model that is smaller than this is a demonstration. A larger one is its publisher's
# choice, and no other is suggested beside it.
_STARTER_SIZE = 500_000_000


class _Welcome(dict[Choice | None, Child]):
    """What to show beside each first choice, once that has been worked out."""


def view(session: Session, chosen: Choice | None) -> Child:
    shown = session.state(_Welcome)
    if chosen not in shown:
        shown[chosen] = None
        session.page.spawn(_work_out(session, chosen))
    return shown[chosen]


async def _work_out(session: Session, chosen: Choice | None) -> None:
    content: Child = None
    if chosen is None or 0 < chosen.size < _STARTER_SIZE:
        found = await advice.advise()
        if chosen is None or found.best.size > _STARTER_SIZE:
            content = _suggestion(found)
    elif chosen.size:
        verdict = await advice.judge(store.ModelInfo(chosen.source, size=chosen.size))
        content = verdict.tone == "error" and notice(verdict.text, tone="warn")
    session.state(_Welcome)[chosen] = content


def _suggestion(found: advice.Advice) -> Child:
    model = found.best
    return h.div(
        h.p("The best model for this device", class_="muted small"),
        h.h3(model.title),
        h.p(model.summary, class_="small"),
        h.p(f"{found.describe(model)} · from Hugging Face", class_="muted small"),
        button(f"Get {model.title}", call(_get, model.source), symbol="download"),
        class_="card model-suggestion",
    )


async def _get(session: Session, source: str) -> None:
    session.page.focus("message")
    await models.use(session, source)
