"""Validation: any accepted spelling in, table names and normal forms out."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import OptionError, UnsupportedError
from . import shapes
from .kinds import closest
from .load_table import LOAD_GROUPS
from .option import Call, Option, brief
from .refused import REFUSED_AT_LOAD, REFUSED_IN_REQUESTS, Refusal
from .request_table import REQUEST_GROUPS

Json = dict[str, Any]

LOAD_OPTIONS = {option.name: option for group in LOAD_GROUPS for option in group.options}
REQUEST_OPTIONS = {option.name: option for group in REQUEST_GROUPS for option in group.options}
SHAPING = ("grammar", "regex", "choices", "response_format")
"""Checked options hold at most one of these, which fix the reply's shape."""


def _by_spelling(options: Iterable[Option]) -> dict[str, Option]:
    return {name: option for option in options for name in (option.name, *option.aliases.split())}


_IN_REQUESTS = _by_spelling(REQUEST_OPTIONS.values())
_AT_LOAD = {
    **_by_spelling(option for group in REQUEST_GROUPS if group.at_load for option in group.options),
    **_by_spelling(LOAD_OPTIONS.values()),
}


def check_load(options: Mapping[str, Any]) -> Json:
    """Validate `load`'s options. Those meant for every request end up in "request_defaults"."""
    given = {name: value for name, value in options.items() if value is not None}
    defaults = check_request(given.pop("request_defaults", {}))
    _respell_load(given)
    checked = _check_each(given, _AT_LOAD, REFUSED_AT_LOAD)
    load = {name: value for name, value in checked.items() if name in LOAD_OPTIONS}
    load = {name: value for name, value in load.items() if value is not None}
    _reconcile_load(load)
    meant_for_requests = {name: checked[name] for name in checked.keys() - LOAD_OPTIONS.keys()}
    if defaults := check_request(meant_for_requests, defaults=defaults):
        load["request_defaults"] = defaults
    return load


