"""The metadata and tensor shapes that llama.cpp expects of each architecture, at any size."""

from dataclasses import dataclass, field


@dataclass
class Blueprint:
    architecture: str
    vocabulary: int
    width: int
    keys: dict = field(default_factory=dict)
    """Metadata, without the architecture's prefix."""
    shapes: dict = field(default_factory=dict)
    """In NumPy's order, so a matrix is (outputs, inputs)."""
    layers: int = 0

    def __post_init__(self):
        self.keys |= {"embedding_length": self.width, "attention.layer_norm_rms_epsilon": 1e-5}
        self.add(token_embd=(self.vocabulary, self.width), output_norm=(self.width,))

    def add(self, prefix="", **shapes):
        for name, shape in shapes.items():
            bare = name in ("ssm_a", "ssm_d") or name.endswith(".bias")
            self.shapes[prefix + name + ("" if bare else ".weight")] = shape

    def add_layer(self, *parts):
        for part in ({"attn_norm": (self.width,)}, *parts):
            self.add(f"blk.{self.layers}.", **part)
        self.layers += 1
        self.keys["block_count"] = self.layers

    def untied(self):
        self.add(output=(self.vocabulary, self.width))
        return self


def _heads(heads, key_heads, head):
    counts = {"head_count": heads, "head_count_kv": key_heads}
    sizes = counts | {"key_length": head, "value_length": head}
    return {f"attention.{key}": value for key, value in sizes.items()}


def _attention(width, heads, key_heads, head, *, normed=True):
    shapes = {"attn_q": (heads * head, width), "attn_output": (width, heads * head)}
    shapes |= dict.fromkeys(("attn_k", "attn_v"), (key_heads * head, width))
    return shapes | (dict.fromkeys(("attn_q_norm", "attn_k_norm"), (head,)) if normed else {})


