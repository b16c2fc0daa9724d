"""Good models of up to nine billion weights, and the one that suits a device."""

from dataclasses import dataclass

from llamatab.environment import current
from llamatab.store.getting import fit
from llamatab.store.info import ModelInfo

# Weights that one thread gets through in a second while it writes. docs/models.md has the source.
_BYTES_PER_THREAD = 6e9
_MEMORY_BANDWIDTH = 30e9  # what a laptop's memory delivers, however many threads ask
_READING_PACE = 5  # tokens a second
_USUAL_MEMORY = 8 << 30  # where the browser does not tell


@dataclass(frozen=True)
class Suggestion:
    title: str
    source: str
    size: int
    """Roughly, in bytes. `inspect` gives the exact size and the licence."""
    summary: str
    first_choice: bool = False
    """Whether it is the model to start with, for a device that can run nothing larger."""
    lookup_share: float = 0.0
    """The part of its file that is only looked up, and so costs no time."""

    @property
    def info(self) -> ModelInfo:
        """Enough for `fit` without a request to the hub. The shape errs on the large side."""
        return ModelInfo(
            self.title, size=self.size, n_vocab=262_144, n_embd=4096, kv_bytes_per_token=65_536
        )

    def speed(self, threads: int) -> float:
        """The tokens that it should write in a second on the CPU. A guess, not a measurement."""
        bandwidth = min(threads * _BYTES_PER_THREAD, _MEMORY_BANDWIDTH)
        return bandwidth / (self.size * (1 - self.lookup_share))


async def suggest(*, threads: int, gpu: bool = False) -> Suggestion:
    """The model to start with in this browser."""
    memory = (await current()).device_memory or _USUAL_MEMORY
    fitting = [m for m in CATALOGUE if (await fit(m.info, device_memory=memory)).verdict == "fits"]
    return best(fitting, threads=threads, gpu=gpu)


def best(fitting: list[Suggestion], *, threads: int, gpu: bool = False) -> Suggestion:
    """The largest of these that writes as fast as one reads, or else the smallest of all.

    A GPU is taken to be at least twice as fast as the CPU.
    """
    pace = _READING_PACE / 2 if gpu else _READING_PACE
    quick = [model for model in fitting if model.first_choice and model.speed(threads) >= pace]
    return max(quick, key=lambda model: model.size, default=CATALOGUE[0])


# The smallest first. A source that names a file leaves out the projector, which takes memory.
CATALOGUE = (
    Suggestion(
        "SmolLM2 360M",
        "hf:HuggingFaceTB/SmolLM2-360M-Instruct-GGUF:smollm2-360m-instruct-q8_0.gguf",
        386_000_000,
        "Quick on any device. Simple English chat and rewriting.",
        first_choice=True,
    ),
    Suggestion(
        "Qwen3.5 0.8B",
        "hf:unsloth/Qwen3.5-0.8B-GGUF:Qwen3.5-0.8B-Q4_K_M.gguf",
        533_000_000,
        "Short answers in many languages, on a phone too.",
        first_choice=True,
    ),
    Suggestion(
        "SmolVLM 500M",
        "hf:ggml-org/SmolVLM-500M-Instruct-GGUF:Q8_0",
        546_000_000,
        "Describes and reads images.",
    ),
    Suggestion(
        "LFM2.5 1.2B",
        "hf:LiquidAI/LFM2.5-1.2B-Instruct-GGUF:LFM2.5-1.2B-Instruct-Q4_K_M.gguf",
        731_000_000,
        "An all-rounder that is built for CPUs.",
        first_choice=True,
    ),
    Suggestion(
        "Qwen3.5 2B",
        "hf:unsloth/Qwen3.5-2B-GGUF:Qwen3.5-2B-Q4_K_M.gguf",
        1_281_000_000,
        "Questions, summaries and tools, in many languages.",
        first_choice=True,
    ),
    Suggestion(
        "Qwen3.5 4B",
        "hf:unsloth/Qwen3.5-4B-GGUF:Qwen3.5-4B-Q4_K_M.gguf",
        2_741_000_000,
        "Thinks before it answers. Documents, code and tools.",
        first_choice=True,
    ),
    Suggestion(
        "Gemma 4 E2B",
        "hf:unsloth/gemma-4-E2B-it-GGUF:gemma-4-E2B-it-Q4_K_M.gguf",
        3_110_000_000,
        "Writing and translation. Quick for its size.",
        lookup_share=0.5,
    ),
    Suggestion(
        "Llama 3.1 8B",
        "hf:bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Meta-Llama-3.1-8B-Instruct-Q4_K_M.gguf",
        4_921_000_000,
        "A widely used all-rounder, and a common baseline in research.",
    ),
    Suggestion(
        "Gemma 4 E4B",
        "hf:unsloth/gemma-4-E4B-it-GGUF:gemma-4-E4B-it-Q4_K_M.gguf",
        4_977_000_000,
        "Longer writing and translation.",
        lookup_share=0.4,
    ),
    Suggestion(
        "Qwen3.5 9B",
        "hf:unsloth/Qwen3.5-9B-GGUF:Qwen3.5-9B-Q4_K_M.gguf",
        5_681_000_000,
        "The largest here. Thinks before it answers.",
        first_choice=True,
    ),
)
