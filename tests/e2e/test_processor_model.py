"""Processors on the real engine and weights."""

import base64
import gc
import io
import json
import math
import re

import pytest

from llamatab import processors as p
from llamatab.errors import ProcessorError
from tests.support.browser import in_browser, shared_model
from tests.support.seeded_models import small_eyes, small_llama

FRANCE = "What is the capital of France?"
STORY = "Write a long story about a lighthouse keeper."


async def load():
    from llamatab.browser import assets

    await assets.require("numpy")
    return await shared_model()


async def ask(model, question, *processors, **options):
    options = {"temperature": 0, "max_tokens": 10, "logits_processor": list(processors), **options}
    return await model.create_chat_completion([{"role": "user", "content": question}], **options)


async def say(model, question, *processors, **options):
    reply = await ask(model, question, *processors, **options)
    return reply["choices"][0]["message"]["content"]


@in_browser
async def test_word_processors():
    model = await load()
    assert "Paris" in await say(model, FRANCE)
    assert "paris" not in (await say(model, FRANCE, p.BanWords(model.vocab, "PARIS"))).lower()
    boost = p.BoostWords(model.vocab, "Marseille", 15)
    assert "marseille" in (await say(model, FRANCE, boost, max_tokens=14)).lower()
    without_e = await say(model, FRANCE, p.Lipogram(model.vocab, "e"))
    assert without_e.strip() and "e" not in without_e.lower()
    echoed = await say(model, FRANCE, p.FavourPrompt(model.vocab, 100), max_tokens=4)
    assert echoed.split()
    assert all(word in f"{FRANCE} {model.info.chat_template}" for word in echoed.split())


@in_browser
async def test_length_and_shape_processors():
    model = await load()
    plain = (await ask(model, FRANCE, max_tokens=12))["choices"][0]
    assert plain["finish_reason"] == "stop"
    longer = await ask(model, FRANCE, p.MinLength(model.vocab, 12), max_tokens=12)
    assert longer["choices"][0]["finish_reason"] == "length"
    short = await ask(model, FRANCE, p.TargetLength(model.vocab, 2, slope=20))
    assert short["choices"][0]["finish_reason"] == "stop"
    assert 2 <= short["usage"]["completion_tokens"] <= 5
    assert await say(model, FRANCE, p.MultipleChoice(model.vocab, ["Rome", "Paris"])) == "Paris"
    closed = await say(model, FRANCE, p.ClosingPhrase(model.vocab, " Voilà 🥐"), max_tokens=30)
    assert closed == plain["message"]["content"] + " Voilà 🥐"


@in_browser
async def test_repetition_and_sigma_processors():
    model = await load()

    async def pairs(*processors):
        trace = p.Trace()
        options = {"temperature": 0, "max_tokens": 8, "trace": trace}
        await model.create_completion(
            "red blue red blue red blue red blue red blue red",
            logits_processor=processors,
            **options,
        )
        return len(set(zip(trace.tokens, trace.tokens[1:], strict=False)))

    assert await pairs() < 7
    assert await pairs(p.NoRepeatNGram(2)) == 7
    hot = {"temperature": 50, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1, "max_tokens": 5}
    greedy = await say(model, FRANCE, max_tokens=5)
    assert await say(model, FRANCE, **hot) != greedy
    assert await say(model, FRANCE, p.TopNSigma(0.01), **hot) == greedy


@in_browser(timeout=120)
async def test_the_watermark_is_detected_in_the_text_and_only_there():
    model = await load()
    mark = p.Watermark(model.vocab, key="secret")
    options = {"temperature": 0.8, "seed": 1, "max_tokens": 200}
    marked, unmarked = [
        await model.tokenize(
            await say(model, STORY, p.MinLength(model.vocab, 200), extra, **options)
        )
        for extra in ([mark], [])
    ]
    assert min(len(marked), len(unmarked)) >= 195
    assert mark.detect(marked) > 4 > mark.detect(unmarked)
    assert p.Watermark(model.vocab, key="other").detect(marked) < 4


