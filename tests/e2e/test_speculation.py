"""Drafts that are copied from the reply's own context."""

import pytest

import llamatab
from tests.support.architectures import tiny
from tests.support.browser import in_browser, shared_model
from tests.support.twin import Watcher, text

PASSAGE = (
    "The lighthouse keeper climbed the stairs each evening, trimmed the wick, and wrote the state "
    "of the sea in a narrow green book; then he slept."
)
COPY = f"{PASSAGE}\n\n{PASSAGE}\n\nThe lighthouse"


@in_browser
async def test_drafts_change_nothing_but_the_speed():
    model = await shared_model()
    for options in (
        {"temperature": 0, "max_tokens": 24, "logprobs": 1},
        {"temperature": 0.7, "seed": 3, "max_tokens": 16},
        {"temperature": 0, "stop": "the sea"},
    ):
        drafted, plain = Watcher(), Watcher()
        quick = await model.create_completion(COPY, logits_processor=drafted, **options)
        slow = await model.create_completion(
            COPY, logits_processor=plain, ngram_draft=False, **options
        )
        assert quick["timings"]["draft_n_accepted"] >= 5 and "draft_n" not in slow["timings"]
        assert quick["choices"] == slow["choices"]
        count = quick["usage"]["completion_tokens"]
        assert (len(drafted.ids), len(drafted.accepted)) == (count, count)
        assert drafted.ids == plain.ids[:count] and drafted.scores == plain.scores[:count]
    for delay in (0, 0.02):
        reply = await model.create_completion(COPY, max_chunk_delay=delay, **options)
        assert text(reply) == text(slow) and reply["timings"]["draft_n_accepted"] >= 5


async def draft_where_it_is_exact(sliding, recurrent):
    async def drafted(model, count, **options):
        # The bias makes the reply repeat its prompt.
        options |= {"max_tokens": 5, "temperature": 0, "logit_bias": {100: 100}}
        reply = await model.create_completion([100] * count, **options)
        return "draft_n" in reply["timings"]

    async with await llamatab.load(sliding, build="compat") as model:
        assert await drafted(model, 8) and not await drafted(model, 40)
        assert await drafted(model, 40, ngram_draft=True)
        with pytest.raises(llamatab.UnsupportedError, match=r"ngram_draft .* n_indent"):
            await drafted(model, 8, ngram_draft=True, n_indent=2)
    async with await llamatab.load(recurrent) as model:
        assert not await drafted(model, 40)
        with pytest.raises(llamatab.UnsupportedError, match=r"ngram_draft .* recurrent"):
            await drafted(model, 40, ngram_draft=True)


def test_drafts_are_the_default_only_where_they_change_nothing(harness, server):
    sliding, recurrent = (server.share(tiny(name)) for name in ("gemma3", "mamba2"))
    harness.call(draft_where_it_is_exact, sliding=sliding, recurrent=recurrent)
