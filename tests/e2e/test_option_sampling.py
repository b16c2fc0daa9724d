"""Each sampling option, in the real engine, on four tokens whose odds can be worked out by hand."""

import math

import pytest

from tests.support.browser import in_browser, shared_model
from tests.support.puppets import fixed_odds
from tests.support.seeded_models import small_llama

ODDS = {"a": 0.5, "b": 0.25, "c": 0.15, "d": 0.1}
NO_FILTERS = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
ENTROPY = -sum(p * math.log(p) for p in ODDS.values()) / math.log(len(ODDS))


@pytest.fixture(scope="module")
def small(server):
    return server.share(small_llama())


async def ids_of(model, letters):
    return [(await model.tokenize(letter))[0] for letter in letters]


async def complete(model, prompt="x", **options):
    four = fixed_odds(dict(zip(await ids_of(model, ODDS), ODDS.values(), strict=True)))
    options = {"max_tokens": 24, "logits_processor": [four], **options}
    reply = await model.create_completion(await ids_of(model, prompt), **options)
    return reply["choices"][0]


async def text(model, **options):
    return (await complete(model, **NO_FILTERS | {"seed": 1} | options))["text"]


async def final_odds(model, **options):
    choice = await complete(model, max_tokens=1, logprobs=4, post_sampling_probs=True, **options)
    top = choice["logprobs"]["top_logprobs"][0]
    return {letter: math.exp(logprob) for letter, logprob in top.items() if logprob > -20}


def only(letters):
    return {letter: ODDS[letter] for letter in letters}


def heated(temperature):
    return {letter: p ** (1 / temperature) for letter, p in ODDS.items()}


def lowered(**by):
    return {letter: p * math.exp(-by.get(letter, 0)) for letter, p in ODDS.items()}


DRY = {"prompt": "xabcxab", "dry_multiplier": 0.5}
EFFECTS = [
    ({}, ODDS),
    ({"temperature": 0.5}, heated(0.5)),
    ({"temperature": 0}, only("a")),
    ({"top_k": 3}, only("abc")),
    ({"top_p": 0.7}, only("ab")),
    ({"min_p": 0.25}, only("abc")),
    ({"typical_p": 0.2}, only("b")),
    ({"top_n_sigma": 1.5}, only("ab")),
    ({"top_p": 0.1, "min_keep": 3}, only("abc")),
    ({"xtc_probability": 1, "xtc_threshold": 0.2}, only("bcd")),
    ({"xtc_probability": 1, "xtc_threshold": 0.12}, only("cd")),
    ({"top_k": 4, "dynatemp_range": 0.5}, heated(0.5 + ENTROPY)),
    ({"top_k": 4, "dynatemp_range": 0.5, "dynatemp_exponent": 9}, heated(0.5 + ENTROPY**9)),
    ({"temperature": 0.5, "min_p": 0.28}, {k: heated(0.5)[k] for k in "abc"}),
    ({"temperature": 0.5, "min_p": 0.28, "samplers": ["temperature", "min_p"]}, only("a")),
    ({"mirostat_mode": 2, "mirostat_tau": 0.6}, only("a")),
    ({"mirostat_mode": 2, "mirostat_tau": 1.1}, only("ab")),
    ({"prompt": "aab", "repeat_penalty": 2}, ODDS | {"a": 0.5**2, "b": 0.25**2}),
    ({"prompt": "aab", "presence_penalty": 1}, lowered(a=1, b=1)),
    ({"prompt": "aab", "frequency_penalty": 1}, lowered(a=2, b=1)),
    ({"prompt": "aab", "frequency_penalty": 1, "repeat_last_n": 1}, lowered(b=1)),
    ({"prompt": "a" + "x" * 70, "presence_penalty": 1}, ODDS),
    ({"prompt": "a" + "x" * 70, "presence_penalty": 1, "repeat_last_n": -1}, lowered(a=1)),
    (DRY, lowered(c=0.5 * 1.75)),
    (DRY | {"dry_base": 3}, lowered(c=0.5 * 3)),
    (DRY | {"dry_allowed_length": 3}, lowered(c=0.5)),
    (DRY | {"dry_penalty_last_n": 4}, ODDS),
    (DRY | {"dry_penalty_last_n": -1, "dry_sequence_breakers": []}, lowered(c=0.5 * 1.75)),
    (DRY | {"dry_sequence_breakers": ["b"]}, ODDS),
    # wllama's spellings, which its own engine ignores.
    ({"temperature": None, "temp": 0.5}, heated(0.5)),
    ({"typ_p": 0.2}, only("b")),
    ({"prompt": "aab", "penalty_repeat": 2, "penalty_last_n": 1}, ODDS | {"b": 0.25**2}),
    ({"prompt": "aab", "penalty_freq": 1, "penalty_present": 0.5}, lowered(a=2.5, b=1.5)),
    ({"top_k": 1, "samplers_sequence": ["temperature"]}, ODDS),
]


