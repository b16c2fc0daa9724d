"""The engine's functions that static/engine/hooks.js uses: alias -> (name, signature).

A hooked function must never suspend, because a JS frame then sits above it.
"""

HOOKED: dict[str, tuple[str, str]] = {
    "tokenize": ("llama_vocab::tokenize", "ppipiii:i"),
    "validatePrompt": ("server_tokens::validate", "pp:i"),
    "commonPrefix": ("server_tokens::get_common_prefix", "pp:p"),
    "savePrompt": ("server_slot::prompt_save", "pp:i"),
    "sendPartial": ("server_context_impl::send_partial_response", "pppii:"),
    "applyBias": ("llama_sampler_logit_bias_apply", "pp:"),
    "accept": ("common_sampler_accept", "pii:"),
    "formatEmbedding": ("server_task_result_embd::to_json()", "pp:"),
    "copyDraftSettings": ("common_params_speculative::operator=", "pp:|pp:p"),
    "writeJsonString": (
        "nlohmann::json_abi_v3_12_0::detail::serializer<nlohmann::...>::dump_escaped",
        "ppi:",
    ),
}

EXPORTED: dict[str, tuple[str, str]] = {
    "piece": ("llama_vocab::token_to_piece", "pi:p"),
    "isControl": ("llama_vocab_is_control", "pi:i"),
    "textTokens": ("server_tokens::get_text_tokens()", "pp:"),
    "nextPosition": ("server_tokens::pos_next", "pl:i"),
    "keepFirst": ("server_tokens::keep_first", "pp:"),
    "insertTokens": ("server_tokens::insert", "pp:"),
    "clearSlot": ("server_slot::prompt_clear()", "p:"),
    "stateSize": ("llama_context::state_seq_get_size", "pii:p"),
    "readState": ("llama_state_seq_get_data_ext", "pppii:p"),
    "writeState": ("llama_state_seq_set_data_ext", "pppii:p"),
}
