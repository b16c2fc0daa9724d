"""Best-of-n: sample several continuations, and rank them with a function."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from .parts import Continuation, Sampler, check_count, log_softmax, room

if TYPE_CHECKING:
    from ..model import Context, Model


async def best_of(
    model: Model,
    prompt: Context,
    score: Callable[[str], float | Awaitable[float]],
    n: int = 8,
    max_tokens: int = 64,
    *,
    temperature: float = 0.8,
    seed: int | None = None,
) -> list[Continuation]:
    """All `n` continuations, the one whose text has the highest `score` first."""

    async def write(index: int) -> tuple[list[int], float]:
        async with start.fork() as sequence:
            sample = Sampler(temperature, None if seed is None else seed + index)
            tokens, logprob = [], 0.0
            for _ in room(model, max_tokens, sequence):
                logprobs = log_softmax(await sequence.logits())
                tokens.append(token := sample(logprobs))
                logprob += logprobs.item(token)
                if token in model.vocab.ends:
                    break
                sequence.append(token)
        return tokens, logprob

    async with await model.sequence(prompt) as start:
        written = await asyncio.gather(*map(write, range(check_count("n", n))))  # in shared batches
    ranked = []
    for tokens, logprob in written:
        value = score(model.detokenize(tokens, special=False))
        value = await value if inspect.isawaitable(value) else value
        ranked.append(Continuation.of(model, tokens, logprob, value))
    return sorted(ranked, key=lambda each: -each.score)
