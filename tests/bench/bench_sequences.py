"""Scoring, choices, beams and guidance, beside the plain work that each is made of, on 1.7B."""

import time
from functools import partial

from llamatab import decoding
from tests.bench.contenders import PROSE
from tests.bench.rows import Row
from tests.support.browser import shared_model
from tests.support.native import real_size_model

STORY = [{"role": "user", "content": "Tell me a story about a fox."}]
REPLY = 24


async def seconds(source, work, prose):
    """Each starts with nothing of its prompt in the cache."""
    model = await shared_model(source, device="cpu")
    tokens = (await model.tokenize(prose))[:256]
    whole = {"max_tokens": REPLY, "ignore_eos": True, "seed": 1, "ngram_draft": False}
    calls = {
        "prefill": lambda: model.create_completion(tokens, max_tokens=1),
        "score": lambda: model.score(tokens[:1], [tokens[1:]]),
        "reply": lambda: model.create_chat_completion(STORY, **whole),
        "choices": lambda: model.create_chat_completion(STORY, n=8, **whole),
        "beams": lambda: decoding.beam_search(model, STORY, 4, REPLY),
        "guidance": lambda: decoding.classifier_free_guidance(model, STORY, "A", 1.5, REPLY),
    }
    await model.create_completion("Z", max_tokens=1)
    started = time.perf_counter()
    result = await calls[work]()
    elapsed = time.perf_counter() - started
    if work in ("beams", "guidance"):
        assert len((result[0] if work == "beams" else result).tokens) == REPLY
    return elapsed


def run(bench):
    source = bench.server.share(real_size_model())
    measure = partial(bench.harness().call, seconds, 600, source=source, prose=PROSE)
    measure(work="choices")  # NumPy loads, and the browser compiles hot code
    works = ("prefill", "score", "reply", "choices", "beams", "guidance")
    prefill, score, reply, *others = bench.alternate(*(partial(measure, work=w) for w in works))
    yield Row("Scoring 256 tokens", "s", score, "their prefill", prefill, at_most=1.3, paired=True)
    names = {"Eight choices": 4, "Four beams": 3, "Classifier-free guidance": None}
    for (name, most), times in zip(names.items(), others, strict=True):
        yield Row(
            f"{name}, {REPLY} tokens", "s", times, "one reply", reply, at_most=most, paired=True
        )
