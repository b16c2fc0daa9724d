"""Under a reply: the passages that the model was given."""

from llamatab.conversation import Message
from llamatab.documents import Passage

from ...core import places
from ...core.session import Session
from ...ui.actions import call
from ...ui.html import Child, Html, h
from ...ui.widgets import button
from . import viewer
from .findings import Findings, place_of


def view(message: Message) -> Child:
    if not ((found := Findings.of(message)) and found.question):
        return None
    return h.section(
        h.p(_explanation(found), class_="hint"),
        [h.p(problem, class_="field-error") for problem in found.problems],
        [_passage(message.id, number, passage) for number, passage in enumerate(found.passages)],
        class_="passages",
        aria_label="Sources",
    )


def _explanation(found: Findings) -> str:
    if not found.passages:
        return "Nothing in the documents matched the search, so the model got no passages."
    if found.overview:
        return "The model read only these excerpts, taken at even steps from start to end."
    given = f"The model was given {'these passages' if found.passages[1:] else 'this passage'}."
    if not found.too_long:
        return given
    if found.too_long[1:]:
        return f"The files are too long to read whole, so they were searched. {given}"
    return f"{found.too_long[0]} is too long to read whole, so it was searched. {given}"


def _passage(message_id: str, number: int, passage: Passage) -> Html:
    return h.details(
        h.summary(h.bdi(place_of(passage)), class_="truncate"),
        h.div(
            viewer.flowing(passage.text) if passage.page else passage.text,
            class_="verbatim",
            dir="auto",
        ),
        button("Open in the document", call(_open, message_id, number), kind="quiet"),
        class_="fold",
    )


async def _open(session: Session, message_id: str, number: int) -> None:
    if found := Findings.of(session.conversation[message_id]):
        await viewer.find(session, found.passages[number], found.collections)
        places.open_panel(session, "document")
