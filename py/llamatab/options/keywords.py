"""The option table as types, for `**options: Unpack[...]`. A test keeps the two in step."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class SamplingOptions(TypedDict, total=False):
    """Request options that `load` takes too, as defaults for every request."""

    temperature: float | None
    max_tokens: int | None
    seed: int | None
    top_p: float | None
    top_k: int | None
    min_p: float | None
    typical_p: float | None
    top_n_sigma: float | None
    min_keep: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    samplers: str | Sequence[str] | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    repeat_last_n: int | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_penalty_last_n: int | None
    dry_sequence_breakers: Sequence[str] | None
    dynatemp_range: float | None
    dynatemp_exponent: float | None
    xtc_probability: float | None
    xtc_threshold: float | None
    mirostat_mode: int | None
    mirostat_tau: float | None
    mirostat_eta: float | None
    adaptive_target: float | None
    adaptive_decay: float | None
    reasoning: bool | None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    reasoning_budget: int | None
    reasoning_budget_message: str | None
    reasoning_format: Literal["deepseek", "none"] | None
    chat_template_kwargs: Mapping[str, Any] | None
    literal_text: bool | None
    cache_prompt: bool | None
    n_cache_reuse: int | None
    n_keep: int | None
    n_discard: int | None
    ngram_draft: bool | None
    lora_scales: Sequence[float] | None


class RequestOptions(SamplingOptions, total=False):
    response_format: Mapping[str, Any] | None
    json_schema: Mapping[str, Any] | None
    regex: str | re.Pattern[str] | None
    choices: Sequence[str] | None
    grammar: str | None
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    n: int | None
    logprobs: bool | int | None
    top_logprobs: int | None
    post_sampling_probs: bool | None
    echo: bool | None
    suffix: str | None
    n_indent: int | None
    t_max_predict_ms: int | None
    model: str | None


class LoadOptions(SamplingOptions, total=False):
    device: Literal["auto", "cpu", "webgpu"] | None
    n_ctx: int | None
    n_threads: int | None
    n_gpu_layers: int | None
    n_batch: int | None
    n_ubatch: int | None
    cache_type_k: Literal["f32", "f16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0"] | None
    cache_type_v: Literal["f32", "f16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0"] | None
    flash_attn: bool | None
    offload_kqv: bool | None
    context_shift: bool | None
    swa_full: bool | None
    max_sequences: int | None
    warmup: bool | None
    kernels: bool | None
    build: Literal["auto", "main", "compat"] | None
    rope_scaling_type: Literal["none", "linear", "yarn"] | None
    rope_freq_base: float | None
    rope_freq_scale: float | None
    yarn_orig_ctx: int | None
    yarn_ext_factor: float | None
    yarn_attn_factor: float | None
    yarn_beta_fast: float | None
    yarn_beta_slow: float | None
    chat_template: str | None
    jinja: bool | None
    skip_chat_parsing: bool | None
    kv_overrides: Mapping[str, bool | int | float | str] | None
    lora: Any
    mmproj: Any
    mmproj_offload: bool | None
    image_min_tokens: int | None
    image_max_tokens: int | None
    draft_model: Any
    draft_max: int | None
    draft_min: int | None
    draft_p_min: float | None
    draft_gpu_layers: int | None
    embeddings: bool | None
    pooling_type: Literal["none", "mean", "cls", "last", "rank"] | None
    api_key: str | None
    remote_model: str | None
    timeout: float | None