def check_request(
    options: Mapping[str, Any],
    *,
    call: Call | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Json:
    """Validate a request's options, laid over `defaults`, which are already checked.

    With `call`, an option of the other call is refused. `json_schema` becomes `response_format`,
    and `logprobs` is either True or absent.
    """
    given = _check_each(options, _IN_REQUESTS, REFUSED_IN_REQUESTS)

    def applies(name: str) -> bool:
        return call is None or REQUEST_OPTIONS[name].only in (None, call)

    for name, value in given.items():
        if value is not None and not applies(name):
            right = "create_completion" if call == "chat" else "create_chat_completion"
            raise OptionError(f"{name} is an option of {right} only. Leave it out, or call that.")
    inherited = {name: value for name, value in (defaults or {}).items() if applies(name)}
    if variables := inherited.get("chat_template_kwargs"):
        given["chat_template_kwargs"] = variables | given.get("chat_template_kwargs", {})
    request = {name: value for name, value in (inherited | given).items() if value is not None}
    _reconcile_logprobs(request)
    _reconcile_constraints(request)
    return request


def _check_each(
    options: Mapping[str, Any], table: Mapping[str, Option], refusals: Iterable[Refusal]
) -> Json:
    checked: Json = {}
    spellings: dict[str, str] = {}
    for spelling, value in options.items():
        option = table.get(spelling)
        if option is None:
            _refuse(spelling, value, table, refusals)
        elif value is not None:
            normal = option.check(value, spelling)
            if checked.setdefault(option.name, normal) != normal:
                first = spellings[option.name]
                raise OptionError(f"{first} and {spelling} are the same option. Give only one.")
            spellings[option.name] = spelling
    return checked


def _refuse(
    name: str, value: Any, table: Mapping[str, Option], refusals: Iterable[Refusal]
) -> None:
    for refusal in refusals:
        if name in refusal.names.split():
            plain = isinstance(value, int | float | dict | list)
            if value is None or (plain and value in refusal.harmless):
                return
            if refusal.inert:
                warnings.warn(f"{name} has no effect here. {refusal.reason}", stacklevel=1)
                return
            raise UnsupportedError(f"{name}={brief(value)} is not supported. {refusal.reason}")
    if name in _IN_REQUESTS:
        raise OptionError(f"{name} belongs to a request. Pass it when you ask for a reply.")
    if name in _AT_LOAD:
        raise OptionError(f"{name} is set when the model loads. Pass it to llamatab.load().")
    match = closest(name, table)
    hint = f"Did you mean {table[match].name}?" if match else "See docs/options.md for the list."
    raise OptionError(f"There is no option {brief(name)}. {hint}")


def _respell_load(given: Json) -> None:
    """Rewrite the spellings that are more than another name."""
    if "no_kv_offload" in given:
        off = LOAD_OPTIONS["offload_kqv"].check(given.pop("no_kv_offload"), "no_kv_offload")
        _imply(given, "no_kv_offload", "offload_kqv", not off)
    if LOAD_OPTIONS["embeddings"].check(given.pop("reranking", False), "reranking"):
        _imply(given, "reranking", "pooling_type", "rank")
    if "lora_scale" in given and "lora_path" in given:
        given["lora_path"] = [(given["lora_path"], given.pop("lora_scale"))]
    elif given.pop("lora_scale", 1) != 1:
        raise OptionError("lora_scale needs lora_path. Or write lora=[(source, scale)].")


def _imply(given: Json, spelling: str, name: str, value: object) -> None:
    if name in given and LOAD_OPTIONS[name].check(given[name]) not in (None, value):
        raise OptionError(f"{spelling} contradicts {name}={brief(given[name])}. Give only one.")
    given[name] = value


def _reconcile_load(load: Json) -> None:
    if "pooling_type" in load and not load.setdefault("embeddings", True):
        raise OptionError("pooling_type needs embeddings=True.")
    if load.get("flash_attn") is False and load.get("cache_type_v", "f16").startswith("q"):
        raise OptionError(
            f"cache_type_v={load['cache_type_v']!r} needs flash attention. "
            "Turn flash_attn on, or use f16."
        )
    extrapolates = load.get("rope_scaling_type") == "yarn" or load.get("yarn_ext_factor")
    if extrapolates and load.get("yarn_ext_factor") != 0 and load.get("yarn_attn_factor", 1) != 1:
        raise UnsupportedError(
            "llama.cpp works out yarn_attn_factor itself unless yarn_ext_factor is 0. To scale its "
            "value, set '<architecture>.rope.scaling.attn_factor' in kv_overrides."
        )
    layers, device = load.get("n_gpu_layers"), load.get("device")
    if (device == "cpu" and layers) or (device == "webgpu" and layers == 0):
        raise OptionError(f"device={device!r} contradicts n_gpu_layers={layers}. Give only one.")
    for low, high in (
        ("n_ubatch", "n_batch"),
        ("draft_min", "draft_max"),
        ("image_min_tokens", "image_max_tokens"),
    ):
        if low in load and high in load and load[low] > load[high]:
            raise OptionError(f"{low}={load[low]} must not exceed {high}={load[high]}.")
    for name in load:
        if name.startswith("draft_") and "draft_model" not in load:
            raise OptionError(f"{name} has no effect without draft_model. Set that, or drop it.")


def _reconcile_logprobs(request: Json) -> None:
    wanted = request.pop("logprobs", None)
    if wanted is not None and not isinstance(wanted, bool):
        if request.setdefault("top_logprobs", wanted) != wanted:
            raise OptionError("logprobs and top_logprobs give different counts. Give only one.")
    elif wanted is False and request.pop("top_logprobs", 0):
        raise OptionError("top_logprobs needs logprobs=True.")
    if wanted or "top_logprobs" in request:
        request["logprobs"] = True
    elif request.get("post_sampling_probs"):
        raise OptionError("post_sampling_probs needs logprobs=True.")


def _reconcile_constraints(request: Json) -> None:
    if "json_schema" in request and request.get("response_format") == {"type": "json_object"}:
        del request["response_format"]
    shaping = [name for name in (*SHAPING, "json_schema") if name in request]
    if len(shaping) > 1:
        raise OptionError(f"{' and '.join(shaping)} each fix the reply's shape. Give only one.")
    if "json_schema" in request:
        request["response_format"] = shapes.schema_format(request.pop("json_schema"))

    names = [tool["function"]["name"] for tool in request.get("tools", ())]
    choice = request.get("tool_choice", "auto")
    if isinstance(choice, dict) and choice["function"]["name"] not in names:
        raise OptionError(
            f"tool_choice names {brief(choice['function']['name'])}, "
            f"but the tools are: {', '.join(names) or 'none'}."
        )
    if choice == "required" and not names:
        raise OptionError("tool_choice='required' needs at least one tool in tools.")
    if names and choice != "none" and shaping:
        raise OptionError(
            f"{shaping[0]} would keep the model from calling tools. "
            "Drop one of them, or set tool_choice='none'."
        )
