"""The parts of the web-llm engine that need no browser."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import EngineError, FormatError, ModelError
from llamatab.engines.device import Adapter
from llamatab.engines.webllm import catalog, shelf, template
from llamatab.engines.webllm.sampler import DEFAULTS, Sampler, logprob_entry
from llamatab.engines.webllm.text import ReplyText
from llamatab.engines.webllm.tokens import build_vocab
from llamatab.options import REQUEST_OPTIONS
from llamatab.vocab import Vocab
from tests.support.webllm_fixture import CONFIG

VOCAB = Vocab([b"a", b"b", b"c", b"d"], ends=[3])
CHANCES = [0.15, 0.5, 0.3, 0.05]
UNFILTERED = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 0}
SITE = "https://site.test/app/"
quick = settings(max_examples=200, derandomize=True, deadline=None)


def draws(count=400, history=(), **options):
    sampler = Sampler(UNFILTERED | options, VOCAB)
    logits = np.log(np.array(CHANCES, np.float32))
    return [sampler.sample(logits.copy(), list(history)) for _ in range(count)]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, {0, 1, 2, 3}),
        ({"temperature": 0}, {1}),
        ({"top_k": 2}, {1, 2}),
        ({"top_p": 0.79}, {1, 2}),
        ({"top_p": 0.81}, {0, 1, 2}),
        ({"top_p": 0}, {1}),
        ({"top_p": 0, "min_keep": 2}, {1, 2}),
        ({"min_p": 0.29}, {0, 1, 2}),
        ({"min_p": 0.31}, {1, 2}),
        ({"typical_p": 0.2}, {2}),  # the entropy is 1.14, and -ln 0.3 = 1.20
        ({"top_n_sigma": 1}, {1, 2}),  # the logits spread by 0.86, and ln(0.5 / 0.15) = 1.20
        ({"xtc_probability": 1, "xtc_threshold": 0.2}, {0, 2, 3}),
        ({"logit_bias": {1: -math.inf}}, {0, 2, 3}),
        ({"logit_bias": {3: 100}}, {3}),
        ({"ignore_eos": True}, {0, 1, 2}),
    ],
)
def test_each_filter_keeps_the_tokens_that_it_should(options, kept):
    assert set(draws(**options)) == kept


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_tokens_come_as_often_as_they_should(temperature):
    weights = np.array(CHANCES) ** (1 / temperature)
    counts = Counter(draws(3000, temperature=temperature))
    shares = [counts[token] / 3000 for token in range(4)]
    assert shares == pytest.approx(weights / weights.sum(), abs=0.03)


@pytest.mark.parametrize(
    ("options", "history", "token"),
    [
        ({"presence_penalty": 0.4}, [1, 1], 1),  # token 1 leads by ln(0.5 / 0.3) = 0.51
        ({"presence_penalty": 0.6}, [1], 2),
        ({"frequency_penalty": 0.4}, [1, 1], 2),
        ({"repeat_penalty": 2}, [1], 2),
        ({"repeat_penalty": 2, "repeat_last_n": 1}, [1, 0], 1),
        ({"repeat_penalty": 2, "repeat_last_n": 0}, [1], 1),
        ({"repeat_penalty": 2, "repeat_last_n": -1}, [1] + [0] * 99, 2),
    ],
)
def test_penalties(options, history, token):
    assert draws(1, history, temperature=0, **options) == [token]


def test_a_seed_repeats_and_banning_everything_is_an_error():
    assert draws(seed=1) == draws(seed=1) != draws(seed=2)
    with pytest.raises(EngineError, match="No token is left"):
        draws(logit_bias=dict.fromkeys(range(4), -math.inf))


def test_defaults_are_those_that_the_option_table_promises():
    for name, value in DEFAULTS.items():
        if type(value) in (int, float):
            assert float(REQUEST_OPTIONS[name].default.split()[0]) == value, name


def test_logprobs():
    entry = logprob_entry(np.log(np.array(CHANCES, np.float32)) + 9, 0, 2, VOCAB)
    assert (entry["token"], math.exp(entry["logprob"])) == ("a", pytest.approx(0.15, abs=1e-5))
    assert [other["token"] for other in entry["top_logprobs"]] == ["b", "c"]


def read(data, cuts, stops=(), **options):
    reply, bounds = ReplyText(stops, **options), [0, *sorted(cuts), len(data)]
    parts = []
    for index in range(len(bounds) - 1):
        if not reply.stopped:
            piece = data[bounds[index] : bounds[index + 1]]
            parts.append(reply.feed(piece, final=index == len(bounds) - 2))
    return "".join(part[0] for part in parts), "".join(part[1] for part in parts)


@quick
@given(st.text("ab🌊é", max_size=12), st.text("ab🌊", min_size=1, max_size=3), st.data())
def test_text_ends_before_its_stop_however_the_bytes_are_cut(text, stop, data):
    cuts = data.draw(st.lists(st.integers(0, len(text.encode())), max_size=8))
    assert read(text.encode(), cuts, [stop], thoughts=False) == ("", text.partition(stop)[0])


@quick
@given(
    st.sampled_from(
        [
            ("\n<think>a < b</think>\n\nYes </think>", ("a < b", "Yes </think>")),
            ("<think>cut short </thi", ("cut short </thi", "")),
            (" <thin ice", ("", " <thin ice")),
            ("<thi", ("", "<thi")),
            ("No <think>", ("", "No <think>")),
        ]
    ),
    st.data(),
)
def test_a_thought_is_set_apart_however_the_bytes_are_cut(case, data):
    cuts = data.draw(st.lists(st.integers(0, len(case[0])), max_size=8))
    assert read(case[0].encode(), cuts, thoughts=True) == case[1]


def test_a_prefix_sets_the_state_and_is_not_repeated():
    wave = "🌊".encode()
    prefix = b"<think>so " + wave[:2]
    assert read(wave[2:] + b"</think>x", [], thoughts=True, prefix=prefix) == ("🌊", "x")


def test_prompts_keep_text_as_it_is_and_take_turns_from_other_engines():
    call = {"function": {"name": "add", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "$$ {user_message}"},
        {"role": "user", "content": [{"type": "text", "text": "{function_string}"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "4"},
        {"role": "assistant", "content": "It is"},
    ]
    assert template.render(CONFIG["conv_template"], messages) == [
        "<|im_start|>system\nBe brief.<|im_end|>\n",
        "<|im_start|>user\n$$ {user_message}\n\n{function_string}<|im_end|>\n",
        '<|im_start|>assistant\n{"name": "add", "arguments": "{}"}<|im_end|>\n',
        "<|im_start|>user\n4<|im_end|>\n",
        "<|im_start|>assistant\nIt is",
    ]


@pytest.mark.parametrize(
    ("method", "names"),
    [("byte_level", ["Ġa", "Ċ", "ð"]), ("byte_fallback", ["▁a", "<0x0A>", "<0xF0>"])],
)
def test_vocabularies_give_bytes_and_cover_the_padded_logits(method, names):
    config = {
        "vocab_size": 5,
        "tokenizer_info": {"token_postproc_method": method},
        "conv_template": {"stop_str": ["<é>"], "stop_token_ids": [4]},
    }
    vocab = build_vocab([*names, "<é>"], [{"id": 3, "content": "<é>", "special": True}], config)
    assert vocab.pieces == [b" a", b"\n", b"\xf0", "<é>".encode(), b""]
    assert vocab.ends == {3, 4}


@pytest.mark.parametrize(
    ("address", "folder", "library"),
    [
        ("https://a.test/m", "https://a.test/m/", "https://a.test/m/model.wasm"),
        ("models/m/#../l.wasm", f"{SITE}models/m/", f"{SITE}models/l.wasm"),
        ("/m/mlc-chat-config.json#https://b.test/l", "https://site.test/m/", "https://b.test/l"),
        (
            "https://huggingface.co/o/m#https://b.test/l",
            "https://huggingface.co/o/m/resolve/main/",
            "https://b.test/l",
        ),
    ],
)
def test_addresses(address, folder, library):
    model = catalog.hosted(address, SITE)
    assert (model.name, model.folder, model.library) == ("m", folder, library)


@pytest.mark.parametrize("address", ["file:///m/", "https://[/m", "https://a.test/m?key=1"])
def test_bad_addresses(address):
    with pytest.raises(ModelError, match="not a folder"):
        catalog.hosted(address, SITE)


def test_a_model_is_offered_only_where_its_buffers_fit():
    needs = {"buffer_size_required_bytes": 200}
    model = catalog.MlcModel(source="", name="m-q4f16_1", folder="", library="", record=needs)
    f16 = frozenset({"shader-f16"})
    assert "shader-f16" in model.obstacle(Adapter(max_binding_size=200))
    assert "too small" in model.obstacle(Adapter(features=f16, max_binding_size=199))
    assert model.obstacle(Adapter(features=f16, max_binding_size=200)) is None


def test_the_stored_record_opens_and_a_newer_one_is_refused():
    sample = (Path(__file__).parents[1] / "formats/web-llm-record-1.json").read_text()
    record = shelf.Record.loads(sample)
    assert (record.name, record.weights_size) == ("tiny", 4096)
    assert json.loads(record.dumps()) == json.loads(sample)
    with pytest.raises(FormatError, match="format 2"):
        shelf.Record.loads(sample.replace('"format": 1', '"format": 2'))


def test_only_a_new_reply_begins_with_the_thought_that_a_template_opens():
    config = {
        "roles": {"user": "U", "assistant": "A\n<think>"},
        "seps": ["|"],
        "role_content_sep": "\n",
        "role_empty_sep": "\n",
    }
    turns = [{"role": role, "content": "x"} for role in ("user", "assistant", "user")]
    assert template.opens_thought(config) and not template.opens_thought(CONFIG["conv_template"])
    assert "".join(template.render(config, turns)) == "U\nx|A\nx|U\nx|A\n<think>\n"
    assert "".join(template.render(config, turns[:2])) == "U\nx|A\nx"
