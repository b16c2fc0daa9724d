"""Scores, perplexity, a prompt's logprobs, and the decoding algorithms."""

import itertools
import math
import re
import subprocess
from pathlib import Path

import pytest

import llamatab
from llamatab import decoding
from tests.support.browser import in_browser, shared_model
from tests.support.models import model_path
from tests.support.puppets import logits_after
from tests.support.seeded_models import small_llama
from tests.support.twin import text


@pytest.fixture
def small(server):
    return server.share(small_llama())


async def logprobs_by_the_server(model, context, tokens):
    found = []
    for index, token in enumerate(tokens):
        logits = await logits_after(model, [*context, *tokens[:index]])
        found.append(logits[token] - math.log(sum(map(math.exp, logits))))
    return found


@in_browser
async def test_the_model_prefers_the_true_country():
    model, context = await shared_model(), "Paris is the capital city of"
    france, other, nothing = scores = await model.score(context, [" France", " São Paulo<b>", ""])
    assert france.greedy and not other.greedy and france.logprob > other.logprob + 5
    assert (other.text, nothing.logprob) == (" São Paulo<b>", 0)
    expected = await logprobs_by_the_server(model, await model.tokenize(context), other.tokens)
    assert other.token_logprobs == pytest.approx(expected, abs=1e-4)
    assert "&lt;" in scores._repr_html_() and "<b>" not in scores._repr_html_()


@in_browser
async def test_a_prompt_has_logprobs_in_openais_shape(small):
    model, prompt = await shared_model(small), "Green tea, é"
    tokens = await model.tokenize(prompt)
    reply = await model.create_completion(prompt, echo=True, logprobs=2, max_tokens=0)
    found = reply["choices"][0]["logprobs"]
    assert text(reply) == "".join(found["tokens"]) == prompt
    assert reply["usage"]["total_tokens"] == len(tokens)
    assert found["token_logprobs"][0] is found["top_logprobs"][0] is None
    expected = await logprobs_by_the_server(model, tokens[:1], tokens[1:])
    assert found["token_logprobs"][1:] == pytest.approx(expected, abs=1e-4)
    assert await model.perplexity(prompt) == pytest.approx(math.exp(-sum(expected) / len(expected)))

    greedy = {"logprobs": 2, "max_tokens": 3, "temperature": 0, "grammar": "root ::= [a-z]+"}
    whole = (await model.create_completion(prompt, echo=True, **greedy))["choices"][0]
    rest = (await model.create_completion(prompt, **greedy))["choices"][0]["logprobs"]
    assert whole["logprobs"]["token_logprobs"] == found["token_logprobs"] + rest["token_logprobs"]
    for token, offset in zip(*map(whole["logprobs"].get, ["tokens", "text_offset"]), strict=True):
        assert whole["text"].startswith(token, offset)


@in_browser
async def test_a_text_longer_than_the_context_is_read_in_windows(small):
    async with await llamatab.load(small, n_ctx=256) as model:
        tokens = [20 + index * index % 400 for index in range(450)]
        windows = [(0, 1, 257), (129, 257, 386), (258, 386, 450)]
        total = 0
        for start, first, end in windows:
            total += (await model.score(tokens[start:first], [tokens[first:end]]))[0].logprob
        assert await model.perplexity(tokens) == pytest.approx(math.exp(-total / 449))
        prompts = [tokens[:200], tokens[200:400]]  # which do not fit together
        one_more = {"max_tokens": 1, "ignore_eos": True}
        reply = await model.create_completion(prompts, echo=True, logprobs=0, **one_more)
        assert [len(choice["logprobs"]["tokens"]) for choice in reply["choices"]] == [201, 201]
        many = await model.score([20], [[token] * 100 for token in range(30, 35)])
        assert many[4] == (await model.score([20], [[34] * 100]))[0]


