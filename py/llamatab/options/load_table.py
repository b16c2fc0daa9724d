"""The options of `llamatab.load`."""

from . import shapes
from .kinds import Choice, Number, Structure, Switch, Text, whole
from .option import Group, Option

ALL_LAYERS = 999

_LAYERS = whole(0, words={-1: ALL_LAYERS, "all": ALL_LAYERS, "auto": None})
_SOURCE = Text("a model's name, a URL, hf:owner/repo or a file", shapes.source)
_YARN = Number(0, words={-1: None})
# The numbers are ggml's, which llama-cpp-python takes as type_k and type_v.
_CACHE_TYPE = Choice(
    ("f32", "f16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0"),
    {0: "f32", 1: "f16", 2: "q4_0", 3: "q4_1", 6: "q5_0", 7: "q5_1", 8: "q8_0"},
)
_POOLING = Choice(
    ("none", "mean", "cls", "last", "rank"),
    {"unspecified": None, -1: None, 0: "none", 1: "mean", 2: "cls", 3: "last", 4: "rank"},
    prefix="LLAMA_POOLING_TYPE_",
)
_ROPE_SCALING = Choice(
    ("none", "linear", "yarn"),
    {"unspecified": None, -1: None, 0: "none", 1: "linear", 2: "yarn"},
    prefix="LLAMA_ROPE_SCALING_TYPE_",
)

# Rows read best packed; the formatter would give every argument a line of its own.
# fmt: off
_DEVICE = Group("Device and memory", (
    Option("n_ctx", whole(16, 2**24, {0: None}), "Context size",
           "How many tokens of the conversation the model can see. More needs more memory. "
           "0 chooses from the model and the device.",
           default="automatic", aliases="ctx_size", flags="-c --ctx-size", simple=True),
    Option("device", Choice(("auto", "cpu", "webgpu")), "Run on",
           "With auto, WebGPU is used where it works, and the CPU otherwise.",
           default="auto", simple=True),
    Option("n_threads", whole(1, 256, {-1: None}), "CPU threads",
           "More threads than free cores is much slower, not faster.",
           default="automatic", aliases="threads", flags="-t --threads"),
    Option("n_gpu_layers", _LAYERS, "GPU layers",
           "How many layers go to the GPU. -1 means all.",
           default="automatic", aliases="gpu_layers", flags="-ngl --gpu-layers --n-gpu-layers"),
    Option("n_batch", whole(2, 2**20), "Batch size",
           "How many prompt tokens are read between progress reports and chances to stop.",
           default="automatic", aliases="batch_size", flags="-b --batch-size"),
    Option("n_ubatch", whole(1, 2**20), "Micro-batch size",
           "How many tokens are computed at once. A text to embed must fit in one.",
           default="automatic", aliases="ubatch_size", flags="-ub --ubatch-size"),
    Option("cache_type_k", _CACHE_TYPE, "Key cache type",
           "q8_0 halves this half of the context's memory, at little cost in quality.",
           default="f16", aliases="type_k", flags="-ctk --cache-type-k"),
    Option("cache_type_v", _CACHE_TYPE, "Value cache type",
           "The same for the other half. Quantised types need flash attention.",
           default="f16", aliases="type_v", flags="-ctv --cache-type-v"),
    Option("flash_attn", Switch(), "Flash attention",
           "Computes attention in less memory, where the device supports it.",
           default="automatic", flags="-fa --flash-attn"),
    Option("offload_kqv", Switch(), "Context on the GPU",
           "Turned off, the context stays in main memory.",
           default="on", flags="-kvo --kv-offload", off_flags="-nkvo --no-kv-offload"),
    Option("context_shift", Switch(), "Context shift",
           "A reply that fills the context drops old tokens and goes on.",
           default="off", aliases="ctx_shift",
           flags="--context-shift", off_flags="--no-context-shift"),
    Option("swa_full", Switch(), "Full sliding-window cache",
           "Sliding-window models keep every token, so more of a changed prompt can be reused.",
           default="off", flags="--swa-full"),
    Option("max_sequences", whole(2, 255), "Most sequences",
           "How many sequences may be open at once. On a recurrent or sliding-window model each "
           "takes memory, which is set aside at load if this is set, and otherwise at first need.",
           default="255, or 16 on such a model", code_only=True),
    Option("warmup", Switch(), "Warm up",
           "Runs the model once while loading, so that the first reply starts sooner.",
           default="automatic", flags="--warmup", off_flags="--no-warmup"),
    Option("kernels", Switch(), "Fast kernels",
           "Uses llamatab's own matrix kernels on the CPU.", default="on"),
    Option("build", Choice(("auto", "main", "compat")), "Engine build",
           "The compat build is for browsers without JSPI or 64-bit memory.", default="auto"),
))

