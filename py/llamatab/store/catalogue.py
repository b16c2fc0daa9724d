"""Good small models, published as GGUF by their makers or by ggml-org."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Suggestion:
    title: str
    source: str
    size: int
    """Roughly, in bytes. `inspect` gives the exact size and the licence."""
    summary: str


CATALOGUE = (
    Suggestion(
        "SmolLM2 360M",
        "hf:HuggingFaceTB/SmolLM2-360M-Instruct-GGUF:smollm2-360m-instruct-q8_0.gguf",
        386_000_000,
        "Quick on any device. Simple English chat and rewriting.",
    ),
    Suggestion(
        "SmolVLM 500M",
        "hf:ggml-org/SmolVLM-500M-Instruct-GGUF:Q8_0",
        546_000_000,
        "Describes and reads images.",
    ),
    Suggestion(
        "Qwen3 0.6B",
        "hf:Qwen/Qwen3-0.6B-GGUF:Qwen3-0.6B-Q8_0.gguf",
        639_000_000,
        "Thinks before it answers, and calls tools.",
    ),
    Suggestion(
        "LFM2.5 1.2B",
        "hf:LiquidAI/LFM2.5-1.2B-Instruct-GGUF:LFM2.5-1.2B-Instruct-Q4_K_M.gguf",
        731_000_000,
        "Built for CPUs. A good all-rounder for a laptop.",
    ),
    Suggestion(
        "Gemma 3 1B",
        "hf:ggml-org/gemma-3-1b-it-GGUF:gemma-3-1b-it-Q4_K_M.gguf",
        806_000_000,
        "Writing and summaries.",
    ),
    Suggestion(
        "Qwen2.5 Coder 1.5B",
        "hf:Qwen/Qwen2.5-Coder-1.5B-Instruct-GGUF:qwen2.5-coder-1.5b-instruct-q4_k_m.gguf",
        1_117_000_000,
        "Writes and explains code.",
    ),
    Suggestion(
        "Qwen3 1.7B",
        "hf:ggml-org/Qwen3-1.7B-GGUF:Qwen3-1.7B-Q4_K_M.gguf",
        1_282_000_000,
        "Reasoning and tools, in many languages.",
    ),
    Suggestion(
        "SmolLM3 3B",
        "hf:ggml-org/SmolLM3-3B-GGUF:SmolLM3-Q4_K_M.gguf",
        1_915_000_000,
        "The largest here. Slow without a GPU.",
    ),
)
