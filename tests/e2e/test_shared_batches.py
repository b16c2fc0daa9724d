"""Choices, lists of prompts and concurrent requests in one batch, and processors that await."""

import asyncio

import pytest

import llamatab
from tests.support.architectures import tiny
from tests.support.browser import in_browser, shared_model
from tests.support.puppets import count_batches
from tests.support.seeded_models import small_llama
from tests.support.twin import Watcher, text

STORY = [{"role": "user", "content": "Tell me a story about a fox."}]
RANDOM = {"temperature": 1.0, "max_tokens": 8, "repeat_penalty": 1.2}


@pytest.fixture
def small(server):
    return server.share(small_llama())


def unnumbered(replies):
    return [choice | {"index": 0} for reply in replies for choice in reply["choices"]]


@in_browser
async def test_choices_share_batches_and_equal_the_serial_replies():
    from llamatab.processors import NoRepeatNGram

    model = await shared_model()
    options = RANDOM | {"logprobs": 2, "stop": " fox"}
    await model.create_completion("Something else", max_tokens=1)
    options["logits_processor"] = [NoRepeatNGram(1)]
    batches = count_batches(model)
    together = await model.create_chat_completion(STORY, n=4, seed=5, **options)
    assert batches[:2] == [[await model.count_tokens(STORY)], [1] * len(batches[1])], batches
    assert len(batches) <= 8 and max(map(len, batches)) > 1
    serial = [await model.create_chat_completion(STORY, seed=5 + i, **options) for i in range(4)]
    assert unnumbered([together]) == unnumbered(serial)
    assert len({text(reply) for reply in serial}) > 1
    for count in ("prompt_tokens", "completion_tokens"):
        assert together["usage"][count] == sum(reply["usage"][count] for reply in serial)
    assert serial[0]["timings"]["prompt_n"] == 1  # the batch left its prompt in the cache


async def together_and_serial(source, n_ctx=256, max_tokens=12, shares=True, **load):
    async with await llamatab.load(source, n_ctx=n_ctx, **load) as model:
        options = RANDOM | {"max_tokens": max_tokens, "ignore_eos": True, "seed": 1}
        prompts = ["The sea", "The sea is wide and the night is long", "A", "The sea", "Yes"]
        calls = [
            lambda: model.create_completion(prompts, **options),
            lambda: model.create_chat_completion(STORY, grammar="root ::= [a-f]+", **options),
        ]
        serial = [await model.create_completion(each, **options) for each in prompts]
        serial.append(await calls[1]())
        batches = count_batches(model)
        assert unnumbered(await asyncio.gather(*(call() for call in calls))) == unnumbered(serial)
        assert (max(map(len, batches), default=0) >= 4) == shares


@pytest.mark.parametrize("build", ["main", "compat"])
def test_prompts_and_concurrent_requests_share_batches(harness, small, build):
    harness.call(together_and_serial, source=small, build=build)


def test_replies_that_do_not_fit_together_wait_for_room(harness, small):
    harness.call(together_and_serial, source=small, max_tokens=100)


@pytest.mark.parametrize("options", [{"max_sequences": 8}, {"shares": False}])
def test_a_recurrent_model_shares_batches_once_it_has_room(harness, server, options):
    harness.call(together_and_serial, source=server.share(tiny("lfm2")), **options)


@in_browser
async def test_a_processor_that_cannot_fork_serves_one_choice_after_another(small):
    model, watcher = await shared_model(small), Watcher()
    await model.create_completion("A", n=2, max_tokens=3, seed=1, logits_processor=watcher)
    assert [len(ids) for ids in watcher.ids] == [1, 2, 3, 1, 2, 3]


@in_browser
async def test_one_failing_or_cancelled_request_leaves_the_others_whole(small):
    model = await shared_model(small)
    options = RANDOM | {"seed": 2, "max_tokens": 30, "ignore_eos": True}
    expected = text(await model.create_completion("The sea", **options))

    def breaks(input_ids, scores):
        assert len(input_ids) < 5

    doomed = asyncio.ensure_future(model.create_completion("B", max_tokens=999, ignore_eos=True))
    good, broken, refused = await asyncio.gather(
        model.create_completion("The sea", **options),
        model.create_completion("A", logits_processor=breaks, **options),
        model.create_completion("A", grammar="root ::= ("),
        return_exceptions=True,
    )
    assert not doomed.done() and doomed.cancel()
    assert text(good) == expected == text(await model.create_completion("The sea", **options))
    assert (type(broken), type(refused)) == (llamatab.ProcessorError, llamatab.OptionError)


@in_browser
async def test_an_async_processor_can_consult_another_sequence(small):
    from llamatab import decoding

    model = await shared_model(small)

    async def guide(input_ids, scores):
        other.append(input_ids[start + len(other) - lead :])
        ours, theirs = decoding.log_softmax(scores), decoding.log_softmax(await other.logits())
        return ours + 2 * (ours - theirs)

    async with await model.sequence("The night") as other:
        start, lead = len(await model.tokenize("The sea")), len(other)
        trace = llamatab.processors.Trace()
        await model.create_completion(
            "The sea", logits_processor=guide, temperature=0, max_tokens=8, trace=trace
        )
    guided = await decoding.classifier_free_guidance(model, "The sea", "The night", 3, 8)
    plain = await decoding.classifier_free_guidance(model, "The sea", "The night", 1, 8)
    assert trace.tokens == guided.tokens != plain.tokens

    async def asks_for_a_reply(input_ids, scores):
        await model.create_completion("A", max_tokens=1)

    with pytest.raises(llamatab.ProcessorError, match="model that is waiting for it"):
        await model.create_completion("A", logits_processor=asks_for_a_reply)
