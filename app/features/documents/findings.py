"""What a search gave one reply: kept in its `meta`, and put into its prompt."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from llamatab.conversation import Message
from llamatab.documents import Passage

from ...core import records

KEY = "documents"
_FORMAT = 1

_NOTHING = "A search of my documents found nothing on this.\n\n{question}"
_MATCHES = (
    "Here are passages from my documents.\n\n{passages}\n\n"
    "Answer from these passages. If the answer is not in them, say so.\nQuestion: {question}"
)
_OVERVIEW = (
    "Here are excerpts from start to end of my documents.\n\n{passages}\n\n"
    "Use all of these excerpts.\n{question}"
)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """As a turn's `rewrite`, it changes the prompt and not the stored chat."""

    withheld: list[str]
    """The ids of the messages whose files the model does not get whole."""
    question: str = ""
    """The id of the message that was searched for. Empty if it needed no search."""
    passages: list[Passage] = field(default_factory=list)
    overview: bool = False
    too_long: list[str] = field(default_factory=list)
    """The names of the attachments that were searched."""
    collections: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __call__(self, message: Message) -> Message:
        if message.id in self.withheld:
            media = tuple(file for file in message.attachments if file.kind != "text")
            message = replace(message, text=message.text or "Summarise this.", attachments=media)
        if message.id != self.question:
            return message
        template = _OVERVIEW if self.overview else _MATCHES if self.passages else _NOTHING
        passages = "\n\n".join(map(quoted, self.passages))
        return replace(message, text=template.format(passages=passages, question=message.text))

    def as_record(self) -> dict[str, Any]:
        return {"format": _FORMAT, **asdict(self)}

    @classmethod
    def of(cls, reply: Message) -> Self | None:
        """An imported reply's `meta` may hold any JSON."""
        match record := records.table(reply.meta, KEY):
            case {"format": 1, "question": str(question), "passages": list(passages)}:
                return cls(
                    withheld=records.names(record.get("withheld")),
                    question=question,
                    passages=[each for each in map(_passage, passages) if each],
                    overview=record.get("overview") is True,
                    too_long=records.names(record.get("too_long")),
                    collections=records.names(record.get("collections")),
                    problems=records.names(record.get("problems")),
                )
        return None


def _passage(record: object) -> Passage | None:
    match record:
        case {
            "name": str(name),
            "text": str(text),
            "page": int() | None as page,
            "heading": str(heading),
            "start": int(start),
        }:
            return Passage(name=name, text=text, page=page, heading=heading, start=max(start, 0))
    return None


def place_of(passage: Passage) -> str:
    parts = [passage.name, f"page {passage.page}" if passage.page else "", passage.heading]
    return " ".join(", ".join(filter(None, parts)).split())


def quoted(passage: Passage) -> str:
    """In quotes that its own text cannot close."""
    quotes = '"""'
    while quotes in passage.text:
        quotes += '"'
    return f"{place_of(passage)}:\n{quotes}\n{passage.text}\n{quotes}"
