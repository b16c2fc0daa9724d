"""Whether two engines, given the same weights, compute the same probabilities."""

from statistics import fmean

from .protocol import Delta, Engine, Request

_TEXT = "The tide comes in twice a day, because the Moon pulls on the water of the sea"
_LISTED, _COMPARED = 20, 5

Likeliest = list[dict[int, float]]
"""For each of some places in a text, the log probabilities of its likeliest next tokens."""


async def likeliest(engine: Engine) -> Likeliest:
    """After a batch and then after one more token, because those take different code."""
    prompt = await engine.tokenize(_TEXT, add_bos=True, special=False)
    # The bias makes the reply a whole character, and does not change the probabilities listed.
    options = {"max_tokens": 1, "logprobs": True, "top_logprobs": _LISTED}
    requests = [
        Request(prompt=tokens, options={**options, "logit_bias": {prompt[-1]: 100}})
        for tokens in (prompt[:-1], prompt)
    ]
    return [
        {other["id"]: other["logprob"] for other in entry["top_logprobs"]}
        for request in requests
        async for event in engine.generate(request, None)
        if isinstance(event, Delta)
        for entry in event.logprobs
    ]


def gap(trusted: Likeliest, doubted: Likeliest) -> float:
    """How far off the log probabilities of the trusted favourites are, at the worst place."""
    return max(
        fmean(
            abs(right[token] - other.get(token, min(other.values())))
            + (token not in other)  # Even where all are about as likely, missing one is wrong.
            for token in list(right)[:_COMPARED]
        )
        for right, other in zip(trusted, doubted, strict=True)
    )
