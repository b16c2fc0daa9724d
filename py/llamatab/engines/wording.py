"""The one place that reads other programs' words: their logs, errors and chat templates.

Everything else decides on the types and flags that these functions return. When an engine is
upgraded, this is the file to compare with it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..errors import ContextOverflowError, EngineError, LlamatabError, OptionError
from ..platform.engines import WebLlmError
from .protocol import GrammarDeadEnd, Json

Log = Sequence[tuple[str, str]]
"""The level and the text of each line that llama.cpp has logged."""


def prompt_too_long(tokens: int, n_ctx: int) -> ContextOverflowError:
    return ContextOverflowError(
        f"The prompt has {tokens:,} tokens, and the context holds {n_ctx:,}, "
        "the reply included. Shorten it, or load with a larger n_ctx."
    )


def refusal(error: Json, log: Log) -> LlamatabError:
    """What an error result from llama.cpp's server means."""
    message = str(error.get("message", error)).rstrip(".")
    if error.get("type") == "exceed_context_size_error":
        return prompt_too_long(error["n_prompt_tokens"], error["n_ctx"])
    if "too large to process" in message:
        return ContextOverflowError(f"The {message}. Shorten it, or load with a larger n_ctx.")
    if "Context size has been exceeded" in message or "not inside the current sub-batch" in message:
        return ContextOverflowError(
            "The context has no room for this reply beside the sequences that are open. "
            "Close some, or load with a larger n_ctx."
        )
    if cause := re.search(r"error parsing grammar: (.*)", _joined(log)):
        return OptionError(f"The grammar is not valid GBNF: {cause[1]:.200}. Correct it.")
    # llama.cpp does not sample from an empty choice: its grammar throws.
    kind = GrammarDeadEnd if "empty grammar stack" in message else EngineError
    return kind(f"The engine refused the request: {message}.")


def exception(log: Log) -> LlamatabError | None:
    """What a C++ exception was about, if the log tells."""
    if not (causes := " ".join(errors(log))):
        return None
    if raised := re.search(r"Jinja Exception: (.*)", causes):
        return EngineError(
            f"The model's chat template refused these messages: {raised[1]}. Change "
            'them to suit it, or load with chat_template="chatml".'
        )
    return EngineError(f"The engine refused the request: {causes}")


def errors(log: Log) -> list[str]:
    lines = (text.strip() for level, text in log if level == "error")
    return [text for text in lines if not text.startswith("Stack trace")]


def offloaded_layers(log: Log) -> int:
    found = re.search(r"offloaded (\d+)/\d+ layers", _joined(log))
    return int(found[1]) if found else 0


def _joined(log: Log) -> str:
    return "\n".join(text for _, text in log)


# Servers share no error codes, and web-llm throws plain errors.


def server_found_it_too_long(reason: str) -> bool:
    return bool(re.search(r"context.(size|length|window)|maximum context", reason, re.IGNORECASE))


def server_wants_newer_limit(reason: str) -> bool:
    return "max_completion_tokens" in reason


def webllm_lost_device(error: WebLlmError) -> bool:
    return error.name == "DeviceLostError" or "disposed" in str(error)


def webllm_could_not_download(error: WebLlmError) -> bool:
    # Safari's words for a failed fetch are "Load failed".
    return bool(re.search(r"fetch|network|^load failed", str(error), re.IGNORECASE))


# A template has to be judged before the engine starts, and so by its text.


def is_chatml(template: str) -> bool:
    """SmolVLM and Phi-4 borrow ChatML's opening marker for formats of their own."""
    return "<|im_start|>" in template and "<|im_end|>" in template and "<|im_sep|>" not in template


def shows_tool_calls(template: str) -> bool:
    return "tool_calls" in template


def may_reason(template: str) -> bool:
    return any(word in template.lower() for word in ("think", "reasoning"))


def opens_thought(text: str) -> bool:
    """Whether a prompt ends in an open thought, so that the reply holds only the closing tag."""
    return text.rstrip().endswith("<think>")


def call_opener(template: str) -> str:
    """The text with which a template begins a tool call, or "" if that is not known."""
    # The engine sees a call only if the line break after the tag is there too.
    text = template.replace("\\n", "\n")
    return next((tag for tag in ("<tool_call>\n", "<tool_call>") if tag in text), "")