@pytest.mark.parametrize(("options", "weights"), EFFECTS, ids=["-".join(o) for o, _ in EFFECTS])
@in_browser
async def test_an_option_gives_the_odds_worked_out_by_hand(small, options, weights):
    expected = {letter: weight / sum(weights.values()) for letter, weight in weights.items()}
    found = await final_odds(await shared_model(small), **NO_FILTERS | options)
    assert found == pytest.approx(expected, abs=1e-3)


@in_browser
async def test_logit_bias_shifts_and_bans(small):
    model = await shared_model(small)
    a, d = await ids_of(model, "ad")
    found = await final_odds(model, **NO_FILTERS, logit_bias={a: -math.inf, str(d): math.log(6)})
    assert found == pytest.approx({"b": 0.25, "c": 0.15, "d": 0.6}, abs=1e-3)


@in_browser
async def test_logprobs_are_those_of_the_raw_logits(small):
    model, seen = await shared_model(small), []
    reply = await model.create_chat_completion(
        [{"role": "user", "content": "Hello"}],
        grammar="root ::= [a-z]+",
        max_tokens=1,
        logprobs=True,
        top_logprobs=3,
        logits_processor=[lambda _, scores: seen.extend(scores.tolist())],
    )
    [entry] = reply["choices"][0]["logprobs"]["content"]
    total = math.log(sum(map(math.exp, seen)))
    best = [score - total for score in sorted(seen, reverse=True)[:3]]
    assert [other["logprob"] for other in entry["top_logprobs"]] == pytest.approx(best, abs=1e-3)
    assert entry["logprob"] == pytest.approx(seen[entry["id"]] - total, abs=1e-3)


@in_browser
async def test_a_seed_repeats_a_reply_and_no_seed_does_not(small):
    model = await shared_model(small)
    assert await text(model, seed=7) == await text(model, seed=7) != await text(model, seed=8)
    assert await text(model, seed=2**32 - 2) == await text(model, seed=2**32 - 2)
    assert await text(model, seed=-1) != await text(model, seed=-1)


@in_browser
async def test_mirostat_eta_lets_in_more_surprise_when_there_is_too_little(small):
    model, options = await shared_model(small), {"mirostat_mode": 2, "mirostat_tau": 0.6}
    assert set(await text(model, **options, mirostat_eta=0)) == {"a"}
    assert set(await text(model, **options, mirostat_eta=1)) > {"a"}


@in_browser
async def test_adaptive_p_seeks_its_target(small):
    model = await shared_model(small)
    assert (await text(model, adaptive_target=0.1)).count("a") < 3
    assert (await text(model, adaptive_target=0.5)).count("a") > 21
    hasty = await text(model, adaptive_target=0.35, adaptive_decay=0)
    assert hasty != await text(model, adaptive_target=0.35, adaptive_decay=0.99)


@in_browser
async def test_stop_and_max_tokens_end_a_reply_and_say_which(small):
    model = await shared_model(small)
    whole = await complete(model, seed=1, max_tokens=20)
    assert (len(whole["text"]), whole["finish_reason"]) == (20, "length")
    stop = whole["text"][10:13]
    cut = await complete(model, seed=1, stop=["never", stop])
    assert (cut["text"], cut["finish_reason"]) == (whole["text"].split(stop)[0], "stop")


@in_browser
async def test_ignore_eos_bans_the_end(small):
    model = await shared_model(small)
    [a] = await ids_of(model, "a")
    ending = {"logits_processor": [fixed_odds({min(model.vocab.ends): 0.9, a: 0.1})], "top_k": 1}
    assert await text(model, **ending) == ""
    assert await text(model, **ending, ignore_eos=True, max_tokens=5) == "aaaaa"


@in_browser
async def test_options_given_to_load_are_defaults_that_a_request_overrides(small):
    model = await shared_model(small, temp=0, max_tokens=3)
    assert (await complete(model, max_tokens=None))["text"] == "aaa"
    assert set(await text(model, max_tokens=20)) > {"a"}
