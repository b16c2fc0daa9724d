"""How likely a model finds a text. This module imports NumPy only when it computes."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .engines.protocol import Delta, Json, Request
from .formats import token_charts
from .sequence import TokenSequence, check_length

if TYPE_CHECKING:
    from .processors import Scores
    from .vocab import Vocab

_MOST_AT_ONCE = 32


@dataclass(frozen=True)
class Score:
    """How likely one continuation is. Log probabilities are natural, at temperature 1."""

    tokens: list[int]
    token_logprobs: list[float]
    greedy: bool
    """Whether each of its tokens was the likeliest."""
    token_texts: list[str]
    """What each token adds to the text: nothing, until a character's last byte arrives."""

    @property
    def logprob(self) -> float:
        return math.fsum(self.token_logprobs)

    @property
    def text(self) -> str:
        return "".join(self.token_texts)

    def _repr_html_(self) -> str:
        return token_charts.shaded(self.token_texts, self.token_logprobs)


class ScoreList(list[Score]):
    """A list that shows as a table."""

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{score._repr_html_()}</td><td>{score.logprob:.3f}</td>"
            f"<td>{'yes' if score.greedy else 'no'}</td></tr>"
            for score in self
        )
        head = "<tr><th>Continuation</th><th>Log probability</th><th>Greedy</th></tr>"
        return f"<table><thead>{head}</thead><tbody>{rows}</tbody></table>"


class _Judged(NamedTuple):
    logprob: float
    is_likeliest: bool
    likeliest: list[tuple[int, float]]


def _judge(logits: Scores, token: int, top: int) -> _Judged:
    import numpy as np

    highest = float(logits.max())
    total = highest + math.log(np.exp(logits - highest).sum(dtype=np.float64))
    best = np.argpartition(logits, -top)[-top:].tolist() if top else []
    best.sort(key=lambda each: -logits.item(each))
    likeliest = [(each, logits.item(each) - total) for each in best]
    return _Judged(logits.item(token) - total, logits.item(token) == highest, likeliest)


async def _judge_next(
    sequence: TokenSequence, tokens: Sequence[int], top: int = 0
) -> list[_Judged]:
    """Judge `tokens` as what follows the sequence, which gains all of them but the last."""
    if not tokens:
        return []
    first = len(sequence) - 1
    sequence.append(tokens[:-1])
    judged: list[_Judged] = []
    async with aclosing(sequence.logits_from(first)) as rows:
        async for logits in rows:
            judged.append(_judge(logits, tokens[len(judged)], min(top, len(logits))))
    return judged


async def score(
    context: TokenSequence, continuations: list[list[int]], vocab: Vocab, n_ctx: int, forks: int
) -> ScoreList:
    """Scores as many at once as the context and the number of `forks` allow."""
    longest = max(map(len, continuations), default=0)
    check_length(len(context) + longest - 1, n_ctx)
    width = max(min((n_ctx - len(context)) // (longest or 1), forks, _MOST_AT_ONCE), 1)
    await context.logits()

    async def one(tokens: list[int]) -> Score:
        async with context.fork() as sequence:
            judged = await _judge_next(sequence, tokens)
        greedy = all(each.is_likeliest for each in judged)
        return Score(tokens, [each.logprob for each in judged], greedy, vocab.texts(tokens))

    scores = ScoreList()
    for start in range(0, len(continuations), width):
        scores += await asyncio.gather(*map(one, continuations[start : start + width]))
    return scores


async def perplexity(sequence: TokenSequence, tokens: list[int], n_ctx: int, lead: int) -> float:
    """Of all tokens but the first, which is what `sequence` holds.

    A text longer than the context is read in windows that overlap by half. Each begins with the
    text's first `lead` tokens, which is how a model gets its start token.
    """
    logprobs: list[float] = []
    while (done := len(logprobs) + 1) < len(tokens):
        if logprobs:
            sequence.rewind(len(sequence) - lead)
            sequence.append(tokens[done - n_ctx // 2 + lead : done])
        judged = await _judge_next(sequence, tokens[done : done + n_ctx - len(sequence) + 1])
        logprobs += [each.logprob for each in judged]
    return math.exp(-math.fsum(logprobs) / len(logprobs))


async def echo(sequence: TokenSequence, request: Request, vocab: Vocab) -> Delta:
    """The prompt that the sequence holds, with OpenAI's entries. The first has no probability."""
    tokens = sequence.tokens
    sequence.rewind(len(tokens) - 1)
    entries: list[Json] = [{"logprob": None, "top_logprobs": None}]
    for each in await _judge_next(sequence, tokens[1:], request.options.get("top_logprobs", 0)):
        likeliest = [{"token": vocab[token], "logprob": value} for token, value in each.likeliest]
        entries.append({"logprob": each.logprob, "top_logprobs": likeliest})
    texts = vocab.texts(tokens)
    text = request.prompt if isinstance(request.prompt, str) else "".join(texts)
    # A tokenizer may put a start token and a space before the text.
    if tokens[0] in vocab.special and not text.startswith(texts[0]):
        del entries[0], texts[0]
    if texts and not text.startswith(texts[0]):
        texts[0] = texts[0].removeprefix(" ")
    logprobs = [entry | {"token": part} for entry, part in zip(entries, texts, strict=True)]
    return Delta(content=text, logprobs=logprobs)
