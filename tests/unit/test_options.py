"""The option table and its checks."""

import json
import math
import re
import typing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import types
from llamatab.engines.llamacpp.load_params import load_params, supports_tools
from llamatab.engines.llamacpp.request_body import request_body
from llamatab.engines.protocol import Request
from llamatab.errors import LlamatabError, OptionError, UnsupportedError
from llamatab.options import (
    LOAD_OPTIONS,
    REQUEST_OPTIONS,
    applicable,
    check_load,
    check_messages,
    check_request,
    reference,
)
from llamatab.options.kinds import Structure

ROOT = Path(__file__).parents[2]
ALL_OPTIONS = LOAD_OPTIONS | REQUEST_OPTIONS
TOOL = {"type": "function", "function": {"name": "add"}}
WORDS = ["type", "function", "name", "role", "content", "user", "json_schema", "schema", "path"]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary(max_size=3)
    | st.text(max_size=4) | st.sampled_from([*WORDS, "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=5,
)  # fmt: skip


def test_the_keyword_types_name_exactly_the_table():
    assert typing.get_type_hints(types.RequestOptions).keys() == REQUEST_OPTIONS.keys()
    at_load = typing.get_type_hints(types.LoadOptions).keys()
    assert at_load >= LOAD_OPTIONS.keys()
    for name in REQUEST_OPTIONS.keys() - LOAD_OPTIONS.keys():
        if name in at_load:
            assert check_load({name: None}) == {}
        else:
            with pytest.raises(OptionError, match="belongs to a request"):
                check_load({name: 1})


def test_the_reference_page_is_current():
    page = (ROOT / "docs/options.md").read_text("utf-8")
    assert page == reference.updated(page), reference.MARKER


def test_a_browser_test_sets_every_option():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests/e2e").rglob("*.py"))
    assert [name for name in ALL_OPTIONS if not re.search(rf'\b{name}(=|":)', tests)] == []


@pytest.mark.parametrize("table", [LOAD_OPTIONS, REQUEST_OPTIONS])
def test_no_spelling_is_used_twice(table):
    spellings = [word for o in table.values() for word in f"{o.name} {o.aliases} {o.flags}".split()]
    assert len(spellings) == len(set(spellings))


def test_the_examples_in_the_form_are_valid():
    for option in ALL_OPTIONS.values():
        if isinstance(option.kind, Structure) and not option.code_only:
            assert option.read(option.kind.example) is not None


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"temp": 1, "max_completion_tokens": 5.0}, {"temperature": 1.0, "max_tokens": 5}),
        ({"top_k": np.int64(3), "top_p": np.float32(0.5)}, {"top_k": 3, "top_p": 0.5}),
        ({"seed": -1, "max_tokens": -1, "stop": [], "tools": [], "top_p": None}, {}),
        ({"stream_options": {"include_usage": True}, "best_of": 1, "logprobs": False}, {}),
        ({"stop": "\n", "mirostat": 2}, {"stop": ["\n"], "mirostat_mode": 2}),
        ({"logprobs": 0}, {"logprobs": True, "top_logprobs": 0}),
        ({"n_probs": 3}, {"logprobs": True, "top_logprobs": 3}),
        ({"logit_bias": {"5": 1, 6: False}}, {"logit_bias": {5: 1.0, 6: -math.inf}}),
        ({"logit_bias": [{"token": 5, "bias": -2}]}, {"logit_bias": {5: -2.0}}),
        ({"samplers": "kt"}, {"samplers": ["top_k", "temperature"]}),
        ({"samplers": "temp"}, {"samplers": ["temperature"]}),
        ({"samplers": "top-k;typical"}, {"samplers": ["top_k", "typ_p"]}),
        ({"response_format": {"type": "text"}}, {}),
        ({"lora": [{"id": 1, "scale": 0.5}]}, {"lora_scales": [0.0, 0.5]}),
    ],
)
def test_requests_come_out_in_one_form(given, expected):
    assert check_request(given) == expected == check_request(expected)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"n_ctx": 0, "n_threads": -1, "flash_attn": "auto", "verbose": False}, {}),
        ({"n_gpu_layers": -1, "type_k": 8}, {"n_gpu_layers": 999, "cache_type_k": "q8_0"}),
        ({"no_kv_offload": True, "ctx_shift": True}, {"offload_kqv": False, "context_shift": True}),
        ({"pooling_type": "LLAMA_POOLING_TYPE_CLS"}, {"pooling_type": "cls", "embeddings": True}),
        ({"lora_path": "a", "lora_scale": 0.5}, {"lora": [("a", 0.5)]}),
        ({"lora_adapters": [{"path": "a"}]}, {"lora": [("a", 1.0)]}),
        ({"lora": ["a", ("b", 0)]}, {"lora": [("a", 1.0), ("b", 0.0)]}),
        ({"kv_overrides": {"a": "bool:false", "b": 2}}, {"kv_overrides": {"a": False, "b": 2}}),
        ({"chat_format": "llama-3"}, {"chat_template": "llama3"}),
        ({"seed": 3, "n_keep": 4}, {"request_defaults": {"seed": 3, "n_keep": 4}}),
    ],
)
def test_load_options_come_out_in_one_form(given, expected):
    assert check_load(given) == expected == check_load(expected)