@in_browser
async def test_a_banned_phrase_reaches_no_chunk_and_the_cache_is_reused():
    model = await load()
    phrase = "of France is Paris"
    plain = await say(model, FRANCE)
    assert phrase in plain
    trace = p.Trace()
    ban = p.BanPhrases(model.vocab, phrase)
    stream = await ask(model, FRANCE, ban, stream=True, trace=trace)
    chunks = [chunk async for chunk in stream]
    text = "".join(c["choices"][0]["delta"].get("content") or "" for c in chunks if c["choices"])
    assert text.startswith(plain[: plain.index(phrase)])
    assert not text.startswith(plain[: plain.index(phrase)] + "of ")
    assert phrase not in text
    assert trace.rewinds[0] == (2, f" {phrase}")
    assert text == model.vocab.decode(trace.tokens, special=False)
    assert chunks[-1]["usage"]["completion_tokens"] == len(trace.tokens)
    # A rewind is a request with the kept tokens as its prefix, which finds the prompt in the cache.
    again = await ask(model, FRANCE, prefix_tokens=trace.tokens[:4], max_tokens=1)
    assert again["timings"]["prompt_n"] == 0
    assert not re.search(r"\bP\w+", await say(model, FRANCE, p.BanPattern(model.vocab, r"\bP\w+")))


@in_browser
async def test_probabilities_before_agree_with_the_engines_logprobs():
    model = await load()
    trace = p.Trace(top=5)
    options = {"logprobs": True, "top_logprobs": 5, "max_tokens": 7}
    reply = await ask(model, FRANCE, p.BanWords(model.vocab, "Paris"), trace=trace, **options)
    entries = reply["choices"][0]["logprobs"]["content"]
    assert len(entries) == len(trace.steps) == 7
    for entry, step in zip(entries, trace.steps, strict=True):
        assert step.chosen.before == pytest.approx(entry["logprob"], abs=2e-3)
        for theirs, ours in zip(entry["top_logprobs"], step.candidates, strict=False):
            assert ours.before == pytest.approx(theirs["logprob"], abs=2e-3)
    paris = trace.steps[5].candidates[0]
    assert (paris.text, paris.after) == (" Paris", -math.inf)


@in_browser
async def test_a_branch_starts_from_the_exact_token():
    model = await load()
    trace = p.Trace()
    await ask(model, FRANCE, trace=trace)
    branch = trace.branch(5, trace.steps[5].candidates[1].token)
    opening = model.detokenize(branch.tokens)
    text = await say(model, FRANCE, trace=branch, prefix_tokens=branch.tokens, max_tokens=4)
    assert text.startswith(opening)
    assert text == model.vocab.decode(branch.tokens, special=False) != opening


@in_browser
async def test_a_stopping_criterion():
    model = await load()
    for options in ({}, {"grammar": "root ::= [A-Za-z ]+"}):
        reply = await ask(
            model,
            FRANCE,
            stopping_criteria=lambda ids, _: model.vocab[ids[-1]] == " capital",
            **options,
        )
        assert reply["choices"][0]["message"]["content"] == "The capital"
        assert reply["choices"][0]["finish_reason"] == "stop"


class Counter:
    def reset(self):
        self.calls = self.tokens = 0

    def __call__(self, input_ids, scores):
        assert self.calls == self.tokens
        assert input_ids.min() >= 0
        self.calls += 1

    def accept(self, token):
        self.tokens += 1


