"""Finds what llama.cpp expects a model to write round its answer, under any chat template."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ..errors import EngineError
from .protocol import Frame, Json, Request

_THOUGHT, _ANSWER = "ProbeThought", "ProbeAnswer"
_SWITCHES = {"reasoning", "reasoning_effort", "chat_template_kwargs"}
_QUESTION = {"role": "user", "content": "Hello"}


def first_tag(text: str) -> str:
    """Up to the first closing bracket, as in "</think>" or "[/THINK]"."""
    return re.split(r"(?<=[>\]])", text, maxsplit=1)[0]


async def probe_frame(request: Request, render: Callable[[Request], Awaitable[str]]) -> Frame:
    """Find the frame by having llama.cpp make prompts that go on from made-up replies."""
    if request.messages is None:
        return Frame()
    # Some templates let the system prompt switch thinking off.
    asked = [*(each for each in request.messages[:1] if each["role"] == "system"), _QUESTION]
    options = {name: request.options[name] for name in request.options.keys() & _SWITCHES}

    async def prompt(*more: Json) -> str:
        try:
            return await render(Request(messages=[*asked, *more], options=options))
        except EngineError:
            return ""  # It has no place for such a message. A real fault recurs in the request.

    answer = {"role": "assistant", "content": _ANSWER}
    plain = await prompt()
    begun = await prompt(answer | {"reasoning_content": _THOUGHT})
    finished = await prompt(answer, _QUESTION)
    return _resumed(_compare(plain, begun, finished), request.messages)


def _compare(plain: str, begun: str, finished: str) -> Frame:
    def lead(longer: str, mark: str) -> str:
        before = longer.partition(mark)[0]
        shared = len(os.path.commonprefix([plain, before]))  # noqa: RUF071
        return before[shared:] if mark in longer and not plain[shared:].strip() else ""

    # Where an answer stands between two tags, llama.cpp leaves the first out of a begun reply.
    tags = re.search(rf"(<[^<>]*>){_ANSWER}(<[^<>]*>)", finished)
    wrapper, ending = tags.groups() if tags and tags[1] not in begun + plain else ("", "")
    if _THOUGHT not in begun:
        return Frame(direct=lead(begun, _ANSWER).lstrip() + wrapper, ending=ending)
    closing = begun.partition(_THOUGHT)[2].partition(_ANSWER)[0].lstrip() + wrapper
    tag = first_tag(closing)
    after_tag = closing.removeprefix(tag)
    if plain.rstrip().endswith(closing.rstrip()):  # thinking is switched off
        return Frame(ending=ending)
    if plain.rstrip().endswith(tag):
        return Frame(direct=after_tag, ending=ending)
    opening = lead(begun, _THOUGHT).rstrip()
    # A thought is a must once the prompt has opened it, or if only its closing opens the answer.
    optional = opening and not after_tag.strip()
    return Frame(opening=opening, closing=closing, direct="" if optional else None, ending=ending)


def _resumed(frame: Frame, messages: Sequence[Json]) -> Frame:
    last = messages[-1]
    if last["role"] != "assistant":
        return frame
    if last.get("content"):
        return Frame(ending=frame.ending)
    if last.get("reasoning_content") and frame.closing:
        return replace(frame, opening="", direct=None)
    return frame
