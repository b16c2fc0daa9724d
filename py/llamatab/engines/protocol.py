"""What an engine is: one generator, a few lookups and a set of capability flags.

`Model` validates requests, queues them and shapes the replies, so engines do not.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ..errors import EngineError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ..progress import Progress
    from ..store.info import ModelInfo
    from ..vocab import Vocab

Json = dict[str, Any]
Device = Literal["cpu", "webgpu", "remote"]
FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]
IMPOSSIBLE = -9999.0
"""OpenAI's logprob for a token of no probability. JSON has no infinity."""


class GrammarDeadEnd(EngineError):
    """The grammar allows none of the tokens that the scores left."""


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
    sequences: bool = False
    """Is a `SequenceEngine`, and so gives logits for any tokens."""
    reasoning: bool = False
    """May set a chat reply's thinking apart, which it can do only for tokens that it samples."""
    images: bool = False
    audio: bool = False
    embeddings: bool = False
    rerank: bool = False
    continuation: bool = True
    """Can go on from a last message that is the assistant's."""
    byte_classes: bool = False
    """A character class in its grammars matches one byte of UTF-8, and not one character."""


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
    batched: bool = False
    """Other requests run at the same time, within the engine's `batch_width`."""

    @property
    def has_media(self) -> bool:
        contents = (message.get("content") for message in self.messages or ())
        parts = (part for content in contents if isinstance(content, list) for part in content)
        return any(part["type"] != "text" for part in parts)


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


@dataclass(frozen=True, kw_only=True)
class Frame:
    """What a model writes round its answer, which a grammar must leave room for.

    A reply is `opening`, a thought and `closing`, or else `direct`. Then come the answer and
    `ending`. Without a `closing` there is no thought, and without `direct` there must be one.
    """

    opening: str = ""
    closing: str = ""
    direct: str | None = ""
    ending: str = ""


class Hook(Protocol):
    """Sits in the engine's sampling loop. An exception ends the reply and reaches the caller."""

    is_async: bool
    """Whether it needs `apply_async`, during which other sequences must be able to advance."""

    def begin(self, prompt_ids: Sequence[int]) -> None:
        """Called once, before the first `apply`. The ids leave out `Request.prefix`."""

    def warm_up(self) -> None:
        """An engine may call this while it computes the next scores. It has no visible effect."""

    def apply(self, scores: NDArray[np.float32]) -> None:
        """Edit the raw logits [n_vocab] in place. Called exactly once per sampled token."""

    async def apply_async(self, scores: NDArray[np.float32]) -> None:
        """The same, for an engine that can wait. Any hook has it."""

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

    async def frame(self, request: Request) -> Frame:
        """Only asked of an engine that takes the option `grammar`."""

    async def embed(self, text: str, *, normalize: bool) -> tuple[list[Any], int]:
        """The vector (one per token without pooling), and the number of tokens read."""

    async def rerank(self, query: str, document: str) -> tuple[float, int]:
        """The relevance score, and the number of tokens read."""

    async def close(self) -> None: ...


class Advance(NamedTuple):
    """What one batch did for a branch."""

    done: int
    """How many of its tokens are evaluated now."""
    evaluated: int
    """How many were evaluated for its sake, and not found in a cache or shared."""
    logits: NDArray[np.float32]
    """[rows, n_vocab], for the tokens from `first` on, if it got that far. Do not change them."""


class Branch(Protocol):
    """One sequence's hold on the engine's KV cache. The caller keeps the tokens."""

    async def advance(self, tokens: Sequence[int], first: int) -> Advance:
        """Evaluate the next batch on the way to the logits that follow `tokens[first]`."""

    def fork(self) -> Branch: ...

    def keep(self, length: int) -> None:
        """Only so many of the tokens are still wanted."""

    def close(self) -> None: ...


class SequenceEngine(Engine, Protocol):
    """Its branches may advance at any time, even while a reply is under way."""

    @property
    def has_room(self) -> bool:
        """False if `make_room` has to come before the first branch."""

    @property
    def free_branches(self) -> int: ...

    async def make_room(self) -> None:
        """May load the model again, so no request may be under way."""

    def open_branch(self) -> Branch: ...

    def batch_width(self, request: Request) -> int:
        """How many requests like this one can run at once."""

    async def prompt_tokens(self, request: Request) -> list[int]: ...


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two lists begin with in common. Comparing slices is quicker than a loop."""
    low, high = 0, min(len(first), len(second))
    middle = high
    while low < high:
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low
