"""Beam search: keep the likeliest few continuations at every step."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from .parts import Continuation, check_count, log_softmax, room, select

if TYPE_CHECKING:
    from ..model import Context, Model


async def beam_search(
    model: Model, prompt: Context, width: int = 4, max_tokens: int = 24
) -> list[Continuation]:
    """The `width` likeliest continuations that it finds, the best first. Length is not rewarded."""
    keep = min(check_count("width", width), len(model.vocab))
    beams, totals = [await model.sequence(prompt)], [0.0]
    start, ended = len(beams[0]), []
    try:
        for _ in room(model, max_tokens, *beams):
            rows = await asyncio.gather(*(beam.logits() for beam in beams))  # one batch
            candidates = []
            for index, logprobs in enumerate(map(log_softmax, rows)):
                for token in logprobs.argpartition(-keep)[-keep:].tolist():
                    candidates.append((totals[index] + logprobs.item(token), index, token))
            going_on = []
            for total, index, token in sorted(candidates, reverse=True)[:width]:
                if token in model.vocab.ends:
                    ended.append(
                        Continuation.of(model, [*beams[index].tokens[start:], token], total)
                    )
                else:
                    going_on.append((total, index, token))
            beams = select(beams, [index for _, index, _ in going_on])
            totals = [total for total, _, _ in going_on]
            for beam, (_, _, token) in zip(beams, going_on, strict=True):
                beam.append(token)
            # A beam only ever gets less likely.
            if not beams or sum(each.logprob >= totals[0] for each in ended) >= width:
                break
        for beam, total in zip(beams, totals, strict=True):
            ended.append(Continuation.of(model, beam.tokens[start:], total))
    finally:
        select(beams, [])
    return sorted(ended, key=lambda each: -each.logprob)[:width]
