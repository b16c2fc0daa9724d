"""`load`, and the loaded model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Never, Self, TypeVar, Unpack, cast, overload

from . import scoring
from .engines import open_engine
from .engines.protocol import Capabilities, Delta, Device, Engine, Finish, Json, Request
from .errors import OptionError
from .exact_tokens import exact_tokens
from .options import check_load, check_messages, check_request
from .options.check import SHAPING
from .options.kinds import BadValueError, Number, plain_text
from .options.option import Option
from .processors import registry
from .replies import embedding_reply, join_chunks, rerank_reply
from .runner import Choice, Runner, check_texts, require_numpy, with_next_seed
from .stats import Stats
from .stream import Stream

if TYPE_CHECKING:
    from . import types
    from .options.keywords import LoadOptions, RequestOptions
    from .processors import Trace
    from .progress import OnProgress
    from .sequence import TokenSequence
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


T = TypeVar("T")
Prompt = str | Sequence[int]
Messages = Sequence[Mapping[str, Any]]
Context = Prompt | Messages

_CHUNK_DELAY = Option("max_chunk_delay", Number(0, 5), "Chunk delay", "Seconds between bursts.")
# These need a whole reply; a lone step has none.
_NOT_FOR_STEPS = frozenset({"max_tokens", "stop", "n", "echo", "suffix", "logprobs", *SHAPING})
# The request options that change what a chat template writes.
_TEMPLATE_OPTIONS = frozenset(
    {"tools", "reasoning", "reasoning_effort", "chat_template_kwargs", "literal_text"}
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
    """Requests start in order, and share batches where they can. Replies are OpenAI's dicts."""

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
        self, text: str | bytes, add_bos: bool = False, special: bool = True, *, exact: bool = False
    ) -> list[int]:
        """With `special`, text such as "<|im_end|>" becomes that control token.

        A SentencePiece tokenizer puts a space before the text. With `exact` it does not, so the
        tokens fit in the middle of a text, and `detokenize` gives back just what was given.
        """
        self._runner.require("tokens")
        try:
            text = (text.encode() if isinstance(text, str) else bytes(memoryview(text))).decode()
        except (TypeError, UnicodeError):
            raise OptionError(f"tokenize takes valid Unicode text, not {text!r:.60}.") from None
        tokenize = partial(self._engine.tokenize, special=bool(special))
        if not exact:
            return await tokenize(text, add_bos=bool(add_bos))
        start = (await tokenize("", add_bos=True))[:1] if add_bos else []
        return start + await exact_tokens(text, partial(tokenize, add_bos=False), self.vocab)

    def detokenize(self, tokens: Iterable[int], special: bool = True) -> str:
        return self.vocab.decode(tokens, special=special)

    async def count_tokens(self, messages: Messages, **options: Any) -> int:
        """The length of the prompt that these messages and options make."""
        request = Request(messages=check_messages(messages), options=self._options(options, "chat"))
        with self._runner.while_open():
            return await self._engine.count_tokens(request)

    async def sequence(self, prompt: Context, **options: Any) -> TokenSequence:
        """Open a sequence that holds a text, token ids, or messages in the chat template.

        Messages take the options that shape a prompt, such as `tools` and `reasoning`.
        """
        return await self._runner.sequence(await self._context_tokens(prompt, options))

    async def score(
        self, context: Context, continuations: str | Iterable[Prompt], **options: Any
    ) -> scoring.ScoreList:
        """How likely each text, or list of token ids, is to follow the context."""
        async with await self.sequence(context, **options) as sequence:
            if not isinstance(continuations, Iterable):
                raise OptionError(f"score takes a list of texts, not {continuations!r:.60}.")
            given = [continuations] if isinstance(continuations, str) else continuations
            token_lists = [
                await self.tokenize(each, exact=True)
                if isinstance(each, str)
                else self.vocab.check(each)
                for each in given
            ]
            forks = (await self._runner.sequence_engine()).free_branches
            return await scoring.score(sequence, token_lists, self.vocab, self.n_ctx, forks)

    async def perplexity(self, text: Prompt) -> float:
        """The exponential of the mean surprise of the text's tokens, from the second on."""
        tokens = await self._context_tokens(text, {})
        if len(tokens) < 2:
            raise OptionError("Perplexity needs at least two tokens. Give a longer text.")
        lead = int(tokens[:1] == (await self.tokenize("", add_bos=True))[:1])
        async with await self._runner.sequence(tokens[:1]) as sequence:
            return await scoring.perplexity(sequence, tokens, self.n_ctx, lead)

    async def _context_tokens(self, context: Context, given: Mapping[str, Any]) -> list[int]:
        self._runner.require("sequences")
        is_chat = isinstance(context, list | tuple) and context and isinstance(context[0], Mapping)
        if unfit := sorted(given.keys() - (_TEMPLATE_OPTIONS if is_chat else set())):
            raise OptionError(
                f"{', '.join(unfit)} cannot apply to a sequence. Messages take "
                f"{', '.join(sorted(_TEMPLATE_OPTIONS))}, and other prompts take no options."
            )
        if not is_chat:
            request = Request(prompt=self._check_prompt(cast("Prompt", context)))
        else:
            options = self._options(given, "chat")
            options = {name: options[name] for name in options.keys() & _TEMPLATE_OPTIONS}
            request = Request(messages=check_messages(context), options=options)
            self._runner.check(request)
        return await self._runner.prompt_tokens(request)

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

    async def parse(
        self, messages: Messages, shape: type[T], **options: Unpack[GenerationOptions]
    ) -> T:
        """The reply as a Pydantic model, a dataclass or a TypedDict. See docs/shapes.md."""
        from .shapes.typed import parse

        chat = self.create_chat_completion
        return cast(T, await parse(chat, check_messages(messages), shape, options))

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
        writes = not (given.get("echo") and given.get("max_tokens") == 0)
        given = given if writes else given | {"max_tokens": None}
        options = self._options(given, "chat" if "messages" in inputs[0] else "completion")
        _check_callback(on_progress)
        delay = 0 if max_chunk_delay is None else _CHUNK_DELAY.check(max_chunk_delay)
        if stream not in (True, False, None):
            raise OptionError(f"stream is True or False, not {stream!r:.60}.")
        count, echo = options.pop("n", 1), options.pop("echo", False)
        label = options.pop("model", self.name)
        choices = []
        for each in inputs:
            request = Request(**each, options=options, cache_key=cache_key, max_delay=delay)
            self._runner.check(request)
            for index in range(count):
                steering = self._steering(logits_processor, stopping_criteria, trace, prefix_tokens)
                seeded = with_next_seed(request, index)
                how = {"echo": echo, "writes": writes, "streamed": stream}
                choices.append(Choice(request=seeded, steering=steering, **how))
        if choices[0].reads_prompt:
            self._runner.require("sequences")
            if unfit := options.keys() & {"suffix", "lora_scales"}:
                raise OptionError(f"A prompt's logprobs cannot follow {min(unfit)}. Leave it out.")
        chunks = self._runner.chunks(label, choices, on_progress, self._runner.cancellations)
        if options.keys() & SHAPING:  # So that a stream, too, is refused by the call itself.
            from .shapes.shape import shape_of

            await shape_of(options)
        if stream:
            return Stream(chunks)
        async with aclosing(chunks):
            return join_chunks([chunk async for chunk in chunks])

    def _steering(
        self, processors: object, criteria: object, trace: object, prefix: object
    ) -> Json:
        """A processor that is registered with a factory is made anew for each reply."""
        steering = {
            "processors": registry.resolve(processors, self) or None,
            "stopping_criteria": registry.flatten(criteria or (), "stopping_criteria") or None,
            "trace": trace,
            "prefix_tokens": prefix,
        }
        if steering := {name: value for name, value in steering.items() if value is not None}:
            self._runner.require("processors")
        return steering

    def cancel(self) -> None:
        """End the running replies, and those that wait, after the token or batch under way.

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

            hook = step_hook(processors, self.vocab)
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
        reply = embedding_reply(model or self.name, found, base64=encoding_format == "base64")
        return cast("types.EmbeddingResponse", reply)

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
        return cast("types.RerankResponse", rerank_reply(self.name, found, top_n))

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
