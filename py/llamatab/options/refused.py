"""Options of llama-cpp-python, OpenAI, llama-server and wllama that llamatab does not have."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Refusal:
    names: str
    reason: str
    harmless: tuple[object, ...] = ()
    """Values that ask for what happens anyway. They are accepted."""
    inert: bool = False
    """It could not change a reply, so any other value is accepted too, with a warning."""


_SLOTS = "llamatab shares the context among requests itself. See max_sequences."
_PAGES = "A page cannot map or lock memory, or place threads."
_ONE_DEVICE = "WebGPU offers one device."
_SHARED_THREADS = "The engine has one pool of threads: set n_threads."

# fmt: off
REFUSED_AT_LOAD = (
    Refusal("n_parallel n_seq_max", _SLOTS, (1,)),
    Refusal("kv_unified cont_batching cache_idle_slots", _SLOTS, (True,)),
    Refusal("use_mmap use_mlock numa", _PAGES, (False,), inert=True),
    Refusal("main_gpu tensor_split rpc_servers", _ONE_DEVICE, (0,)),
    Refusal("split_mode", _ONE_DEVICE, (0, 1)),
    Refusal("n_threads_batch spec_draft_threads spec_draft_threads_batch", _SHARED_THREADS,
            inert=True),
    Refusal("attention_type", "The model's header decides it.", (-1,)),
    Refusal("n_ctx_checkpoints checkpoint_min_step",
            "llamatab keeps as many checkpoints as their size allows."),
    Refusal("lora_init_without_apply",
            "Load the adapter at scale 0, and pass lora_scales with a request.", (False,)),
    Refusal("lora_base", "llama.cpp applies adapters to the loaded model only."),
    Refusal("prefill_assistant", "A last assistant message is always continued.", (True,)),
    Refusal("logits_all", "Processors and logprobs work without it.", (True, False)),
    Refusal("vocab_only", "llamatab.inspect reads a model's header without loading it.", (False,)),
    Refusal("verbose log_level no_perf", "The engine's findings are in model.report.", (False,),
            inert=True),
    Refusal("spm_infill", "Infill uses the order prefix, suffix, middle.", (False,)),
    Refusal("control_vector control_vectors", "wllama has no way to load control vectors."),
    Refusal("chat_handler tokenizer",
            "The model's own tokenizer and template are used: see chat_template and mmproj."),
    Refusal("model_path", "Pass the model as the first argument."),
)

REFUSED_IN_REQUESTS = (
    Refusal("stream_options", "A stream's last chunk always carries usage.",
            ({"include_usage": True}, {})),
    Refusal("best_of", "Ask for n replies with logprobs, and pick one.", (1,)),
    Refusal("functions function_call", "Use tools and tool_choice."),
    Refusal("tfs_z", "llama.cpp has dropped tail-free sampling. Try min_p.", (1,)),
    Refusal("penalize_nl", "llama.cpp treats a line break like any other token.", (True,)),
    Refusal("n_prev", "The samplers remember what they need: see repeat_last_n."),
    Refusal("backend_sampling", "Sampling runs on the CPU, where processors can see it.", (False,)),
    Refusal("grammar_lazy grammar_triggers preserved_tokens",
            "The chat template sets these for tool calls."),
    Refusal("id_slot", _SLOTS, (-1, 0)),
    Refusal("timings_per_token return_progress return_tokens response_fields",
            "Timings come with the last chunk, progress through on_progress, tokens with trace.",
            (False,)),
    Refusal("user store metadata service_tier safety_identifier prompt_cache_key",
            "It is bookkeeping for OpenAI's own service.", (False,), inert=True),
    Refusal("audio modalities prediction web_search_options verbosity",
            "Replies are text, from the model alone.", (["text"],)),
    Refusal("abortSignal onData", "Iterate over the stream, and cancel the task to stop it."),
)
# fmt: on
