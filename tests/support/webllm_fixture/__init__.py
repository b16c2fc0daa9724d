"""A tiny self-hosted MLC model: the compiled library kept here, and generated weights.

The graph is ours, so it proves the integration with web-llm, not MLC's published libraries.
"""

import json
import lzma
from pathlib import Path

import gguf
import numpy as np

from tests.support.models import tiny_model, write_tokenizer

N_VOCAB = 1024  # A software GPU spends most of its time on the output matrix.
CONFIG = {
    "model_type": "llama",
    "quantization": "q0f32",
    "model_config": {"hidden_size": 64, "num_hidden_layers": 2, "max_position_embeddings": 2048},
    "vocab_size": N_VOCAB,
    "tokenizer_files": ["tokenizer.json"],
    "tokenizer_info": {"token_postproc_method": "byte_level", "prepend_space_in_encode": False},
    "bos_token_id": 1,
    "context_window_size": 1024,
    "sliding_window_size": -1,
    "attention_sink_size": -1,
    "conv_template": {
        "system_template": "<|im_start|>system\n{system_message}<|im_end|>\n",
        "system_message": "Be brief.",
        "roles": {"user": "<|im_start|>user", "assistant": "<|im_start|>assistant"},
        "role_templates": {"user": "{user_message}", "assistant": "{assistant_message}"},
        "seps": ["<|im_end|>\n"],
        "role_content_sep": "\n",
        "role_empty_sep": "\n",
        "stop_str": ["<|im_end|>"],
        "stop_token_ids": [2],
        "add_role_after_system_message": True,
    },
}


def twin_gguf() -> Path:
    """The same weights for llama.cpp, whose logits web-llm's must match."""
    return tiny_model("tiny-twin", n_vocab=N_VOCAB, quantization="F32")


def write_model(folder: Path) -> Path:
    """Fill `folder` so that "mlc:" plus its URL loads."""
    folder.mkdir(parents=True, exist_ok=True)
    library = Path(__file__).with_name("library.wasm.xz").read_bytes()
    (folder / "model.wasm").write_bytes(lzma.decompress(library))
    (folder / "mlc-chat-config.json").write_text(json.dumps(CONFIG))
    write_tokenizer(folder, N_VOCAB)
    shards = []
    for number, (name, values) in enumerate(_parameters().items()):
        path, size = f"params_shard_{number}.bin", values.nbytes
        (folder / path).write_bytes(values.tobytes())
        tensor = {"name": name, "shape": values.shape, "dtype": "float32", "format": "raw"}
        records = [{**tensor, "nbytes": size, "byteOffset": 0}]
        shards.append({"dataPath": path, "format": "raw-shard", "nbytes": size, "records": records})
    (folder / "tensor-cache.json").write_text(json.dumps({"metadata": {}, "records": shards}))
    return folder


def _parameters():
    tensors = gguf.GGUFReader(twin_gguf()).tensors
    weights = {tensor.name.removesuffix(".weight"): tensor.data for tensor in tensors}
    parameters = {"token_embd": weights["token_embd"], "output_norm.weight": weights["output_norm"]}
    for block in ("blk.0", "blk.1"):
        layer = {name[len(block) + 1 :]: w for name, w in weights.items() if name.startswith(block)}
        # llama.cpp rotates adjacent pairs of the one head, and TVM its two halves.
        q, k = (np.concatenate([layer[x][0::2], layer[x][1::2]]) for x in ("attn_q", "attn_k"))
        parameters |= {
            f"{block}.attn_norm.weight": layer["attn_norm"],
            f"{block}.ffn_norm.weight": layer["ffn_norm"],
            f"{block}.qkv": np.concatenate([q, k, layer["attn_v"]]),
            f"{block}.attn_output": layer["attn_output"],
            f"{block}.gate_up": np.concatenate([layer["ffn_gate"], layer["ffn_up"]]),
            f"{block}.ffn_down": layer["ffn_down"],
        }
    return parameters
