"""Compile a two-layer Llama into a model library for web-llm 0.2.86. Run by build.sh.

The sizes are those of `twin_gguf`, whose weights it is given. Function names and argument orders
are the ones that web-llm's LLMChatPipeline calls.
"""

import json
import subprocess
import sys

import attention
import tvm
from tvm import relax, te, tirx
from tvm.relax.frontend import nn
from tvm.relax.frontend.nn import op, spec
from tvm.relax.frontend.nn.llm.kv_cache import PagedKVCache, RopeMode, TIRPagedKVCache
from tvm.s_tir import dlight

VOCAB, WIDTH, HIDDEN, LAYERS, HEADS = 1024, 64, 128, 2, 1
HEAD_WIDTH = WIDTH // HEADS
ROPE_THETA, EPSILON, PREFILL_CHUNK, F32 = 10_000, 1e-5, 128, "float32"
TARGET = tvm.target.Target(
    {"kind": "webgpu", "max_num_threads": 256, "max_shared_memory_per_block": 32768},
    host={"kind": "llvm", "mtriple": "wasm32-unknown-unknown-wasm"},
)
# web-llm refuses a library without these. llamatab samples in NumPy and never calls them.
SAMPLING_FUNCTIONS = (
    "apply_bitmask_inplace",
    "apply_logit_bias_inplace",
    "apply_penalty_inplace",
    "argsort_probs",
    "sample_with_top_p",
    "softmax_with_temperature",
)
# The KV cache wants these too. They never run, and a software GPU takes seconds to compile each.
IDLE_KERNELS = (
    "batch_decode_paged_kv_sliding_window",
    "batch_prefill_paged_kv_sliding_window",
    "batch_tree_attn",
    "tree_attn_paged_kv",
)


def linear(x, weights):
    """x @ weights.T with one thread per output and no barriers, which suits a software GPU."""

    def product(x, w):
        k = te.reduce_axis((0, w.shape[1]), "k")
        shape = (1, x.shape[1], w.shape[0])
        return te.compute(shape, lambda b, s, n: te.sum(x[b, s, k] * w[n, k], k), "linear")

    return op.tensor_expr_op(product, "linear", [x, weights])


def last_position(x):
    return te.compute((1, 1, WIDTH), lambda b, _, k: x[b, x.shape[1] - 1, k], "last")


class Layer(nn.Module):
    def __init__(self):
        self.attn_norm = nn.RMSNorm(WIDTH, -1, EPSILON, bias=False)
        self.ffn_norm = nn.RMSNorm(WIDTH, -1, EPSILON, bias=False)
        self.qkv = nn.Parameter((3 * WIDTH, WIDTH), F32)
        self.attn_output = nn.Parameter((WIDTH, WIDTH), F32)
        self.gate_up = nn.Parameter((2 * HIDDEN, WIDTH), F32)
        self.ffn_down = nn.Parameter((WIDTH, HIDDEN), F32)

    def forward(self, x, cache, index):
        length = x.shape[1]
        qkv = linear(self.attn_norm(x), self.qkv).reshape(1, length, 3 * HEADS, HEAD_WIDTH)
        attended = cache.attention_with_fused_qkv(index, qkv, HEADS, HEAD_WIDTH**-0.5)
        x = x + linear(attended.reshape(1, length, WIDTH), self.attn_output)
        gate, up = op.split(linear(self.ffn_norm(x), self.gate_up), 2, axis=-1)
        return x + linear(op.silu(gate) * up, self.ffn_down)


