"""A list of tokens that a model can give next-token scores for."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterable
from typing import TYPE_CHECKING, Any, Self

from .errors import ContextOverflowError, LlamatabError, OptionError

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager

    from .engines.protocol import Branch, Engine
    from .processors import Scores


class _Done:
    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class TokenSequence:
    """Made by `Model.sequence`. Only `logits` makes the model work: the rest edits the list.

    Sequences that begin alike share that part of the KV cache, and calls to `logits` that wait
    at the same time are evaluated as one batch.
    """

    def __init__(
        self,
        engine: Engine,
        branch: Branch,
        tokens: Iterable[int],
        while_open: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._engine = engine
        self._branch: Branch | None = branch
        self._tokens = list(tokens)
        self._while_open = while_open
        self._evaluating = asyncio.Lock()

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"{len(self):,} tokens"
        return (
            f"<llamatab.TokenSequence, {state}: {self._engine.vocab.decode(self._tokens[-12:])!r}>"
        )

    def __len__(self) -> int:
        return len(self._tokens)

    @property
    def tokens(self) -> list[int]:
        """A copy of all the tokens, the prompt's included."""
        return list(self._tokens)

    @property
    def closed(self) -> bool:
        return self._branch is None

    def append(self, tokens: int | Iterable[int]) -> None:
        """Add a token id, or several."""
        self._open_branch()
        self._tokens += self._engine.vocab.check(
            tokens if isinstance(tokens, Iterable) else [tokens]
        )

    def rewind(self, count: int) -> None:
        """Take the last `count` tokens off."""
        branch = self._open_branch()
        if (
            isinstance(count, bool)
            or not hasattr(count, "__index__")
            or not 0 <= count <= len(self)
        ):
            raise OptionError(
                f"This sequence has {len(self):,} tokens, so rewind takes a whole number from 0 to "
                f"{len(self)}, not {count!r:.60}."
            )
        del self._tokens[len(self) - count :]
        branch.keep(len(self))

    def fork(self) -> TokenSequence:
        """A sequence with the same tokens, which goes its own way. It is closed separately."""
        branch = self._open_branch().fork()
        return TokenSequence(self._engine, branch, self._tokens, self._while_open)

    async def logits(self) -> Scores:
        """The raw scores [n_vocab] for the next token, in an array that is the caller's to keep."""
        [scores] = [row async for row in self.logits_from(len(self) - 1)]
        return scores

    async def logits_from(self, index: int) -> AsyncGenerator[Scores, None]:
        """The scores for what follows each token, from the one at `index` to the last.

        They are computed a batch at a time, so a long text needs little memory.
        """
        tokens = self.tokens
        self._open_branch()
        if not tokens:
            raise OptionError("The sequence is empty. Append a token before you ask for logits.")
        if not 0 <= index < len(tokens):
            raise OptionError(f"The index is from 0 to {len(tokens) - 1}, not {index!r:.60}.")
        check_length(len(tokens), self._engine.n_ctx)
        while index < len(tokens):
            async with self._evaluating:
                with self._while_open():
                    step = await self._open_branch().advance(tokens, index)
            index += len(step.logits)
            for row in step.logits:
                yield row.copy()

    def close(self) -> Awaitable[None]:
        """Free its part of the KV cache, as dropping it does. There is no need to await this."""
        branch, self._branch = self._branch, None
        if branch:
            branch.close()
        return _Done()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def _open_branch(self) -> Branch:
        if self._branch is None:
            raise LlamatabError("This sequence is closed. Open another with model.sequence().")
        return self._branch


def check_length(length: int, n_ctx: int) -> None:
    if length > n_ctx:
        raise ContextOverflowError(
            f"The sequence has {length:,} tokens, and the context holds {n_ctx:,}. "
            "Shorten it, or load with a larger n_ctx."
        )