@pytest.mark.parametrize(
    ("check", "given", "message"),
    [
        (check_request, {"temprature": 1}, "no option 'temprature'. Did you mean temperature?"),
        (check_request, {"top_p": 95}, "top_p must be a number from 0 to 1, not 95."),
        (check_request, {"temp": math.nan}, "temp must be a number, 0 or more, not nan."),
        (check_request, {"top_k": True}, "top_k must be a whole number"),
        (check_request, {"max_tokens": "5"}, "max_tokens must be a whole number"),
        (check_request, {"temp": 1, "temperature": 2}, "temp and temperature are the same"),
        (check_request, {"n_ctx": 512}, "Pass it to llamatab.load()"),
        (check_request, {"samplers": ["top_kk"]}, "Did you mean 'top_k'?"),
        (check_request, {"logit_bias": {"Paris": 1}}, "model.tokenize()"),
        (check_request, {"grammar": "answer ::= [a-z]"}, "a rule named root"),
        (check_request, {"grammar": "root ::= [a]", "json_schema": {}}, "Give only one"),
        (check_request, {"tools": [TOOL], "json_schema": {}}, "from calling tools"),
        (check_request, {"tools": [len]}, "Toolbox"),
        (check_request, {"tool_choice": "required"}, "at least one tool"),
        (check_request, {"tools": [TOOL], "tool_choice": {"function": {"name": "x"}}}, "are: add"),
        (check_request, {"logprobs": False, "top_logprobs": 2}, "needs logprobs=True"),
        (check_request, {"reasoning_format": "deepseek-legacy"}, "one of 'deepseek', 'none'"),
        (check_load, {"nctx": 512}, "Did you mean n_ctx?"),
        (check_load, {"device": "gpu"}, "one of 'auto', 'cpu', 'webgpu'"),
        (check_load, {"device": "cpu", "n_gpu_layers": 5}, "contradicts"),
        (check_load, {"reranking": True, "pooling_type": "mean"}, "contradicts"),
        (check_load, {"no_kv_offload": True, "offload_kqv": True}, "contradicts"),
        (check_load, {"cache_type_v": "q8_0", "flash_attn": False}, "needs flash attention"),
        (check_load, {"draft_max": 4}, "without draft_model"),
        (check_load, {"chat_template": "zepyhr"}, "Did you mean 'zephyr'?"),
        (check_load, {"kv_overrides": {"a": "x" * 128}}, "127 bytes"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(check, given, message):
    with pytest.raises(OptionError, match=re.escape(message)):
        check(given)


def test_what_the_engine_cannot_do_is_refused_by_name():
    with pytest.raises(UnsupportedError, match=r"n_parallel=4 .* max_sequences"):
        check_load({"n_parallel": 4})
    with pytest.raises(UnsupportedError, match="best_of=2"):
        check_request({"best_of": 2})


def test_an_option_of_the_other_call_is_refused_but_a_default_is_not():
    with pytest.raises(OptionError, match="create_completion only"):
        check_request({"echo": True}, call="chat")
    defaults = {"reasoning": False, "seed": 1, "max_tokens": 5}
    assert check_request({"max_tokens": -1}, call="completion", defaults=defaults) == {"seed": 1}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(ANYTHING)
def test_any_value_is_accepted_in_a_stable_form_or_refused_in_words(value):
    attempts = [(check_load, {name: value}) for name in LOAD_OPTIONS]
    attempts += [(check_request, {name: value}) for name in REQUEST_OPTIONS]
    attempts += [(check_messages, value), (check_messages, [{"role": "user", "content": value}])]
    attempts += [(check_messages, [{"role": "assistant", "tool_calls": value}])]
    for check, argument in attempts:
        try:
            checked = check(argument)
        except LlamatabError:
            continue
        assert check(checked) == checked
        if check is check_request:
            body, _ = request_body(Request(prompt="x", options=checked), media_marker="")
            json.dumps(body, allow_nan=False, ensure_ascii=False).encode()


def test_messages_lose_what_no_template_reads():
    call = {"function": {"name": "add", "arguments": {"a": 1}}}
    assert check_messages(
        [
            {"role": "developer", "content": "Be brief.", "id": 7},
            {"role": "assistant", "tool_calls": [call], "refusal": None},
        ]
    ) == [
        {"role": "system", "content": "Be brief."},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {
                    "id": "call_0",
                    "type": "function",
                    "function": {"name": "add", "arguments": '{"a": 1}'},
                }
            ],
        },
    ]


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ("Hello", "messages must be a list"),
        ([{"role": "asistant", "content": ""}], "Did you mean 'assistant'?"),
        ([{"role": "user", "content": ""}, {"role": "user"}], "messages[1] cannot be used"),
        ([{"role": "user", "content": "\ud83d"}], "surrogate"),
        ([{"role": "user", "content": [{"type": "video"}]}], "A part is"),
    ],
)
def test_a_bad_message_is_pointed_out(messages, message):
    with pytest.raises(OptionError, match=re.escape(message)):
        check_messages(messages)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"type": "image_url", "image_url": "https://example.com/a.png"}, "does not fetch"),
        ({"type": "image_url", "image_url": "data:image/png;base64,abcde"}, "not valid base64"),
        ({"type": "image", "data": b"RIFF0000WEBP"}, "PNG, JPEG, GIF and BMP"),
        ({"type": "audio", "data": b"OggS"}, "WAV, MP3 and FLAC"),
    ],
)
def test_media_that_the_engine_cannot_read_is_refused_first(part, message):
    request = Request(messages=check_messages([{"role": "user", "content": [part]}]))
    with pytest.raises(LlamatabError, match=message):
        request_body(request, media_marker="<m>")


