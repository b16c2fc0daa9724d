"""Drafts that are copied from the reply's own context."""

import pytest

import llamatab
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


@in_browser
async def test_a_draft_that_is_asked_for_and_impossible_is_refused():
    model = await shared_model()
    with pytest.raises(llamatab.UnsupportedError, match=r"ngram_draft .* n_indent"):
        await model.create_completion("A", ngram_draft=True, n_indent=2)
