"""The engine's functions that static/engine/hooks/ uses: alias -> (name, signature).

While JavaScript stands in for a hooked function, nothing that it calls may suspend, because a JS
frame then sits above it.
"""

HOOKED: dict[str, tuple[str, str]] = {
    # server.js
    "initServer": ("server_context_impl::init()", "p:i"),
    "runQueue": ("server_queue::start_loop", "p:"),
    "validatePrompt": ("server_tokens::validate", "pp:i"),
    "commonPrefix": ("server_tokens::get_common_prefix", "pp:p"),
    "savePrompt": ("server_slot::prompt_save", "pp:i"),
    "sendPartial": ("server_context_impl::send_partial_response", "pppii:"),
    "sendResult": ("server_response::send", "pp:"),
    "decodeBatch": ("server_context_impl::decode", "ppi:i"),
    "trimSlot": ("common_memory::seq_rm", "piii:"),
    "saveCheckpoint": ("common_prompt_checkpoint::update_tgt", "ppi:|ppii:"),
    "logitsAt": ("llama_get_logits_ith", "pi:p"),
    # sampling.js
    "applyBias": ("llama_sampler_logit_bias_apply", "pp:"),
    "accept": ("common_sampler_accept", "pii:"),
    "processToken": ("server_context_impl::process_token", "ppp:i"),
    # text.js
    "tokenize": ("llama_vocab::tokenize", "ppipiii:i"),
    "spell": ("llama_vocab::impl::token_to_piece", "pipiii:i"),
    "formatEmbedding": ("server_task_result_embd::to_json()", "pp:"),
    "writeJsonString": (
        "nlohmann::json_abi_v3_12_0::detail::serializer<nlohmann::...>::dump_escaped",
        "ppi:",
    ),
    # drafts.js
    "copyDraftSettings": ("common_params_speculative::operator=", "pp:|pp:p"),
    "initDrafts": ("common_speculative_init", "pi:p"),
    "draftFromText": ("common_speculative_impl_ngram_simple::draft", "pp:"),
    # lanes.js and key-order.js
    "contextSettings": ("common_context_params_to_llama", "pp:"),
    "useAdapters": ("common_set_adapter_lora", "pp:"),
    "fillMask": ("llama_kv_cache_context::set_input_attn_mask", "pppi:"),
    # files.js
    "unmapPart": ("llama_mmap::unmap_fragment", "ppp:"),
    # shortcuts.js
    "tryCache": ("common_context_can_seq_rm", "p:i"),
    "allocateBuffer": ("ggml_backend_cpu_buffer_type_alloc_buffer", "pp:p"),
    "clearBuffer": ("ggml_backend_cpu_buffer_clear", "pi:"),
    "clearCache": ("llama_kv_cache::clear", "pi:"),
}

EXPORTED: dict[str, tuple[str, str]] = {
    "runLoop": ("server_context::start_loop()", ":|p:"),
    "releaseSlot": ("server_slot::release()", "p:"),
    "clearSlot": ("server_slot::prompt_clear()", "p:"),
    "textTokens": ("server_tokens::get_text_tokens()", "pp:"),
    "nextPosition": ("server_tokens::pos_next", "pl:i"),
    "keepFirst": ("server_tokens::keep_first", "pp:"),
    "insertTokens": ("server_tokens::insert", "pp:"),
    "piece": ("llama_vocab::token_to_piece", "pi:p"),
    "isControl": ("llama_vocab_is_control", "pi:i"),
    "draftMethodNames": ("common_speculative_type_name_str", "pp:"),
    "decode": ("llama_decode", "pp:i"),
    "stateSize": ("llama_context::state_seq_get_size", "pii:p"),
    "readState": ("llama_state_seq_get_data_ext", "pppii:p"),
    "writeState": ("llama_state_seq_set_data_ext", "pppii:p"),
}