class Llama(nn.Module):
    def __init__(self):
        self.token_embd = nn.Parameter((VOCAB, WIDTH), F32)  # also the output matrix
        self.blk = nn.ModuleList([Layer() for _ in range(LAYERS)])
        self.output_norm = nn.RMSNorm(WIDTH, -1, EPSILON, bias=False)

    def embed(self, ids):
        return op.take(self.token_embd, ids, axis=0)

    def prefill(self, x, cache):
        for index, layer in enumerate(self.blk):
            x = layer(x, cache, index)
        last = op.tensor_expr_op(last_position, "last", [x])
        return linear(self.output_norm(last), self.token_embd), cache

    def decode(self, x, cache):
        return self.prefill(x, cache)

    def create_tir_paged_kv_cache(self, batch, total, chunk, page, sliding):
        sizes = (batch, total, chunk, page, sliding, relax.ShapeExpr([0, LAYERS]), LAYERS)
        heads = (HEADS, HEADS, HEAD_WIDTH, HEAD_WIDTH, 0, 0)
        rope = (RopeMode.NORMAL, 1, ROPE_THETA, {}, relax.prim_value(0), HEAD_WIDTH)
        return TIRPagedKVCache("mha", *sizes, *heads, *rope, False, F32, TARGET)


def module():
    cache = spec.Object(object_type=PagedKVCache)
    with_weights = {"$": {"param_mode": "packed", "effect_mode": "none"}}
    without_weights = {"$": {"param_mode": "none", "effect_mode": "none"}}
    cache_sizes = dict.fromkeys(["batch", "total", "chunk", "page", "sliding"], int)
    functions, parameters = Llama().export_tvm(
        {
            "embed": {"ids": spec.Tensor(["n"], "int32"), **with_weights},
            "prefill": {"x": spec.Tensor([1, "n", WIDTH], F32), "cache": cache, **with_weights},
            "decode": {"x": spec.Tensor([1, 1, WIDTH], F32), "cache": cache, **with_weights},
            "create_tir_paged_kv_cache": {**cache_sizes, **without_weights},
        }
    )
    for name in ("embed", "prefill"):
        functions[name] = functions[name].with_attr("tir_var_upper_bound", {"n": PREFILL_CHUNK})
    for kernel in attention.KERNELS:
        functions[kernel.attrs["global_symbol"]] = kernel
    for name in IDLE_KERNELS:
        functions[name] = functions[name].with_body(tirx.Evaluate(0))
    metadata = {
        "params": [{"name": name} for name, _ in parameters],
        "prefill_chunk_size": PREFILL_CHUNK,
        "kv_state_kind": "kv_cache",
    }
    constants = {"_metadata": json.dumps(metadata), **dict.fromkeys(SAMPLING_FUNCTIONS, "unused")}
    for name, text in constants.items():
        builder = relax.BlockBuilder()
        with builder.function(name, params=[]):
            builder.emit_func_output(tvm.ir.StringImm(text))
        functions[name] = builder.finalize()[name]
    return functions


def lower(functions):
    generic, transform = relax.backend.gpu_generic, relax.transform
    passes = [
        *generic.library_dispatch_passes(TARGET),
        transform.LegalizeOps(),
        transform.AnnotateTIROpPattern(),
        transform.FuseOps(),
        transform.FuseTIR(),
        transform.DeadCodeElimination(),
        dlight.ApplyDefaultSchedule(dlight.gpu.Fallback()),
        *generic.dataflow_lower_passes(TARGET),
        *generic.finalize_passes(TARGET),
    ]
    with TARGET:
        return tvm.transform.Sequential(passes)(functions)


def link(output, objects, **_):
    settings = ["WASM_BIGINT=1", "ERROR_ON_UNDEFINED_SYMBOLS=0", "STANDALONE_WASM=1"]
    settings += ["ALLOW_MEMORY_GROWTH=1", "TOTAL_MEMORY=160MB"]
    runtime = ["rt/wasm_runtime.o", "rt/tvmjs_support.o", "rt/webgpu_runtime.o"]
    flags = ["-O1", "--no-entry", *(f"-s{setting}" for setting in settings)]
    subprocess.run(["emcc", *flags, "-o", output, *runtime, *objects], check=True)


link.object_format = "o"  # Not bitcode: TVM's LLVM is newer than Emscripten's.

if __name__ == "__main__":
    library = relax.build(lower(module()), TARGET, relax_pipeline=None)
    library.export_library(sys.argv[1], fcompile=link)
