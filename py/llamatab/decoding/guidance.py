"""Classifier-free guidance: push the model away from what it would say after another prompt."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from .parts import Continuation, Sampler, check_number, log_softmax, room

if TYPE_CHECKING:
    from ..model import Context, Model


async def classifier_free_guidance(
    model: Model,
    prompt: Context,
    negative: Context,
    scale: float = 1.5,
    max_tokens: int = 64,
    *,
    temperature: float = 0.0,
    seed: int | None = None,
) -> Continuation:
    """A `scale` of 1 follows `prompt` as usual, and more widens its difference from `negative`."""
    scale = check_number("scale", scale)
    tokens, logprob = [], 0.0
    async with await model.sequence(prompt) as wanted, await model.sequence(negative) as unwanted:
        sample = Sampler(temperature, seed)
        for _ in room(model, max_tokens, wanted, unwanted):
            rows = await asyncio.gather(wanted.logits(), unwanted.logits())  # one batch
            ours, theirs = map(log_softmax, rows)
            tokens.append(token := sample(ours + (scale - 1) * (ours - theirs)))
            logprob += ours.item(token)
            if token in model.vocab.ends:
                break
            wanted.append(token)
            unwanted.append(token)
    return Continuation.of(model, tokens, logprob)
