"""`Conversation`: a tree of messages that a model can add to."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Protocol, get_args

from ..errors import ContextOverflowError, LlamatabError, OptionError, UnsupportedError
from ..stats import Stats
from .chunks import apply_chunk
from .message import Attachment, Json, Message, Role, Status, new_id, split_parts
from .prompt import build_prompt
from .tree import Tree
from .window import Window, fit, from_start, last_window

Content = str | Sequence[Json]
Reply = AsyncGenerator[str, None]
OnUpdate = Callable[[Message], object]
Rewrite = Callable[[Message], Message]

# Each save takes time from the engine's threads.
_SECONDS_BETWEEN_SAVES = 1.5
_TITLE_LENGTH = 60
# The request options that change the length of a prompt.
_PROMPT_OPTIONS = ("tools", "tool_choice", "chat_template_kwargs", "literal_text")


class ChatModel(Protocol):
    """What a conversation needs of `llamatab.Model`."""

    @property
    def name(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def n_ctx(self) -> int: ...
    @property
    def count_tokens(self) -> Callable[..., Awaitable[int]]: ...
    @property
    def create_chat_completion(self) -> Callable[..., Awaitable[Any]]: ...


class Conversation(Tree):
    """A chat with branches. It belongs to no model, and its stored messages are never trimmed.

    `send`, `reply`, `regenerate`, `edit` and `resume` yield the reply's text as it comes. They
    pass other keywords to `create_chat_completion`, but for `on_update`, which is called with the
    reply when it starts, whenever it grows (reasoning and tool calls too) and when it ends, and for
    `rewrite`, which gives each message as the model is to read it. The stored chat stays as it is.
    """

    def __init__(
        self,
        system: str | None = None,
        *,
        title: str = "",
        settings: Json | None = None,
        id: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(system, str | None):
            raise OptionError(f"system is a {type(system).__name__}. Give the prompt as a string.")
        self.id = id or new_id()
        self.system = system or ""
        self.title = title
        self.pinned = False
        self.settings: Json = dict(settings or {})
        """Any JSON that an application wants stored with the chat."""
        self.created = time.time()
        self.saver: Callable[[Conversation], Awaitable[None]] | None = None
        """Set by the `History` that keeps this chat."""

    def __repr__(self) -> str:
        return f"<Conversation {self.title!r}, {len(self.path)} messages>"

    @property
    def updated(self) -> float:
        return max((message.created for message in self._nodes.values()), default=self.created)

    @property
    def messages(self) -> list[Json]:
        """The system prompt and the whole selected branch, as OpenAI messages."""
        system = [{"role": "system", "content": self.system}] if self.system else []
        return system + [m.to_openai() for m in self.path if m.status != "refused"]

    @property
    def window(self) -> Window | None:
        """The context used, and where it begins, as of the branch's newest reply."""
        return last_window(self.path)

    @property
    def stats(self) -> Stats:
        """Summed over the selected branch. `Stats.of([message])` gives one reply's."""
        return Stats.of(self.path)

    def add(
        self,
        role: Role,
        content: Content = "",
        *,
        attachments: Iterable[Attachment] = (),
        **fields: Any,
    ) -> Message:
        """Append a message to the selected branch. `fields` are those of `Message`."""
        if role not in get_args(Role):
            raise OptionError(f"The role {role!r} is unknown. Use one of {get_args(Role)}.")
        if not isinstance(content, str | list | tuple):
            raise OptionError(
                f"The message is a {type(content).__name__}. Give a string or a list of parts."
            )
        text, inline = split_parts([content] if isinstance(content, str) else content)
        fields.setdefault("parent", self.leaf)
        if fields["parent"] is not None:
            fields["parent"] = self[fields["parent"]].id
        message = Message(role=role, text=text, attachments=(*attachments, *inline), **fields)
        if role == "user" and not self.title:
            self.title = title_for(message)
        return self._attach(message)

    def branch(
        self, message_id: str, content: Content, *, attachments: Iterable[Attachment] | None = None
    ) -> Message:
        """Add and select another version of a message. By default it has the same attachments."""
        old = self[message_id]
        if attachments is None:
            attachments = [replace(attachment, offset=0) for attachment in old.attachments]
        fields = {"parent": old.parent, "tool_call_id": old.tool_call_id, "name": old.name}
        return self.add(old.role, content, attachments=attachments, **fields)

    def reset(self) -> None:
        """Forget every message. The system prompt and the settings stay."""
        self.restore([])

    async def save(self) -> None:
        """Write what has changed, if a `History` keeps this chat. Replies do so by themselves."""
        if self.saver:
            await self.saver(self)

    async def measure(self, model: ChatModel, **options: Any) -> Window:
        """The window that a reply to the selected branch would start from."""
        return (await self._fit(model, self.leaf, options))[1]

    def prompt_for(
        self, reply_id: str, model: ChatModel, *, rewrite: Rewrite | None = None
    ) -> list[Json]:
        """The messages that a reply was written after, without those that were trimmed then."""
        reply = self[reply_id]
        window = last_window([reply])
        path = from_start(self._sendable(reply.parent, rewrite), window.start if window else None)
        return self._build(model, path)

    def send(
        self,
        model: ChatModel,
        content: Content,
        *,
        attachments: Iterable[Attachment] = (),
        **options: Any,
    ) -> Reply:
        """Add the user's message, and answer it."""
        return self._generate(
            model, self.add("user", content, attachments=attachments).id, **options
        )

    def reply(self, model: ChatModel, **options: Any) -> Reply:
        """Answer the branch as it stands: after `add`, after tool results, or after a failure."""
        if self.leaf is None or self[self.leaf].role == "assistant":
            raise OptionError("There is no message to answer. Use send, regenerate or resume.")
        return self._generate(model, self.leaf, **options)

    def edit(
        self,
        model: ChatModel,
        message_id: str,
        content: Content,
        *,
        attachments: Iterable[Attachment] | None = None,
        **options: Any,
    ) -> Reply:
        """Branch with new content. A reply is continued from it; any other message is answered."""
        message = self.branch(message_id, content, attachments=attachments)
        return self._generate(model, message.id, resume=message.role == "assistant", **options)

    def regenerate(self, model: ChatModel, message_id: str | None = None, **options: Any) -> Reply:
        """Write another version of a reply, by default the last."""
        return self._generate(model, self._reply(message_id, "regenerate").parent, **options)

    def resume(self, model: ChatModel, **options: Any) -> Reply:
        """Continue the last reply where it was cut off."""
        return self._generate(model, self._reply(None, "resume").id, resume=True, **options)

    def _reply(self, message_id: str | None, verb: str) -> Message:
        message_id = message_id or self.leaf
        if message_id is None or self[message_id].role != "assistant":
            raise OptionError(f"There is no reply here to {verb}. Use send or reply first.")
        return self[message_id]

    async def _fit(
        self, model: ChatModel, last: str | None, options: Json, rewrite: Rewrite | None = None
    ) -> tuple[list[Json], Window]:
        options = {"literal_text": True, **options}
        shaping = {key: options[key] for key in _PROMPT_OPTIONS if key in options}
        limit = options.get("max_tokens", options.get("max_completion_tokens"))

        async def count(messages: list[Json]) -> int:
            return await model.count_tokens(messages, **shaping) if messages else 0

        max_tokens = limit if isinstance(limit, int) else None
        path, build = self._sendable(last, rewrite), partial(self._build, model)
        return await fit(path, build, count, n_ctx=model.n_ctx, max_tokens=max_tokens)

    def _sendable(self, last: str | None, rewrite: Rewrite | None) -> list[Message]:
        path = [m for m in self.path_to(last) if m.status != "refused" or m.id == last]
        return [rewrite(message) for message in path] if rewrite else path

    def _build(self, model: ChatModel, path: Sequence[Message]) -> list[Json]:
        return build_prompt(self.system, path, reader=model.name, unreadable=_unreadable(model))

    async def _prepare(
        self, model: ChatModel, last: str | None, options: Json, rewrite: Rewrite | None
    ) -> tuple[list[Json], Window]:
        if "stream" in options or options.get("n") not in (None, 1):
            raise OptionError(
                "A conversation streams one reply at a time, so it takes neither stream nor n. "
                "Call regenerate for another version."
            )
        files = self[last].attachments if last and self[last].role == "user" else ()
        try:
            if file := next((file for file in files if file.kind in _unreadable(model)), None):
                raise UnsupportedError(
                    f"{model.name} cannot read {file.kind} files, such as {file.name or 'this one'}"
                    ". Remove it from the message, or use a model that can, with its projector."
                )
            fitted = await self._fit(model, last, options, rewrite)
        except UnsupportedError:
            if any(file.kind != "text" for file in files):
                self._set_question(last, "refused")
            raise
        self._set_question(last, "complete")
        return fitted

    def _set_question(self, last: str | None, status: Status) -> None:
        if not (last and last in self and self[last].role == "user"):
            return
        # A question that has an answer stays in later prompts, whatever another model makes of it.
        answered = any(not self[child].empty for child in self._children.get(last, ()))
        if self[last].status != status and not (answered and status == "refused"):
            self.update(last, status=status)

    async def _generate(
        self,
        model: ChatModel,
        last: str | None,
        *,
        resume: bool = False,
        on_update: OnUpdate | None = None,
        rewrite: Rewrite | None = None,
        **options: Any,
    ) -> Reply:
        notify = on_update or (lambda reply: None)
        selected = self.leaf
        reply: Message | None = None
        calls: tuple[Json, ...] = ()
        await self._save_quietly()
        saving: asyncio.Future[None] | None = None
        try:
            messages, window = await self._prepare(model, last, options, rewrite)
            reply = self[last] if resume and last else self.add("assistant", parent=last)
            calls = reply.tool_calls  # A resumed reply writes its calls anew.
            meta = {key: value for key, value in reply.meta.items() if key != "error"}
            meta |= {"model": model.name, "device": model.device, "context": asdict(window)}
            notify(reply := self.update(reply.id, status="streaming", meta=meta, tool_calls=()))
            options = {"cache_key": self.id, "literal_text": True, **options}
            stream = await model.create_chat_completion(messages, stream=True, **options)
            next_save = 0.0
            async with aclosing(stream):
                async for chunk in stream:
                    written = len(reply.text)
                    if reply.id not in self:
                        return
                    if not (fields := apply_chunk(self[reply.id], chunk, window)):
                        continue
                    notify(reply := self.update(reply.id, **fields))
                    # In the background, so that a slow disk does not slow the reply.
                    if time.monotonic() >= next_save and (saving is None or saving.done()):
                        saving = asyncio.ensure_future(self._save_quietly())
                        next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
                    if len(reply.text) > written:
                        yield reply.text[written:]
        except Exception as error:
            # A server may find the prompt too long where the estimate did not.
            if isinstance(error, ContextOverflowError) and (reply is None or reply.empty):
                self._set_question(last, "refused")
            if reply and reply.id in self:
                self.update(reply.id, status="error")
                self.annotate(reply.id, error=str(error))
            raise
        finally:
            if reply and reply.id in self:
                self.annotate(reply.id, device=model.device)  # A failing GPU may have been left.
                notify(self._settle(reply.id, selected, calls))
            await asyncio.shield(self.save())

    def _settle(self, reply_id: str, selected: str | None, calls: tuple[Json, ...]) -> Message:
        """Close a reply. One that ended early with nothing in it leaves no trace."""
        reply = self[reply_id]
        if reply.status == "streaming":
            reply = self.update(reply_id, status="stopped")
        ended_early = reply.status in ("stopped", "error")
        if ended_early and calls and not reply.tool_calls:
            reply = self.update(reply_id, tool_calls=calls)
        if ended_early and reply.empty and not self._children.get(reply_id):
            was_selected = self.leaf == reply_id
            self.remove(reply_id)
            if was_selected and selected is not None and selected in self:
                self.select(selected)
        return reply

    async def _save_quietly(self) -> None:
        # A full disk must not cut a reply short. The save that ends the reply reports it.
        with suppress(LlamatabError):
            await self.save()


def _unreadable(model: ChatModel) -> set[str]:
    """The kinds of attachment that a model cannot take. One that does not say may take any."""
    able = getattr(model, "capabilities", None)
    flags = {"image": "images", "audio": "audio"}
    return {kind for kind, flag in flags.items() if not getattr(able, flag, True)}


def title_for(message: Message) -> str:
    """The opening words of a message, or the name of its first file."""
    text = message.text.strip() or next((file.name for file in message.attachments), "")
    title = " ".join(text[: 4 * _TITLE_LENGTH].split())
    if len(title) <= _TITLE_LENGTH:
        return title
    return title[:_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"
