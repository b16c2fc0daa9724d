"""The grammar that an engine follows in one try at a reply."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ..engines.framing import first_tag
from ..engines.protocol import Frame
from ..processors import Trace
from ..vocab import Vocab
from .automata import Merged, intersect
from .chars import BEYOND_ASCII, Chars
from .grammar import Builder, Grammar, Option, Place, first_chars, next_chars
from .limits import Budget
from .patterns import Pattern

# With these a model could write the same value again, in another spelling.
_EVASIONS = Chars.of(" \t\n\\")
_CHANGES_AT_A_PLACE = 2


def framed(answer: Grammar, frame: Frame, *, may_think: bool = True) -> Grammar:
    """The grammar of all that the model writes: a free thought, if it has one, and the answer."""
    if frame == Frame():
        return answer
    budget = Budget()
    builder = Builder(budget, answer.rules)
    leads: list[Option] = [] if frame.direct is None else [(frame.direct,)]
    if frame.closing and may_think:
        tag = first_tag(frame.closing)
        until = Pattern(f"(?s)(?:(?!{re.escape(tag)}).)*{re.escape(tag)}", budget, whole=True)
        thought = builder.automaton(intersect([Merged(until.machine(budget))], budget))
        leads.append((frame.opening, thought, frame.closing.removeprefix(tag)))
    lead = builder.either(*leads or [(frame.opening + frame.closing,)])
    return builder.finish((lead, builder.either(*answer.root), frame.ending))


def control_tokens(vocab: Vocab, frame: Frame) -> dict[int, float]:
    """Biases that ban them. A grammar reads such a token as its name, but a reply leaves it out."""
    needed = "".join([frame.opening, frame.closing, frame.direct or "", frame.ending]).encode()
    return {t: -math.inf for t in vocab.special - vocab.ends if vocab.piece(t) not in needed}


class TakeBack:
    """Narrows a grammar, so that a try keeps a text's good part and then goes another way."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._refused: dict[str, str] = {}  # by the text before them, the characters that failed

    def without(self, text: str, blame: Sequence[int]) -> Grammar | None:
        """None if the text cannot be changed at any of the places to blame."""
        places = [self._grammar.start()]
        for char in text:
            places.append(self._grammar.follow(places[-1], char))
        for index in blame:
            kept, refused = text[:index], self._refused.get(text[:index], "")
            if text[index].isspace() or len(refused) >= _CHANGES_AT_A_PLACE:
                continue
            if ways := _ways_without(places[index], Chars.of(refused + text[index]) | _EVASIONS):
                self._refused[kept] = refused + text[index]
                rules = [*self._grammar.rules, ways]
                return Grammar(rules, [(kept, len(rules) - 1)])
        return None


def _ways_without(place: Place, banned: Chars) -> list[Option]:
    ways: list[Option] = [()] if () in place else []
    for way in place:
        if allowed := first_chars(way) - banned:
            ways.append(way if isinstance(way[0], str) else (allowed, *way[1:]))
    return ways


def mark_ruled_out(trace: Trace, grammar: Grammar, vocab: Vocab) -> None:
    """Note in each step which of its candidates the grammar did not allow."""
    place, unfinished = grammar.start(), b""

    def after(token: int) -> tuple[Place, bytes]:
        if token in vocab.ends:
            return place & {()}, b""
        data = unfinished + vocab.piece(token)
        try:
            text, used = codecs.utf_8_decode(data)
        except UnicodeDecodeError:
            return frozenset(), b""
        reached, rest = grammar.follow(place, text), data[used:]
        return frozenset() if rest and not next_chars(reached) & BEYOND_ASCII else reached, rest

    for index, step in enumerate(trace.steps):
        if not place:
            return
        others = (each.token for each in step.candidates if each.token != step.token)
        trace.steps[index] = replace(step, ruled_out=tuple(t for t in others if not after(t)[0]))
        place, unfinished = after(step.token)