def _feed_forward(width, hidden, suffix="", experts=()):
    shapes = {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    return {f"ffn_{part}{suffix}": (*experts, *shape) for part, shape in shapes.items()}


def _norms(width, *names):
    return dict.fromkeys((f"{name}_norm" for name in names), (width,))


def _ssm(state, groups, heads, inner):
    sizes = {"state_size": state, "group_count": groups, "time_step_rank": heads}
    return {f"ssm.{k}": v for k, v in (sizes | {"conv_kernel": 4, "inner_size": inner}).items()}


def llama(vocabulary, width, hidden, layers, heads):
    """`heads` is the number of query heads, the number of key heads, and their size."""
    plan = Blueprint("llama", vocabulary, width, _heads(*heads) | {"feed_forward_length": hidden})
    for _ in range(layers):
        attention = _attention(width, *heads, normed=False)
        plan.add_layer(attention, _norms(width, "ffn"), _feed_forward(width, hidden))
    return plan


def gemma3(vocabulary, width, hidden, layers, heads, *, window):
    """Five layers of every six see only a sliding window."""
    keys = _heads(*heads) | {"feed_forward_length": hidden, "attention.sliding_window": window}
    plan = Blueprint("gemma3", vocabulary, width, keys)
    norms = _norms(width, "ffn", "post_attention", "post_ffw")
    for _ in range(layers):
        plan.add_layer(_attention(width, *heads), norms, _feed_forward(width, hidden))
    return plan


def gemma4(vocabulary, width, hidden, layers, heads, *, window, shared, per_layer):
    """The last `shared` layers read an earlier one's cache. Full layers' heads are twice as big."""
    *counts, head = heads
    slides = [layer % 5 != 4 for layer in range(layers)]
    hiddens = [hidden] * (layers - shared) + [2 * hidden] * shared
    keys = _heads(*counts, 2 * head) | {
        "feed_forward_length": hiddens,
        "embedding_length_per_layer_input": per_layer,
        "final_logit_softcapping": 30.0,
        "attention.sliding_window": window,
        "attention.sliding_window_pattern": slides,
        "attention.shared_kv_layers": shared,
        "attention.key_length_swa": head,
        "attention.value_length_swa": head,
        "rope.dimension_count": 2 * head,
        "rope.dimension_count_swa": head,
    }
    plan = Blueprint("gemma4", vocabulary, width, keys)
    plan.add(
        per_layer_token_embd=(vocabulary, per_layer * layers),
        per_layer_model_proj=(per_layer * layers, width),
        per_layer_proj_norm=(per_layer,),
        rope_freqs=(head,),
    )
    others = _norms(width, "ffn", "post_attention", "post_ffw", "post")
    others |= {"inp_gate": (per_layer, width), "proj": (width, per_layer)}
    for sliding, own_hidden in zip(slides, hiddens, strict=True):
        attention = _attention(width, *counts, head if sliding else 2 * head)
        plan.add_layer(attention, others, _feed_forward(width, own_hidden))
    return plan


def qwen35(vocabulary, width, hidden, layers, heads, *, delta_heads):
    """Three layers of every four are a gated delta net.

    `delta_heads` is the number of its value heads, the number of its key heads, and their size.
    """
    values, groups, state = delta_heads
    inner, mixed, turned = values * state, (values + 2 * groups) * state, heads[2] // 4
    keys = _heads(*heads) | _ssm(state, groups, values, inner) | {"feed_forward_length": hidden}
    keys |= {"full_attention_interval": 4, "rope.dimension_count": turned}
    keys["rope.dimension_sections"] = [turned // 4, turned // 8, turned // 8, 0]
    plan = Blueprint("qwen35", vocabulary, width, keys)
    gated = _attention(width, *heads) | {"attn_q": (2 * heads[0] * heads[2], width)}
    delta = {"attn_qkv": (mixed, width), "attn_gate": (inner, width), "ssm_conv1d": (mixed, 4)}
    delta |= {"ssm_dt.bias": (values,), "ssm_a": (values,), "ssm_norm": (state,)}
    delta |= {"ssm_beta": (values, width), "ssm_alpha": (values, width), "ssm_out": (width, inner)}
    for layer in range(layers):
        mixer = gated if layer % 4 == 3 else delta
        plan.add_layer(mixer, _norms(width, "post_attention"), _feed_forward(width, hidden))
    return plan


def lfm2(vocabulary, width, hidden, layers, heads, *, attending):
    """Layers that are not in `attending` are a short convolution."""
    key_heads = [heads[1] * (layer in attending) for layer in range(layers)]
    keys = {"attention.head_count": heads[0], "attention.head_count_kv": key_heads}
    keys |= {"feed_forward_length": hidden, "shortconv.l_cache": 3}
    plan = Blueprint("lfm2", vocabulary, width, keys)
    plan.shapes["token_embd_norm.weight"] = plan.shapes.pop("output_norm.weight")
    parts = {"conv": (width, 3), "in_proj": (3 * width, width), "out_proj": (width, width)}
    convolution = {f"shortconv.{part}": shape for part, shape in parts.items()}
    for count in key_heads:
        mixer = _attention(width, *heads) if count else convolution
        plan.add_layer(mixer, _norms(width, "ffn"), _feed_forward(width, hidden))
    return plan


def mamba2(vocabulary, width, layers, *, state, head):
    """No layer attends."""
    inner = 2 * width
    heads, mixed = inner // head, inner + 2 * state
    keys = _ssm(state, 1, heads, inner) | {"feed_forward_length": 0, "attention.head_count": 0}
    plan = Blueprint("mamba2", vocabulary, width, keys)
    mixer = {"ssm_in": (inner + mixed + heads, width), "ssm_out": (width, inner)}
    mixer |= {"ssm_conv1d": (mixed, 4), "ssm_conv1d.bias": (mixed,), "ssm_dt.bias": (heads,)}
    mixer |= {"ssm_a": (heads, 1), "ssm_d": (heads, 1), "ssm_norm": (1, inner)}
    for _ in range(layers):
        plan.add_layer(mixer)
    return plan


def _experts(hidden, experts):
    keys = {"feed_forward_length": hidden, "expert_feed_forward_length": hidden}
    return keys | {"expert_count": experts[0], "expert_used_count": experts[1]}


def gpt_oss(vocabulary, width, hidden, layers, heads, *, experts, window):
    """Experts, attention sinks, and a sliding window in every other layer.

    `experts` is how many there are, and how many a token uses.
    """
    keys = _heads(*heads) | _experts(hidden, experts) | {"attention.sliding_window": window}
    plan = Blueprint("gpt-oss", vocabulary, width, keys)
    attention = _attention(width, *heads, normed=False)
    attention |= {"attn_output.bias": (width,), "attn_sinks": (heads[0],)}
    mixture = _feed_forward(width, hidden, "_exps", experts[:1])
    mixture["ffn_gate_inp"] = (experts[0], width)
    biases = {f"{name}.bias": shape[:-1] for name, shape in mixture.items()}
    for _ in range(layers):
        plan.add_layer(attention, _norms(width, "post_attention"), mixture, biases)
    return plan.untied()


def deepseek2(vocabulary, width, hidden, layers, heads, *, experts, rank):
    """Latent attention (MLA), which caches `rank` values and a position's for all heads."""
    count, turned, head = heads
    sizes = {"q_lora_rank": rank, "kv_lora_rank": rank, "key_length": rank + turned}
    sizes |= {"key_length_mla": head + turned, "value_length_mla": head}
    keys = _heads(count, 1, rank) | {f"attention.{key}": size for key, size in sizes.items()}
    keys |= _experts(hidden, experts) | {"expert_shared_count": 1, "rope.dimension_count": turned}
    plan = Blueprint("deepseek2", vocabulary, width, keys)
    latent = {"attn_q_a": (rank, width), "attn_q_b": (count * (head + turned), rank)}
    latent |= {"attn_kv_a_mqa": (rank + turned, width), "attn_output": (width, count * head)}
    latent |= {"attn_k_b": (count, rank, head), "attn_v_b": (count, head, rank)}
    latent |= _norms(rank, "attn_q_a", "attn_kv_a")
    mixture = _feed_forward(width, hidden, "_exps", experts[:1]) | _norms(width, "ffn")
    mixture |= _feed_forward(width, hidden, "_shexp") | {"ffn_gate_inp": (experts[0], width)}
    for _ in range(layers):
        plan.add_layer(latent, mixture)
    return plan
