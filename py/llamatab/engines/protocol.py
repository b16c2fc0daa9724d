"""What an engine is: one generator, a few lookups and a set of capability flags.

`Model` validates requests, runs them one at a time and shapes the replies, so engines do not.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ..progress import Progress
    from ..store.info import ModelInfo
    from ..vocab import Vocab

Json = dict[str, Any]
Device = Literal["cpu", "webgpu", "remote"]
FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a loaded model can do. `Model` refuses the rest by name."""

    options: frozenset[str]
    """The request options that take effect, by their names in the option table."""
    local: bool = True
    """False when text leaves the device."""
    generation: bool = True
    tokens: bool = False
    """Has a tokenizer and a vocabulary, and takes token ids as a prompt or a prefix."""
    processors: bool = False
    images: bool = False
    audio: bool = False
    embeddings: bool = False
    rerank: bool = False
    continuation: bool = True
    """Can go on from a last message that is the assistant's."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """One reply to generate. Exactly one of `messages` and `prompt` is set."""

    messages: Sequence[Json] | None = None
    prompt: str | Sequence[int] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Validated, under their table names. Only what the caller set."""
    prefix: Sequence[int] = ()
    """Tokens that the reply already begins with. They follow the prompt, reach neither the hook
    nor any `Delta`, and count against neither `max_tokens` nor the usage."""
    cache_key: str | None = None
    """Names the conversation, for an engine that keeps KV state between visits."""
    max_delay: float = 0
    """The seconds for which an engine may hold events back, if that makes it faster."""


@dataclass(frozen=True, kw_only=True)
class Delta:
    """The next part of a reply. Text is always whole characters."""

    content: str = ""
    reasoning: str = ""
    tool_calls: Sequence[Json] = ()
    """Fragments in the shape of OpenAI's `choices[].delta.tool_calls`."""
    logprobs: Sequence[Json] = ()
    """Entries in the shape of OpenAI's `choices[].logprobs.content`."""
    tokens: Sequence[int] = ()
    """The tokens sampled since the previous delta, an end token included."""


@dataclass(frozen=True, kw_only=True)
class Finish:
    """The last event of a reply."""

    reason: FinishReason
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """How many of the prompt's tokens were not evaluated again."""
    completion_tokens: int = 0
    prompt_ms: float = 0.0
    completion_ms: float = 0.0
    drafted_tokens: int = 0
    accepted_drafts: int = 0


class Hook(Protocol):
    """Sits in the engine's sampling loop. An exception ends the reply and reaches the caller."""

    def begin(self, prompt_ids: Sequence[int]) -> None:
        """Called once, before the first `apply`. The ids leave out `Request.prefix`."""

    def warm_up(self) -> None:
        """An engine may call this while it computes the next scores. It has no visible effect."""

    def apply(self, scores: NDArray[np.float32]) -> None:
        """Edit the raw logits [n_vocab] in place. Called exactly once per sampled token."""

    def accept(self, token: int) -> None:
        """Called with each sampled token, before the `Delta` that carries it."""


class Engine(Protocol):
    """A loaded model. A method whose capability is off is never called."""

    name: str
    """For messages only: "llama.cpp", "web-llm" or "the server"."""
    capabilities: Capabilities
    info: ModelInfo
    device: Device
    n_ctx: int
    vocab: Vocab
    notices: list[str]
    """Each fallback that was taken and why, in words for the user."""
    report: Json
    """What the engine says about itself: threads, offloaded layers, kernels, build."""

    def generate(
        self, request: Request, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        """Yield prefill progress and deltas, then one `Finish`. `aclose()` cancels the reply."""

    async def tokenize(self, text: str, *, add_bos: bool, special: bool) -> list[int]: ...

    async def count_tokens(self, request: Request) -> int:
        """The length of the request's prompt. An estimate where `capabilities.tokens` is off."""

    async def embed(self, text: str, *, normalize: bool) -> tuple[list[Any], int]:
        """The vector (one per token without pooling), and the number of tokens read."""

    async def rerank(self, query: str, document: str) -> tuple[float, int]:
        """The relevance score, and the number of tokens read."""

    async def close(self) -> None: ...