async def perplexity_of_second_halves(prose, size, chunks):
    model = await shared_model()
    tokens, logprobs = await model.tokenize(prose, add_bos=True), []
    for start in range(0, size * chunks, size):
        chunk = tokens[start : start + size]
        [score] = await model.score(chunk[: size // 2 + 1], [chunk[size // 2 + 1 :]])
        logprobs += score.token_logprobs
    # The same through `perplexity`, which is over all of a text's tokens but the first.
    whole, half = await model.perplexity(chunk), await model.perplexity(chunk[: size // 2 + 1])
    assert (size - 1) * math.log(whole) - size // 2 * math.log(half) == pytest.approx(
        -score.logprob
    )
    return math.exp(-sum(logprobs) / len(logprobs))


def test_perplexity_is_native_llama_cpps(harness):
    prose = Path(__file__).parents[1] / "bench/prose.txt"
    command = ["llama-perplexity", "-m", model_path(), "-f", prose, "-c", "128", "--chunks", "2"]
    native = subprocess.run([*command, "-t", "2"], capture_output=True, text=True, check=True)
    expected = float(re.search(r"PPL = ([\d.]+)", native.stdout + native.stderr)[1])
    found = harness.call(perplexity_of_second_halves, prose=prose.read_text(), size=128, chunks=2)
    print(f"perplexity {found:.3f}, native {expected:.3f}")
    assert found == pytest.approx(expected, rel=0.01)


@in_browser
async def test_beam_search_agrees_with_an_exhaustive_search(small):
    model = await shared_model(small)
    async with await model.sequence("The sea") as sequence:
        first, everything = decoding.log_softmax(await sequence.logits()), []
        for token in range(len(model.vocab)):
            if token in model.vocab.ends:
                everything.append((first[token], [token]))
                continue
            sequence.append(token)
            second = first[token] + decoding.log_softmax(await sequence.logits())
            everything += [(second[each], [token, each]) for each in second.argsort()[-5:].tolist()]
            sequence.rewind(1)
    everything.sort(reverse=True)
    beams = await decoding.beam_search(model, "The sea", width=64, max_tokens=2)
    assert [beam.tokens for beam in beams[:5]] == [tokens for _, tokens in everything[:5]]
    assert [beam.logprob for beam in beams[:5]] == pytest.approx([p for p, _ in everything[:5]])

    [narrow] = await decoding.beam_search(model, "The sea", width=1, max_tokens=6)
    assert (await model.score("The sea", [narrow.tokens]))[0].greedy
    assert model._engine.free_branches == 255


@in_browser
async def test_best_of_and_contrast(small):
    model = await shared_model(small)
    ranked = await decoding.best_of(model, "The sea", len, n=5, max_tokens=6, seed=1)
    assert [each.score for each in ranked] == sorted((len(e.text) for e in ranked), reverse=True)
    assert len({each.text for each in ranked}) == 5
    [score] = await model.score("The sea", [ranked[0].tokens])
    assert score.logprob == pytest.approx(ranked[0].logprob, abs=1e-3)

    [greedy] = await decoding.beam_search(model, "The sea", width=1, max_tokens=6)
    same = await decoding.contrastive_decoding(model, "The sea", model, 6)
    async with await llamatab.load(small, rope_freq_base=2) as amateur:
        contrasted = await decoding.contrastive_decoding(model, "The sea", amateur, 6, beta=9)
    assert greedy.tokens == same.tokens != contrasted.tokens
    with pytest.raises(llamatab.OptionError, match="another vocabulary"):
        await decoding.contrastive_decoding(model, "The sea", await shared_model())


@in_browser
async def test_particles_find_the_models_odds_under_a_constraint(small):
    model = await shared_model(small)
    pairs = [list(pair) for pair in itertools.product(range(60, 64), [70])]
    odds = [math.exp(score.logprob) for score in await model.score("The sea", pairs)]
    particles = await decoding.sequential_monte_carlo(
        model, "The sea", lambda tokens: [70] if tokens else range(60, 64), 200, 2, seed=1
    )
    for pair, odd in zip(pairs, odds, strict=True):
        share = sum(each.score for each in particles if each.tokens == pair)
        assert share == pytest.approx(odd / sum(odds), abs=0.12)
