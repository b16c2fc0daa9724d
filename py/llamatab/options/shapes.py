"""Checks for the options whose values have a structure. Each returns one normal form."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Set
from typing import Any

from .kinds import BadValueError, Number, did_you_mean, is_whole, plain_text, read_json, whole
from .option import brief

Json = dict[str, Any]

SAMPLER_LETTERS = {
    "e": "penalties",
    "d": "dry",
    "s": "top_n_sigma",
    "k": "top_k",
    "y": "typ_p",
    "p": "top_p",
    "m": "min_p",
    "x": "xtc",
    "t": "temperature",
    "a": "adaptive_p",
    "i": "infill",
}
DEFAULT_SAMPLERS = [SAMPLER_LETTERS[letter] for letter in "edskypmxt"]
_SAMPLER_ALIASES = {"temp": "temperature", "typical": "typ_p", "typical_p": "typ_p"}

TOOL_TEMPLATE = "chatml-function-calling"
_ENGINE_TEMPLATES = """bailing bailing-think bailing2 chatglm3 chatglm4 chatml command-r deepseek
deepseek-ocr deepseek2 deepseek3 exaone-moe exaone3 exaone4 falcon3 gemma gigachat glmedge gpt-oss
granite granite-4.0 granite-4.1 grok-2 hunyuan-dense hunyuan-moe hunyuan-vl kimi-k2 llama2
llama2-sys llama2-sys-bos llama2-sys-strip llama3 llama4 megrez minicpm mistral-v1 mistral-v3
mistral-v3-tekken mistral-v7 mistral-v7-tekken monarch openchat orion pangu-embedded phi3 phi4
rwkv-world seed_oss smolvlm solar-open vicuna vicuna-orca yandex zephyr"""
TEMPLATE_NAMES = (TOOL_TEMPLATE, *_ENGINE_TEMPLATES.split())
# llama-cpp-python's names for the same formats.
_TEMPLATE_ALIASES = {
    "llama-2": "llama2",
    "llama-3": "llama3",
    "mistral-instruct": "mistral-v1",
    "qwen": "chatml",
}

_OVERRIDE_BYTES = 127


def _items(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise BadValueError
    return list(value)


def _pairs(value: Any, first: str, second: str) -> list[tuple[Any, Any]]:
    """Read a dict, a list of pairs, or a list of {first: ..., second: ...}."""
    if isinstance(value, Mapping):
        return list(value.items())
    entries = (
        (entry.get(first), entry.get(second)) if isinstance(entry, Mapping) else _items(entry)
        for entry in _items(value)
    )
    try:
        return [(left, right) for left, right in entries]
    except ValueError:
        raise BadValueError from None


def json_object(value: Any) -> Json:
    """A private copy, so that a caller's later edits cannot change a queued request."""
    if isinstance(value, str):
        value = read_json(value)
    if not isinstance(value, Mapping):
        raise BadValueError
    try:
        text = json.dumps(dict(value), allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadValueError(f"It must hold only JSON values: {error}.") from None
    copy: Json = json.loads(plain_text(text))
    return copy


def strings(value: Any) -> list[str]:
    texts = [plain_text(text) for text in ([value] if isinstance(value, str) else _items(value))]
    if "" in texts:
        raise BadValueError("None of them may be empty.")
    return texts


def stop(value: Any) -> list[str] | None:
    return strings(value) or None


def samplers(value: Any) -> list[str]:
    known = SAMPLER_LETTERS.values()
    if isinstance(value, str):
        spelt_out = value in known or value in _SAMPLER_ALIASES
        if not spelt_out and set(value) <= SAMPLER_LETTERS.keys():
            return [SAMPLER_LETTERS[letter] for letter in value]
        value = re.findall(r"[^;,\s]+", value)
    names = [name.lower().replace("-", "_") for name in strings(value)]
    names = [_SAMPLER_ALIASES.get(name, name) for name in names]
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f"Choose from {', '.join(known)}."
            raise BadValueError(f"There is no sampler {brief(name)}. {hint}")
    return names


def logit_bias(value: Any) -> dict[int, float] | None:
    biases = {}
    for token, bias in _pairs(value, "token", "bias"):
        is_digits = isinstance(token, str) and re.fullmatch(r"[0-9]{1,9}", token)
        if not is_digits and not (is_whole(token) and 0 <= token < 10**9):
            raise BadValueError(f"{brief(token)} is not a token id. Get ids from model.tokenize().")
        banned = bias is False or (isinstance(bias, float) and bias == -math.inf)
        biases[int(token)] = -math.inf if banned else Number().check(bias) or 0.0
    return biases or None


def logprobs(value: Any) -> bool | float | None:
    return value if isinstance(value, bool) else whole(0, 1000).check(value)


def grammar(value: Any) -> str | None:
    # llama-cpp-python's LlamaGrammar keeps its source in this attribute.
    text = plain_text(getattr(value, "_grammar", value))
    if not text.strip():
        return None
    if not re.search(r"(?m)^\s*root\s*::=", text):
        raise BadValueError('It needs a rule named root, such as: root ::= "yes" | "no"')
    return text


def regex(value: Any) -> str:
    if not isinstance(value, re.Pattern):
        return plain_text(value)
    flags = "".join(letter for letter in "aimsx" if value.flags & getattr(re, letter.upper()))
    return f"(?{flags})" * bool(flags) + plain_text(value.pattern)


def choices(value: Any) -> list[str]:
    if isinstance(value, str):
        value = [line.strip() for line in value.splitlines() if line.strip()]
        if len(value) < 2:
            raise BadValueError("As text, write two or more, each on its own line.")
    listed = sorted(value, key=str) if isinstance(value, Set) else _items(value)
    if not listed:
        raise BadValueError("Give at least one.")
    return list(dict.fromkeys(map(plain_text, listed)))


def json_schema(value: Any) -> Json:
    if hasattr(value, "model_json_schema"):
        value = value.model_json_schema()
    return json_object(value)


def schema_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def response_format(value: Any) -> Json | None:
    if hasattr(value, "model_json_schema"):
        return schema_format(json_schema(value))
    kinds = ("text", "json_object", "json_schema")
    given = {"type": value} if value in kinds else json_object(value)
    kind = given.get("type")
    if kind not in kinds:
        raise BadValueError(did_you_mean(kind, kinds))
    if stray := given.keys() - {"type", "schema", "json_schema"}:
        raise BadValueError(f"It has no key {brief(min(stray))}.")
    if kind == "text":
        return None
    if given.get("schema") is not None:
        return schema_format(json_object(given["schema"]))
    if kind == "json_object" and "json_schema" not in given:
        return {"type": "json_object"}
    wrapper = given.get("json_schema")
    if not isinstance(wrapper, dict) or not isinstance(wrapper.get("schema"), dict):
        raise BadValueError('Put the schema under ["json_schema"]["schema"].')
    return {"type": "json_schema", "json_schema": {"name": "reply", **wrapper}}


def tools(value: Any) -> list[Json] | None:
    checked: dict[str, Json] = {}
    for entry in _items(value):
        if callable(entry):
            raise BadValueError("Describe Python functions with llamatab.tools.Toolbox first.")
        tool = json_object(entry)
        function = tool.get("function")
        if tool.get("type", "function") != "function" or not isinstance(function, dict):
            raise BadValueError('Each is {"type": "function", "function": {"name": ...}}.')
        name = function.get("name")
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
            raise BadValueError(f"A name is 1 to 64 letters, digits, _ or -, unlike {brief(name)}.")
        if name in checked:
            raise BadValueError(f"Two are named {name!r}.")
        parameters = function.get("parameters") or {"type": "object", "properties": {}}
        function = {**function, "parameters": json_object(parameters)}
        checked[name] = {"type": "function", "function": function}
    return list(checked.values()) or None


def tool_choice(value: Any) -> str | Json:
    if value in ("auto", "none", "required"):
        return str(value)
    function = value.get("function") if isinstance(value, Mapping) else None
    if not isinstance(function, Mapping):
        raise BadValueError
    return {"type": "function", "function": {"name": plain_text(function.get("name"))}}


def chat_template(value: Any) -> str:
    text = plain_text(value)
    if "{{" in text or "{%" in text:
        return text
    name = _TEMPLATE_ALIASES.get(text.strip(), text.strip())
    if name not in TEMPLATE_NAMES:
        raise BadValueError(did_you_mean(name, TEMPLATE_NAMES))
    return name


def source(value: Any) -> Any:
    """Anything that `load` takes as a model; the store looks at it more closely."""
    if isinstance(value, str):
        value = value.strip()
    if isinstance(value, int | float | bytes | Mapping) or value == "":
        raise BadValueError
    return value


def lora(value: Any) -> list[tuple[Any, float]] | None:
    def is_scaled(entry: Any) -> bool:
        pair = isinstance(entry, list | tuple) and len(entry) == 2
        return pair and isinstance(entry[1], int | float)

    if isinstance(value, Mapping) and "path" not in value:
        value = list(value.items())
    elif is_scaled(value) or not isinstance(value, list | tuple):
        value = [value]
    adapters = []
    for entry in value:
        if isinstance(entry, Mapping):
            where, scale = entry.get("path", ""), entry.get("scale", 1.0)
        elif isinstance(entry, list | tuple):
            ((where, scale),) = _pairs([entry], "path", "scale")
        else:
            where, scale = entry, 1.0
        adapters.append((source(where), Number().check(scale) or 0.0))
    return adapters or None


def lora_scales(value: Any) -> list[float]:
    entries = _items(value)
    if any(isinstance(entry, Mapping) for entry in entries):
        pairs = _pairs(entries, "id", "scale")
        by_id = {int(whole(0, 255).check(index) or 0): scale for index, scale in pairs}
        entries = [by_id.get(index, 0.0) for index in range(max(by_id) + 1)]
    return [Number().check(scale) or 0.0 for scale in entries]


def kv_overrides(value: Any) -> Json | None:
    if isinstance(value, str):
        value = [entry.strip().partition("=")[::2] for entry in value.split(",")]
    overrides = {plain_text(key): _override(item) for key, item in _pairs(value, "key", "value")}
    for key, item in overrides.items():
        if not key or max(len(key.encode()), len(str(item).encode())) > _OVERRIDE_BYTES:
            raise BadValueError(f"Keys and values are 1 to {_OVERRIDE_BYTES} bytes long.")
    return overrides or None


def _override(value: Any) -> bool | float | str:
    if isinstance(value, bool):
        return value
    if is_whole(value):
        if abs(value) >= 2**63:
            raise BadValueError("Whole numbers must fit in 64 bits.")
        return int(value)
    if not isinstance(value, str):
        return Number().check(value) or 0.0
    tag, colon, text = plain_text(value).partition(":")
    try:
        match tag + colon:
            case "int:":
                return _override(int(text))
            case "float:":
                return _override(float(text))
            case "bool:":
                return {"true": True, "1": True, "false": False, "0": False}[text]
            case "str:":
                return text
    except (ValueError, KeyError):
        raise BadValueError(f"{brief(text)} is no {tag}.") from None
    return value
