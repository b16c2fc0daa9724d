"""Which passages answer a message: its best matches, a follow-up's, or an overview."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from llamatab.conversation import Message
from llamatab.documents import Passage, words
from llamatab.documents.index import WordIndex

_CANDIDATES = 100
_MOST_PASSAGES = 8
# A passage that scores under this share of the best one costs more time than it is worth.
_WEAKEST = 0.5
_EXCERPT_BYTES = 320
_FEW_TERMS = 4

_SUMMARY = re.compile(
    r"\b(summar\w+|sum (\w+ )?up|overview|tl;?dr|gist|outline|(main|key) (points|ideas|topics)"
    r"|takeaways|zusammenfass\w*|fass\w*(?=.*zusammen)|zusammen(?=\W*$)|überblick|worum geht"
    r"|résum(e|er|ez)|resum(en|ir|e(?= est))|de quoi parle|de qué trata)\b"
    r"|(?<=what).{,30}\b(this|it|these|document|file|pdf)s?( \w+)? about\W*$"
    r"|总结|總結|摘要|概括|概述|要約|まとめ|概要|요약",
    re.IGNORECASE,
)
_THE_WHOLE = re.compile(
    r"\b(this|these|it|them|everything|attach\w+|documents?|files?|pdf|text|\w*book|paper|report"
    r"|article|manual|contract|dies\w*|dokument|datei|ce|cet|cette|ceci|est[eoa]|documento)\b|这|這|文档|文件|本文|これ|この",
    re.IGNORECASE,
)
_HOW_TO = re.compile(r"\b(give|write|make|short|brief|briefly|quick|whole|entire|bitte)\b", re.I)
_ANOTHER_QUESTION = re.compile(r"\W*(where|who|when|why|how)\b", re.IGNORECASE)
_A_PART = re.compile(
    r"\b(about|on|regarding|chapter|section|über|sur|sobre) \w|关于|について", re.I
)
_POINTS_BACK = re.compile(
    r"^\W*(and|but|so|also|what about|how about|und|et|y)\b"
    r"|\b(he|she|it|they|him|his|her|its|them|their|this|that|those|these|more|else"
    r"|again|er|sie|ihr\w*|sein\w*|dort|davon|dazu|mehr|il|elle|ils|cela|ça|él|ella|eso)\b"
    r"|[他她它那呢]|それ|その|彼",
    re.IGNORECASE,
)


def overview_of(question: str, names: Iterable[str]) -> list[str] | None:
    """None unless it asks for a summary of whole documents. Then those that it names, if any."""
    if question.strip() and (_ANOTHER_QUESTION.match(question) or not _SUMMARY.search(question)):
        return None
    rest = _HOW_TO.sub(" ", _SUMMARY.sub(" ", question))
    subject = set(words.subject(rest))
    if named := [name for name in names if subject and subject <= set(words.terms(name))]:
        return named
    return [] if not subject or (_THE_WHOLE.search(rest) and not _A_PART.search(rest)) else None


def spread(passages: Sequence[Passage], tokens: int) -> list[Passage]:
    """The openings of passages at even steps, about as many as fill so many tokens."""
    count = min(len(passages), max(tokens // 100, 1))
    size = _EXCERPT_BYTES * max(tokens // 100 // max(count, 1), 1)
    return [shortened(passages[step * len(passages) // count], size) for step in range(count)]


def shortened(passage: Passage, size: int) -> Passage:
    """At most `size` bytes of it, up to the end of a sentence if one is near."""
    if (text := passage.text.encode()[:size].decode(errors="ignore")) == passage.text:
        return passage
    ends = [end.end() for end in re.finditer(r"[.!?](?=\s)|[。！？]", text)]
    return replace(passage, text=text[: ends[-1]] if ends and ends[-1] > len(text) / 2 else text)


def matches(index: WordIndex, question: str, earlier: Sequence[Message]) -> list[Passage]:
    """The best first. What was said just before counts too, and fully for a follow-up."""
    subject = words.subject(question)
    follows_up = not subject or (len(subject) <= _FEW_TERMS and _POINTS_BACK.search(question))
    said = [m.text[:200] for m in reversed(earlier[-4:]) if m.role in ("user", "assistant")]
    scores = _shares(index, question) if subject or not said else {}
    for number, share in _shares(index, " ".join(said if follows_up else said[:2])).items():
        if follows_up:
            scores[number] = scores.get(number, 0) + 0.9 * share
        elif number in scores:
            scores[number] += 0.15 * share
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_PASSAGES]
    return [index.passages[n] for n in best if scores[n] >= _WEAKEST * scores[best[0]]]


def _shares(index: WordIndex, query: str) -> dict[int, float]:
    scores = index.search(query, _CANDIDATES)
    best = max(scores.values(), default=1)
    return {number: score / best for number, score in scores.items()}
