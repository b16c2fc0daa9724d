"""`load`, and the loaded model."""

from __future__ import annotations

import binascii
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Literal, Never, Self, Unpack, cast, overload

from .engines import open_engine
from .engines.protocol import Capabilities, Delta, Device, Engine, Finish, Json, Request
from .errors import OptionError
from .options import check_load, check_messages, check_request
from .options.kinds import BadValueError, Number, plain_text
from .options.option import Option
from .processors import registry
from .replies import join_chunks
from .runner import Runner, check_texts, require_numpy, with_next_seed
from .stats import Stats
from .stream import Stream

if TYPE_CHECKING:
    from . import types
    from .options.keywords import LoadOptions, RequestOptions
    from .processors import Trace
    from .progress import OnProgress
    from .store.info import ModelInfo
    from .vocab import Vocab

    class GenerationOptions(RequestOptions, total=False):
        logits_processor: object
        stopping_criteria: object
        trace: Trace | None
        prefix_tokens: Sequence[int] | None
        cache_key: str | None
        max_chunk_delay: float | None
        on_progress: OnProgress | None


Prompt = str | Sequence[int]
Messages = Sequence[Mapping[str, Any]]

_CHUNK_DELAY = Option("max_chunk_delay", Number(0, 5), "Chunk delay", "Seconds between bursts.")
# These need a whole reply; a lone step has none.
_NOT_FOR_STEPS = frozenset(
    {"max_tokens", "stop", "n", "echo", "suffix", "grammar", "response_format", "logprobs"}
)


async def load(
    source: Any, *, on_progress: OnProgress | None = None, **options: Unpack[LoadOptions]
) -> Model:
    """Download a model if need be, and load it. Cancel the task to cancel both.

    `source` is a bundled or stored model's name, a GGUF's URL, "hf:owner/repo[:quant]", picked
    files, "mlc:..." for web-llm or "server:URL". docs/options.md lists the options.
    """
    _check_callback(on_progress)
    checked = check_load(options)
    defaults = checked.pop("request_defaults", {})
    return Model(await open_engine(source, checked, on_progress), defaults)


