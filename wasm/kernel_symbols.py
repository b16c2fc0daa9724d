"""The engine's functions that the C kernels use: alias -> (name, signature)."""

# Replaced, in every thread, by the kernels' export of the same alias.
HOOKED: dict[str, tuple[str, str]] = {
    "compute_thread": ("ggml_graph_compute_thread", "p:"),
    "barrier": ("ggml_barrier", "p:"),
    "swiglu": ("ggml_vec_swiglu_f32", "ippp:"),
    "read_tensor": ("ggml_backend_cpu_buffer_get_tensor", "ppppp:"),
}

# Declared with ENGINE(alias) in kernels/ggml.h. Hooks in JavaScript use the allocator too.
EXPORTED: dict[str, tuple[str, str]] = {
    "malloc": ("emscripten_builtin_malloc", "p:p"),
    "free": ("emscripten_builtin_free", "p:"),
    "ggml_backend_buffer_get_usage": ("ggml_backend_buffer_get_usage", "p:i"),
    "ggml_init": ("ggml_init", "p:p"),
    "ggml_free": ("ggml_free", "p:"),
    "ggml_new_tensor_4d": ("ggml_new_tensor_4d", "pillll:p"),
    "ggml_reshape_2d": ("ggml_reshape_2d", "ppll:p"),
    "ggml_get_rows": ("ggml_get_rows", "ppp:p"),
    "ggml_mul_mat": ("ggml_mul_mat", "ppp:p"),
    "ggml_mul_mat_id": ("ggml_mul_mat_id", "pppp:p"),
    "ggml_glu": ("ggml_glu_impl", "pppi:p"),
    "ggml_flash_attention": ("ggml_flash_attn_ext_impl", "ppppppfff:p"),
    "ggml_add_sinks": ("ggml_flash_attn_ext_add_sinks", "pp:"),
    "ggml_delta_net": ("ggml_gated_delta_net", "pppppppl:p"),
    "ggml_ssm_conv": ("ggml_ssm_conv", "ppp:p"),
    **{f"ggml_{name}": (f"ggml_{name}", "pp:p") for name in ("gelu", "sigmoid", "silu", "tanh")},
    "ggml_new_graph": ("ggml_new_graph_custom", "ppi:p"),
    "ggml_build_forward_expand": ("ggml_build_forward_expand", "pp:"),
    "ggml_graph_plan": ("__wrap_ggml_graph_plan", "ppip:"),
    "ggml_graph_compute": ("ggml_graph_compute", "pp:i"),
}

# The weight types that have a kernel, with ggml's numbers. Each is checked at load.
WEIGHT_TYPES: dict[str, int] = {
    "F32": 0,
    "F16": 1,
    "BF16": 30,
    "Q4_0": 2,
    "Q4_1": 3,
    "Q5_0": 6,
    "Q5_1": 7,
    "Q8_0": 8,
    "Q2_K": 10,
    "Q3_K": 11,
    "Q4_K": 12,
    "Q5_K": 13,
    "Q6_K": 14,
    "IQ4_NL": 20,
    "IQ4_XS": 23,
    "MXFP4": 39,
}
