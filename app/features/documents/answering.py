"""Before a reply: search the chat's documents, and put what is found before the question."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core import tokens
from . import choosing, room, sources
from .findings import KEY, Findings, quoted

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.documents import Passage

    from ...core.session import Session
    from ...core.turn import Reply


async def prepare(session: Session, reply: Reply) -> None:
    turn = reply.turn
    if reply.first:
        turn.rewrite, turn.activity = await _find(session, reply), ""
    if isinstance(turn.rewrite, Findings):
        reply.meta[KEY] = turn.rewrite.as_record()


async def _find(session: Session, reply: Reply) -> Findings | None:
    chat, model, turn = reply.conversation, reply.model, reply.turn
    path = [m for m in chat.path_to(turn.parent) if m.status != "refused" or m.id == turn.parent]
    while path and path[-1].role != "user":
        path.pop()
    if not path:
        return None
    for document in sources.attached(path):
        await tokens.measure(session, model, document.text)
    too_long, collections = room.searched(session, chat, model, path), room.collections_of(chat)
    if not (too_long or collections or session.site.get("documents")):
        return None

    turn.activity = "Searching the documents…"
    session.page.draw_now()
    kept, problems = await sources.kept(session, collections)
    found = sources.by_name([*sources.attached(too_long), *kept, *await sources.published(session)])
    question, ids = path[-1], [message.id for message in too_long]
    wanted = choosing.overview_of(question.text, found)
    if wanted == [] and (latest := [message for message in path if room.text_files(message)]):
        texts = {file.data for file in room.text_files(latest[-1])}  # They are "this".
        if not (wanted := [name for name, document in found.items() if document.text in texts]):
            return Findings(withheld=ids)

    state = session.state(sources.Sources)
    budget = room.for_passages(model, overview=wanted is not None)
    async with state.lock:
        await (index := state.index).follow(found)
        if wanted is None:
            chosen = choosing.matches(index, question.text, path[:-1])
        else:
            numbers = (number for name in wanted or found for number in index.numbers(name))
            chosen = choosing.spread([index.passages[number] for number in numbers], budget)
    passages = await _within(model, chosen, budget, share=wanted is not None)
    return Findings(
        withheld=ids,
        question=question.id,
        passages=passages,
        overview=wanted is not None and bool(passages),
        too_long=[document.name for document in sources.attached(too_long)],
        collections=collections,
        problems=problems,
    )


async def _within(
    model: Model, passages: list[Passage], budget: int, *, share: bool
) -> list[Passage]:
    """The first of them that fit or, with `share`, all of them, each cut by as much."""
    sizes = [await tokens.count(model, quoted(passage)) for passage in passages]
    while not share and len(sizes) > 1 and sum(sizes) > budget:
        sizes.pop()
    part = min(budget / max(sum(sizes), 1), 1)
    kept = passages[: len(sizes)]
    return [choosing.shortened(each, int(part * len(each.text.encode()))) for each in kept]