class Model:
    """Requests queue and run one at a time. Replies are plain dicts in OpenAI's shapes."""

    def __init__(self, engine: Engine, defaults: Mapping[str, Any] | None = None) -> None:
        self._engine = engine
        self._runner = Runner(engine)
        self._defaults = defaults or {}
        self._sequence: list[int] = []
        self._stepped: dict[int, Any] = {}  # processors seen since the last reset, by identity

    def __repr__(self) -> str:
        return f"<llamatab.Model {self.name} on {'nothing' if self.closed else self.device}>"

    @property
    def name(self) -> str:
        return self._engine.info.name

    @property
    def info(self) -> ModelInfo:
        return self._engine.info

    @property
    def device(self) -> Device:
        """Where the model really runs. It changes if a failing GPU is left for the CPU."""
        return self._engine.device

    @property
    def n_ctx(self) -> int:
        return self._engine.n_ctx

    @property
    def capabilities(self) -> Capabilities:
        return self._engine.capabilities

    @property
    def notices(self) -> list[str]:
        """Each fallback that was taken, and why."""
        return self._engine.notices

    @property
    def report(self) -> Json:
        """What the engine says about itself: threads, offloaded layers, kernels."""
        return self._engine.report

    @property
    def stats(self) -> Stats:
        return self._runner.stats

    @property
    def closed(self) -> bool:
        return self._runner.closed

    @property
    def vocab(self) -> Vocab:
        self._runner.require("tokens")
        return self._engine.vocab

    async def tokenize(
        self, text: str | bytes, add_bos: bool = False, special: bool = True
    ) -> list[int]:
        """With `special`, text such as "<|im_end|>" becomes that control token."""
        self._runner.require("tokens")
        try:
            text = (text.encode() if isinstance(text, str) else bytes(memoryview(text))).decode()
        except (TypeError, UnicodeError):
            raise OptionError(f"tokenize takes valid Unicode text, not {text!r:.60}.") from None
        return await self._engine.tokenize(text, add_bos=bool(add_bos), special=bool(special))

    def detokenize(self, tokens: Iterable[int], special: bool = True) -> str:
        return self.vocab.decode(tokens, special=special)

    async def count_tokens(self, messages: Messages, **options: Any) -> int:
        """The length of the prompt that these messages and options make."""
        request = Request(messages=check_messages(messages), options=self._options(options, "chat"))
        async with self._runner.turn():
            return await self._engine.count_tokens(request)

    @overload
    async def create_chat_completion(
        self,
        messages: Messages,
        *,
        stream: Literal[False] = False,
        **options: Unpack[GenerationOptions],
    ) -> types.ChatCompletion: ...
    @overload
    async def create_chat_completion(
        self,
        messages: Messages,
        *,
        stream: Literal[True],
        **options: Unpack[GenerationOptions],
    ) -> Stream[types.ChatCompletionChunk]: ...
    async def create_chat_completion(
        self, messages: Messages, *, stream: bool = False, **options: Any
    ) -> Any:
        """Answer the messages. A last message from the assistant is continued."""
        return await self._generate([{"messages": check_messages(messages)}], stream, **options)

    @overload
    async def create_completion(
        self,
        prompt: Prompt | Sequence[Prompt],
        *,
        stream: Literal[False] = False,
        **options: Unpack[GenerationOptions],
    ) -> types.Completion: ...
    @overload
    async def create_completion(
        self,
        prompt: Prompt | Sequence[Prompt],
        *,
        stream: Literal[True],
        **options: Unpack[GenerationOptions],
    ) -> Stream[types.Completion]: ...
    async def create_completion(
        self, prompt: Prompt | Sequence[Prompt], *, stream: bool = False, **options: Any
    ) -> Any:
        """Continue a text or exactly these token ids, or each of a list of such prompts."""
        several = isinstance(prompt, list | tuple) and prompt and hasattr(prompt[0], "__len__")
        prompts = cast("Sequence[Prompt]", prompt if several else [prompt])
        inputs = [{"prompt": self._check_prompt(each)} for each in prompts]
        return await self._generate(inputs, stream, **options)

    def _check_prompt(self, prompt: Prompt) -> Prompt:
        checked = prompt if isinstance(prompt, str) else self.vocab.check(prompt)
        if not checked:
            raise OptionError("The prompt is empty. Give some text, or at least one token id.")
        if isinstance(checked, str):
            try:
                plain_text(checked)
            except BadValueError as error:
                raise OptionError(f"The prompt is not valid Unicode. {error} Remove it.") from None
        return checked

    def _options(self, options: Mapping[str, Any], call: Literal["chat", "completion"]) -> Json:
        return check_request(options, call=call, defaults=self._defaults)

    async def _generate(
        self,
        inputs: list[Json],
        stream: bool,
        *,
        logits_processor: object = None,
        stopping_criteria: object = None,
        trace: object = None,
        prefix_tokens: object = None,
        cache_key: str | None = None,
        max_chunk_delay: float | None = None,
        on_progress: OnProgress | None = None,
        **given: Any,
    ) -> Any:
        options = self._options(given, "chat" if "messages" in inputs[0] else "completion")
        _check_callback(on_progress)
        delay = 0 if max_chunk_delay is None else _CHUNK_DELAY.check(max_chunk_delay)
        if stream not in (True, False, None):
            raise OptionError(f"stream is True or False, not {stream!r:.60}.")
        count, echo = options.pop("n", 1), options.pop("echo", False)
        label = options.pop("model", self.name)
        if echo and options.get("logprobs"):
            raise OptionError("The engines give no logprobs for a prompt. Drop echo or logprobs.")
        steering = {
            "processors": registry.resolve(logits_processor, self) or None,
            "stopping_criteria": stopping_criteria,
            "trace": trace,
            "prefix_tokens": prefix_tokens,
        }
        if steering := {name: value for name, value in steering.items() if value is not None}:
            self._runner.require("processors")
        requests = []
        for each in inputs:
            request = Request(**each, options=options, cache_key=cache_key, max_delay=delay)
            self._runner.check(request)
            shown = request.prompt if echo and request.prompt else ""
            text = shown if isinstance(shown, str) else self.detokenize(shown)
            requests += [(text, with_next_seed(request, index)) for index in range(count)]
        chunks = self._runner.chunks(
            label, requests, steering, on_progress, self._runner.cancellations
        )
        if stream:
            return Stream(chunks)
        async with aclosing(chunks):
            return join_chunks([chunk async for chunk in chunks])

    def cancel(self) -> None:
        """End the running reply, and those that wait, after the token or batch under way.

        Each returns what it has so far. Cancelling a reply's task ends that one at once.
        """
        self._runner.cancellations += 1

    async def forward_tokens_and_sample(
        self, tokens: Sequence[int], *, logits_processor: object = None, **given: Any
    ) -> int:
        """Append `tokens` to a running sequence, and sample the token that follows it.

        The sampled token is not appended: pass it to the next call.
        """
        tokens = list(cast("Sequence[int]", self._check_prompt(self.vocab.check(tokens))))
        if unfit := _NOT_FOR_STEPS & check_request(given, call="completion").keys():
            raise OptionError(
                f"{', '.join(sorted(unfit))} cannot apply to one step. Use create_completion."
            )
        options = self._options(given, "completion")
        options = {name: options[name] for name in options.keys() - _NOT_FOR_STEPS}
        hook = None
        if processors := registry.resolve(logits_processor, self):
            self._runner.require("processors")
            await require_numpy()
            from .processors.driver import step_hook

            hook = step_hook(processors)
            self._stepped |= {id(processor): processor for processor in processors}
        async with self._runner.turn():
            sequence = self._sequence + tokens
            request = Request(prompt=sequence, options=options | {"max_tokens": 1})
            self._runner.check(request)
            request = with_next_seed(request, len(self._sequence))
            async with aclosing(self._engine.generate(request, hook)) as stream:
                events = [event async for event in stream]
            self._sequence = sequence
        self._runner.stats += Stats.from_finish(next(e for e in events if isinstance(e, Finish)))
        return next(event.tokens[0] for event in events if isinstance(event, Delta))

    async def reset(self) -> None:
        """Forget the running sequence, and reset the processors that saw it."""
        async with self._runner.turn():
            self._sequence = []
            processors, self._stepped = list(self._stepped.values()), {}
            if processors:
                from .processors.driver import step_hook

                step_hook(processors).reset()

    async def create_embedding(
        self,
        input: str | Sequence[str],
        *,
        encoding_format: Literal["float", "base64"] = "float",
        normalize: bool = True,
        model: str | None = None,
        **others: Never,
    ) -> types.EmbeddingResponse:
        """One vector for each text. `model` is only a label for the reply, as in OpenAI's call."""
        self._runner.require("embeddings")
        check_request({"user": others.pop("user", None)})
        _refuse_others(others, "create_embedding", "encoding_format and normalize")
        if encoding_format not in ("float", "base64"):
            raise OptionError(f'encoding_format is "float" or "base64", not {encoding_format!r}.')
        texts = check_texts(input, "input")
        async with self._runner.turn():
            found = [await self._engine.embed(text, normalize=normalize) for text in texts]
        encode = _to_base64 if encoding_format == "base64" else list
        return {
            "object": "list",
            "model": model or self.name,
            "data": [
                {"object": "embedding", "index": index, "embedding": encode(vector)}
                for index, (vector, _) in enumerate(found)
            ],
            "usage": _input_usage(found),
        }

    async def rerank(
        self, query: str, documents: Sequence[str], *, top_n: int | None = None, **others: Never
    ) -> types.RerankResponse:
        """Score each document against the query; the best `top_n` come first."""
        self._runner.require("rerank")
        _refuse_others(others, "rerank", "top_n")
        [query], documents = check_texts([query], "query"), check_texts(documents, "documents")
        if top_n is not None and (type(top_n) is not int or top_n < 1):
            raise OptionError(f"top_n is a whole number from 1 up, not {top_n!r:.60}.")
        async with self._runner.turn():
            found = [await self._engine.rerank(query, document) for document in documents]
        order = sorted(range(len(found)), key=lambda index: -found[index][0])[:top_n]
        return {
            "object": "list",
            "model": self.name,
            "results": [{"index": index, "relevance_score": found[index][0]} for index in order],
            "usage": _input_usage(found),
        }

    async def close(self) -> None:
        """Free the model's memory and workers. A reply under way ends with an error."""
        if not self.closed:
            self._runner.closed = True
            await self._engine.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _check_callback(on_progress: object) -> None:
    if on_progress is not None and not callable(on_progress):
        raise OptionError(f"on_progress takes a function of a Progress, not {on_progress!r:.60}.")


def _refuse_others(others: Mapping[str, object], call: str, known: str) -> None:
    if others:
        raise OptionError(f"{call} has no option {', '.join(others)}. It takes {known}.")


def _to_base64(vector: list[Any]) -> str:
    flat = [value for row in vector for value in row] if isinstance(vector[0], list) else vector
    return binascii.b2a_base64(array("f", flat), newline=False).decode()


def _input_usage(found: Sequence[tuple[object, int]]) -> types.InputUsage:
    tokens = sum(count for _, count in found)
    return {"prompt_tokens": tokens, "total_tokens": tokens}
