"""Contrastive decoding: prefer what a good model likes and a weaker one does not."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..errors import OptionError
from .parts import Continuation, Sampler, check_number, log_softmax, room

if TYPE_CHECKING:
    from ..model import Context, Model


async def contrastive_decoding(
    model: Model,
    prompt: Context,
    amateur: Model,
    max_tokens: int = 64,
    *,
    alpha: float = 0.1,
    beta: float = 0.5,
    temperature: float = 0.0,
    seed: int | None = None,
) -> Continuation:
    """`beta` weighs the contrast. A token must be at least `alpha` times as likely as the best."""
    alpha, beta = check_number("alpha", alpha, 0, 1), check_number("beta", beta, 0)
    if model.vocab.pieces != amateur.vocab.pieces:
        raise OptionError(
            f"{amateur.name} has another vocabulary than {model.name}. "
            "Choose a smaller model of the same family."
        )
    tokens, logprob = [], 0.0
    async with await model.sequence(prompt) as good, await amateur.sequence(good.tokens) as weak:
        sample = Sampler(temperature, seed)
        for _ in room(model, max_tokens, good):
            # One after the other, since each model has threads on all the cores.
            ours, theirs = log_softmax(await good.logits()), log_softmax(await weak.logits())
            scores = ours + beta * (ours - theirs)
            if alpha:
                scores[ours < ours.max() + math.log(alpha)] = -math.inf
            tokens.append(token := sample(scores))
            logprob += ours.item(token)
            if token in model.vocab.ends:
                break
            good.append(token)
            weak.append(token)
    return Continuation.of(model, tokens, logprob)