@pytest.mark.parametrize(
    ("options", "template", "expected"),
    [
        ({}, None, True),
        ({}, "{{ '<|im_start|>user\\n<|im_end|>' }}", True),
        ({}, "{{ '<|im_start|>user<|im_sep|><|im_end|>' }}", False),
        ({}, "{{ message.tool_calls }}", True),
        ({}, "{{ '[INST]' }}", False),
        ({"chat_template": "zephyr"}, "{{ message.tool_calls }}", False),
        ({"jinja": False}, "{{ message.tool_calls }}", False),
    ],
)
def test_tools_are_offered_only_where_the_template_shows_them(options, template, expected):
    assert supports_tools(load_params(options, template=template), template) is expected


def test_code_for_llama_cpp_python_and_openai_runs_and_is_told_what_does_nothing():
    with pytest.warns(UserWarning, match="has no effect here") as warned:
        loading = check_load(
            {"verbose": True, "use_mmap": True, "chat_format": "mistral-instruct", "lora_scale": 1}
        )
        assert check_request({"user": "ada", "top_p": 0.5}) == {"top_p": 0.5}
    assert loading == {"chat_template": "mistral-v1"}
    assert [str(each.message).split()[0] for each in warned] == ["verbose", "use_mmap", "user"]


def test_an_application_learns_which_options_apply():
    loading = {"n_ctx": 512, "n_threads": 2, "device": "cpu", "timeout": 5}
    assert applicable(loading, source="server:http://a.test") == (
        {"n_ctx": 512, "timeout": 5},
        ["CPU threads", "Run on"],
    )
    assert applicable(loading, source="a.gguf")[1] == ["Server time-out"]
    model = SimpleNamespace(capabilities=SimpleNamespace(options={"seed", "response_format"}))
    kept = {"seed": 1, "json_schema": {}, "trace": 1}
    assert applicable(kept | {"min_p": 0.1}, model=model) == (kept, ["Min-p"])