_POSITIONS = Group("RoPE and YaRN", (
    Option("rope_scaling_type", _ROPE_SCALING, "RoPE scaling",
           "How positions are stretched to reach beyond the trained context.",
           default="the model's", aliases="rope_scaling", flags="--rope-scaling"),
    Option("rope_freq_base", Number(positive=True, words={0: None}), "RoPE base",
           "The base frequency of the position encoding.",
           default="the model's", flags="--rope-freq-base"),
    Option("rope_freq_scale", Number(positive=True, words={0: None}), "RoPE scale",
           "0.5 stretches positions over twice the context.",
           default="the model's", flags="--rope-freq-scale"),
    Option("yarn_orig_ctx", whole(1, words={0: None}), "YaRN original context",
           "The context size that the model was trained on.",
           default="the model's", flags="--yarn-orig-ctx"),
    Option("yarn_ext_factor", _YARN, "YaRN extrapolation",
           "The share of extrapolation. 0 only interpolates.",
           default="the model's", flags="--yarn-ext-factor"),
    Option("yarn_attn_factor", _YARN, "YaRN attention",
           "Scales the magnitude of attention. While YaRN extrapolates, llama.cpp sets it itself.",
           default="the model's", flags="--yarn-attn-factor"),
    Option("yarn_beta_fast", _YARN, "YaRN fast beta",
           "Dimensions that turn more often than this are not stretched.",
           default="the model's", flags="--yarn-beta-fast"),
    Option("yarn_beta_slow", _YARN, "YaRN slow beta",
           "Dimensions that turn less often than this are fully stretched.",
           default="the model's", flags="--yarn-beta-slow"),
))

_MODEL = Group("Template and metadata", (
    Option("chat_template",
           Text("a Jinja template or a built-in one's name", shapes.chat_template, multiline=True),
           "Chat template", "Turns messages into a prompt, in place of the model's own template.",
           default="the model's, else ChatML", aliases="chat_format", flags="--chat-template"),
    Option("jinja", Switch(), "Jinja templates",
           "Turned off, llama.cpp uses the built-in template nearest the model's, without tools.",
           default="on", flags="--jinja", off_flags="--no-jinja"),
    Option("skip_chat_parsing", Switch(), "Raw replies",
           "Leaves thinking and tool calls in the reply's text.",
           default="off", flags="--skip-chat-parsing", off_flags="--no-skip-chat-parsing"),
    Option("kv_overrides",
           Structure("a dict of metadata keys and values", shapes.kv_overrides,
                     '{"tokenizer.ggml.add_bos_token": false}'),
           "Metadata overrides", "Replaces values in the model's header.", flags="--override-kv"),
))

_COMPANIONS = Group("Adapters, projector and draft model", (
    Option("lora",
           Structure("a source, or a list of sources or (source, scale) pairs", shapes.lora,
                     '[["my-adapter", 0.8]]'),
           "LoRA adapters", "GGUF adapters to apply. A scale is 1 unless given.",
           aliases="lora_adapters lora_path", flags="--lora --lora-scaled"),
    Option("mmproj", _SOURCE, "Projector", "The GGUF file that lets the model see or hear.",
           default="the one stored with the model", aliases="clip_model_path",
           flags="-mm --mmproj -mmu --mmproj-url"),
    Option("mmproj_offload", Switch(), "Projector on the GPU",
           "Turned off, images and sound are encoded on the CPU.",
           default="on", flags="--mmproj-offload", off_flags="--no-mmproj-offload"),
    Option("image_min_tokens", whole(1, words={-1: None}), "Fewest image tokens",
           "For models that take images of any size: smaller ones are enlarged.",
           default="the model's", flags="--image-min-tokens"),
    Option("image_max_tokens", whole(1, words={-1: None}), "Most image tokens",
           "For models that take images of any size: larger ones are reduced.",
           default="the model's", flags="--image-max-tokens"),
    Option("draft_model", _SOURCE, "Draft model",
           "A small model with the same vocabulary, whose guesses the large one checks in bulk.",
           aliases="spec_draft_model", flags="-md --model-draft --spec-draft-model"),
    Option("draft_max", whole(1, 256), "Longest draft", "The most tokens to guess at once.",
           default="the engine's", aliases="spec_draft_n_max",
           flags="--spec-draft-n-max --draft --draft-n --draft-max"),
    Option("draft_min", whole(0, 256), "Shortest draft", "Shorter guesses are dropped.",
           default="0", aliases="spec_draft_n_min",
           flags="--spec-draft-n-min --draft-min --draft-n-min"),
    Option("draft_p_min", Number(0, 1), "Draft confidence",
           "Guessing stops at a token less likely than this.",
           default="the engine's", aliases="spec_draft_p_min",
           flags="--spec-draft-p-min --draft-p-min"),
    Option("draft_gpu_layers", _LAYERS, "Draft GPU layers",
           "How many of the draft model's layers go to the GPU.",
           default="as the model", aliases="spec_draft_ngl",
           flags="-ngld --spec-draft-ngl --gpu-layers-draft --n-gpu-layers-draft"),
))

_EMBEDDINGS = Group("Embeddings", (
    Option("embeddings", Switch(), "Embeddings", "Loads the model for create_embedding and rerank.",
           default="off", aliases="embedding", flags="--embedding --embeddings", code_only=True),
    Option("pooling_type", _POOLING, "Pooling",
           "How the tokens' vectors become one. Setting it turns embeddings on; rerank needs rank.",
           default="the model's", aliases="pooling", flags="--pooling", code_only=True),
))

_REMOTE = Group("A remote server", (
    Option("api_key", Text(), "API key", "Sent to a server: source as a bearer token.",
           code_only=True),
    Option("remote_model", Text(), "Remote model", "Which of the server's models to use.",
           default="its first", code_only=True),
    Option("timeout", Number(positive=True), "Server time-out",
           "A request fails once the server has sent nothing for this many seconds.",
           default="600"),
))
# fmt: on

LOAD_GROUPS = (_DEVICE, _POSITIONS, _MODEL, _COMPANIONS, _EMBEDDINGS, _REMOTE)
