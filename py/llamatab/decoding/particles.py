"""Sequential Monte Carlo: sample under a constraint, without being led into its dead ends.

Masking alone distorts the model, since it commits to a start whose allowed endings are all
unlikely. Here each particle is weighed by the probability that the mask left it, and the heavy
particles take the places of the light ones.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from .parts import Continuation, Sampler, check_count, log_softmax, log_total, room, select

if TYPE_CHECKING:
    from ..model import Context, Model


async def sequential_monte_carlo(
    model: Model,
    prompt: Context,
    allowed: Callable[[list[int]], Any],
    particles: int = 8,
    max_tokens: int = 24,
    *,
    seed: int | None = None,
) -> list[Continuation]:
    """The particles, the heaviest first. Each one's `score` is its share of the weight.

    `allowed(tokens)` gives the tokens that may follow those written so far, as ids or as a mask.
    """
    count, swarm = check_count("particles", particles), [await model.sequence(prompt)]
    import numpy as np

    try:
        swarm, start, sample = select(swarm, [0] * count), len(swarm[0]), Sampler(1, seed)
        weights, totals = np.zeros(count, np.float32), np.zeros(count)  # both are logs
        for _ in room(model, max_tokens, *swarm):
            shares = np.exp(log_softmax(weights))
            if 1 / (shares**2).sum() < count / 2:  # few particles carry most of the weight
                chosen = [sample(weights) for _ in range(count)]
                swarm, totals, weights = (
                    select(swarm, chosen),
                    totals[chosen],
                    np.zeros_like(weights),
                )
            written = [particle.tokens[start:] for particle in swarm]
            is_over = [not model.vocab.ends.isdisjoint(tokens) for tokens in written]
            live = [i for i in range(count) if weights[i] > -math.inf and not is_over[i]]
            rows = await asyncio.gather(*(swarm[i].logits() for i in live))  # one batch
            for i, logprobs in zip(live, map(log_softmax, rows), strict=True):
                kept, masked = allowed(written[i]), np.full_like(logprobs, -math.inf)
                kept = kept if isinstance(kept, np.ndarray) else list(kept)
                masked[kept] = logprobs[kept]
                weights[i] += log_total(masked)
                if weights[i] > -math.inf:
                    swarm[i].append(token := sample(masked))
                    totals[i] += logprobs[token]
            if weights.max() == -math.inf:
                raise OptionError("No particle has an allowed token left. Allow more, or use more.")
        found = zip(swarm, totals, np.exp(log_softmax(weights)), strict=True)
        results = [Continuation.of(model, p.tokens[start:], t, w) for p, t, w in found if w]
    finally:
        select(swarm, [])
    return sorted(results, key=lambda each: -each.score)
