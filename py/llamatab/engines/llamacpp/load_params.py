"""Checked load options, as the parameters of wllama's `loadModel`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...options.shapes import TEMPLATE_NAMES, TOOL_TEMPLATE
from .. import wording
from .tool_template import CHATML_WITH_TOOLS, with_tools

if TYPE_CHECKING:
    from ...store.info import ModelInfo

_SAME_NAME = """n_ctx n_threads n_gpu_layers n_batch n_ubatch cache_type_k cache_type_v flash_attn
swa_full warmup rope_freq_base rope_freq_scale yarn_orig_ctx yarn_ext_factor
yarn_attn_factor yarn_beta_fast yarn_beta_slow chat_template jinja skip_chat_parsing mmproj_offload
image_min_tokens image_max_tokens embeddings pooling_type n_ctx_checkpoints"""
_WLLAMA_NAMES = {
    **{name: name for name in _SAME_NAME.split()},
    "context_shift": "ctx_shift",
    "draft_max": "spec_draft_n_max",
    "draft_min": "spec_draft_n_min",
    "draft_p_min": "spec_draft_p_min",
    "draft_gpu_layers": "spec_draft_ngl",
}
LONGEST_EMBEDDED_TEXT = 2048
_SMALLEST_BATCH = 2  # the server probes the context with two tokens, and aborts if it cannot


def load_params(
    options: Mapping[str, Any],
    *,
    lora_paths: Sequence[str] = (),
    draft_path: str | None = None,
    template: str | None = None,
) -> dict[str, Any]:
    """The paths name files in the engine's file system, one for each of `options["lora"]`.

    `template` is the model's own chat template.
    """
    params = {theirs: options[ours] for ours, theirs in _WLLAMA_NAMES.items() if ours in options}
    params["n_parallel"] = 1
    if not options.get("n_gpu_layers"):
        params.setdefault("warmup", False)  # the server's own trial repacks the weights
    if "offload_kqv" in options:
        # wllama's own offload_kqv is never read.
        params["no_kv_offload"] = not options["offload_kqv"]
    if scaling := options.get("rope_scaling_type"):
        params["rope_scaling_type"] = f"LLAMA_ROPE_SCALING_TYPE_{scaling.upper()}"
    if overrides := options.get("kv_overrides"):
        tagged = {key: _tagged(value) for key, value in overrides.items()}
        # llama.cpp aborts unless the list ends with an empty key, which wllama forgets.
        params["kv_overrides"] = {**tagged, "": "int:0"}
    if lora_paths:
        params["lora_adapters"] = [
            {"path": path, "scale": scale}
            for path, (_, scale) in zip(lora_paths, options["lora"], strict=True)
        ]
    if draft_path:
        params["spec_draft_model"] = draft_path
        params.setdefault("spec_draft_ngl", options.get("n_gpu_layers", 0))
        # The draft shares the model's thread pool, and must not plan for more than it has.
        threads = options.get("n_threads", 1)
        params |= {"spec_draft_threads": threads, "spec_draft_threads_batch": threads}
    _choose_template(params, template)
    _size_batches(params)
    return params


def past_training(options: Mapping[str, Any], info: ModelInfo) -> dict[str, Any]:
    """The options to add so that an `n_ctx` above the trained context really applies.

    llama-server would cap it in silence, which leaves RoPE scaling and YaRN with nothing to do.
    """
    if not info.n_ctx_train or options["n_ctx"] <= info.n_ctx_train or options.get("embeddings"):
        return {}
    # YaRN's original size defaults to the length that is overridden here, so it is pinned too.
    original = f"{info.architecture}.rope.scaling.original_context_length"
    overrides = {
        f"{info.architecture}.context_length": options["n_ctx"],
        original: info.metadata.get(original, info.n_ctx_train),
    }
    return {"kv_overrides": overrides | options.get("kv_overrides", {})}


def _tagged(value: bool | float | str) -> str:
    return f"{type(value).__name__}:{str(value).lower() if isinstance(value, bool) else value}"


def template_in_use(params: Mapping[str, Any], own: str | None) -> str:
    return str(params.get("chat_template", own or ""))


def supports_tools(params: Mapping[str, Any], own: str | None) -> bool:
    """llama.cpp drops tools without a word when the template in use has no place for them."""
    return params.get("jinja", True) and wording.shows_tool_calls(template_in_use(params, own))


def _choose_template(params: dict[str, Any], own: str | None) -> None:
    template = params.get("chat_template") or own or "chatml"
    if template in ("chatml", TOOL_TEMPLATE):
        params["chat_template"] = CHATML_WITH_TOOLS
    elif template in TEMPLATE_NAMES:
        # Jinja would take the name for the template's whole text.
        params["jinja"] = False
    elif wording.is_chatml(template) and not wording.shows_tool_calls(template):
        params["chat_template"] = with_tools(template)


def _size_batches(params: dict[str, Any]) -> None:
    if params.get("embeddings"):
        # An encoder reads a whole text at once, so it needs the two sizes to be equal.
        longest = min(params.get("n_ctx", LONGEST_EMBEDDED_TEXT), LONGEST_EMBEDDED_TEXT)
        size = params.get("n_ubatch") or params.get("n_batch") or longest
        params |= {"n_batch": size, "n_ubatch": size}
    elif "n_ubatch" in params:
        params["n_batch"] = max(params["n_ubatch"], params.get("n_batch", _SMALLEST_BATCH))