@in_browser
async def test_with_a_grammar_a_processor_runs_once_a_token_and_both_hold():
    model = await load()
    grammar = 'root ::= "Answer: " ("Paris" | "Rome") "!"'
    assert await say(model, FRANCE, grammar=grammar) == "Answer: Paris!"
    counter = Counter()
    reply = await ask(model, FRANCE, counter, p.Lipogram(model.vocab, "p"), grammar=grammar)
    assert reply["choices"][0]["message"]["content"] == "Answer: Rome!"
    assert counter.calls == counter.tokens == reply["usage"]["completion_tokens"]
    rewound = await say(model, FRANCE, p.BanPhrases(model.vocab, "Paris"), grammar=grammar)
    assert rewound == "Answer: Rome!"
    with pytest.raises(ProcessorError, match="grammar"):
        await ask(model, FRANCE, p.Lipogram(model.vocab, "a"), grammar=grammar)


@in_browser
async def test_with_tools_a_processor_runs_once_a_token_and_shapes_the_call():
    model = await load()
    city = {"type": "string", "enum": ["Paris", "Rome"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "visit", "parameters": schema}}]
    options = {"tools": tools, "tool_choice": "required", "max_tokens": 60}
    counter = Counter()
    reply = await ask(model, "Visit Paris.", counter, p.Lipogram(model.vocab, "p"), **options)
    call = reply["choices"][0]["message"]["tool_calls"][0]
    assert json.loads(call["function"]["arguments"]) == {"city": "Rome"}
    assert counter.calls == counter.tokens == reply["usage"]["completion_tokens"]


@in_browser
async def test_the_eleventh_request_works_after_ten_that_raise():
    model = await load()
    expected = await say(model, FRANCE, max_tokens=3)

    def faulty(input_ids, scores):
        return scores[len(scores)]

    for _ in range(10):
        with pytest.raises(ProcessorError, match=r"(?s)“faulty” raised IndexError.*in faulty"):
            await ask(model, FRANCE, faulty)
    for wrong in (lambda _, s: s[:5], lambda _, s: s * math.nan, lambda _, s: s - math.inf):
        with pytest.raises(ProcessorError, match="“<lambda>”"):
            await ask(model, FRANCE, wrong)
    assert await say(model, FRANCE, lambda _ids, _scores: None, max_tokens=3) == expected


@in_browser
async def test_the_heap_stays_flat_over_5000_calls_on_150000_logits():
    import pyodide_js

    from llamatab.browser import assets

    await assets.require("numpy")
    import numpy as np

    from llamatab.processors.hooks import ReplyHook
    from llamatab.vocab import Vocab

    hook = ReplyHook(Vocab([b"a"] * 150_000), [lambda _, scores: scores + 1], [], None, [])
    hook.begin([1, 2, 3])
    scores = np.zeros(150_000, dtype=np.float32)
    sizes = []
    for calls in (50, 5000):
        for _ in range(calls):
            hook.apply(scores)
            hook.accept(7)
        gc.collect()
        sizes.append((pyodide_js._module.HEAPU8.length, len(gc.get_objects())))
    assert scores[0] == 5050
    assert sizes[1][0] == sizes[0][0]
    assert sizes[1][1] - sizes[0][1] < 100


@pytest.fixture
def seeing_model(server):
    return {"source": server.share(small_llama()), "mmproj": server.share(small_eyes())}


@pytest.fixture
def picture():
    from PIL import Image

    Image.new("RGB", (32, 32), "red").save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


@in_browser
async def test_with_an_image_a_processor_runs_once_a_token_and_can_rewind(seeing_model, picture):
    import llamatab
    from llamatab.browser import assets

    await assets.require("numpy")
    content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": "?"}]
    async with await llamatab.load(**seeing_model) as model:
        counter, trace = Counter(), p.Trace()
        steer = [p.MultipleChoice(model.vocab, ["xq1", "xq2"]), p.FavourPrompt(model.vocab)]
        first = await say(model, content, counter, steer)
        assert first in ("xq1", "xq2")
        assert counter.calls == counter.tokens == 4
        ban = p.BanPhrases(model.vocab, first[-1])
        assert {first, await say(model, content, steer, ban, trace=trace)} == {"xq1", "xq2"}
        assert trace.rewinds == [(2, first[-1])]
