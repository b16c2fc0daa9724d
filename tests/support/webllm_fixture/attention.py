"""Plain attention kernels for one sequence and one head, in place of TVM's tiled ones.

SwiftShader takes seconds to compile each of those. TVM's merge kernel also goes wrong on it: its
threads read and write one sum with no barrier, which holds only if sixteen run in lockstep.
Here each query has one thread. `lse` is the base-2 logarithm of the softmax's denominator.
"""

from __future__ import annotations

from tvm.script import tirx as T

WIDTH, PAGE, LOG2_E = 64, 16, 1.4426950408889634


@T.prim_func(s_tir=True)
def batch_prefill_ragged_kv(
    q: T.Buffer(("n", 1, WIDTH), "float32"),
    q_indptr: T.Buffer((2,), "int32", offset_factor=1),
    k: T.Buffer(("m", 1, WIDTH), "float32"),
    v: T.Buffer(("m", 1, WIDTH), "float32"),
    kv_indptr: T.Buffer((2,), "int32", offset_factor=1),
    q_rope_position: T.Buffer(("n",), "int32", offset_factor=1),
    k_rope_pos_offset: T.Buffer((1,), "int32", offset_factor=1),
    output: T.Buffer(("n", 1, WIDTH), "float32"),
    lse: T.Buffer(("n", 1), "float32"),
    causal: T.int32,
    rotary_mode: T.int32,
    rope_scale: T.float32,
    rope_theta: T.float32,
    scale: T.float32,
):
    """New tokens attend to themselves and to the new tokens before them."""
    T.func_attr({"tirx.is_scheduled": True})
    for row in T.thread_binding(q.shape[0], "blockIdx.x"):
        for _ in T.thread_binding(1, "threadIdx.x"):
            with T.sblock("attend"):
                T.reads()
                T.writes()
                sums = T.sblock_alloc_buffer((2,), "float32", scope="local")
                sums[0] = 0.0
                for d in range(WIDTH):
                    output[row, 0, d] = 0.0
                for key in range(row + 1):
                    sums[1] = 0.0
                    for d in range(WIDTH):
                        sums[1] += q[row, 0, d] * k[key, 0, d] * scale * LOG2_E
                    sums[0] += T.exp2(sums[1])
                    for d in range(WIDTH):
                        output[row, 0, d] += T.exp2(sums[1]) * v[key, 0, d]
                for d in range(WIDTH):
                    output[row, 0, d] /= sums[0]
                lse[row, 0] = T.log2(sums[0])


@T.prim_func(s_tir=True)
def batch_prefill_paged_kv(
    q: T.Buffer(("n", 1, WIDTH), "float32"),
    q_indptr: T.Buffer((2,), "int32", offset_factor=1),
    pages: T.Buffer(("capacity", 2, 1, PAGE, WIDTH), "float32", offset_factor=1),
    page_indptr: T.Buffer((2,), "int32", offset_factor=1),
    page_ids: T.Buffer(("used",), "int32", offset_factor=1),
    last_page_length: T.Buffer((1,), "int32", offset_factor=1),
    k_rope_pos_offset: T.Buffer((1,), "int32", offset_factor=1),
    q_rope_position: T.Buffer(("n",), "int32", offset_factor=1),
    output: T.Buffer(("n", 1, WIDTH), "float32"),
    lse: T.Buffer(("n", 1), "float32"),
    causal: T.int32,
    rotary_mode: T.int32,
    rope_scale: T.float32,
    rope_theta: T.float32,
    scale: T.float32,
):
    """New tokens attend to the cached ones."""
    T.func_attr({"tirx.is_scheduled": True})
    for row in T.thread_binding(q.shape[0], "blockIdx.x"):
        for _ in T.thread_binding(1, "threadIdx.x"):
            with T.sblock("attend"):
                T.reads()
                T.writes()
                sums = T.sblock_alloc_buffer((2,), "float32", scope="local")
                sums[0] = 1e-30
                for d in range(WIDTH):
                    output[row, 0, d] = 0.0
                for key in range((page_indptr[1] - 1) * PAGE + last_page_length[0]):
                    page = page_ids[key // PAGE]
                    sums[1] = 0.0
                    for d in range(WIDTH):
                        sums[1] += q[row, 0, d] * pages[page, 0, 0, key % PAGE, d] * scale * LOG2_E
                    sums[0] += T.exp2(sums[1])
                    for d in range(WIDTH):
                        output[row, 0, d] += T.exp2(sums[1]) * pages[page, 1, 0, key % PAGE, d]
                for d in range(WIDTH):
                    output[row, 0, d] /= sums[0]
                lse[row, 0] = T.log2(sums[0])


@T.prim_func(s_tir=True)
def tir_attention_merge_state(
    output: T.Buffer(("n", 1, WIDTH), "float32"),
    lse: T.Buffer(("n", 1), "float32"),
    other: T.Buffer(("n", 1, WIDTH), "float32"),
    other_lse: T.Buffer(("n", 1), "float32"),
):
    """Joins the results of the two kernels above."""
    T.func_attr({"tirx.is_scheduled": True})
    for row in T.thread_binding(output.shape[0], "blockIdx.x"):
        for _ in T.thread_binding(1, "threadIdx.x"):
            with T.sblock("merge"):
                T.reads()
                T.writes()
                total = T.exp2(lse[row, 0]) + T.exp2(other_lse[row, 0])
                for d in range(WIDTH):
                    output[row, 0, d] *= T.exp2(lse[row, 0]) / total
                    output[row, 0, d] += other[row, 0, d] * T.exp2(other_lse[row, 0]) / total
                lse[row, 0] = T.log2(total)


KERNELS = (batch_prefill_ragged_kv, batch_prefill_paged_kv, tir_attention_merge_state)
