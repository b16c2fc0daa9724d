"""Chat prompts from the `conv_template` of an MLC model's config."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .. import wording
from ..protocol import Json

# How models that think are told not to: the reply is begun with an empty thought.
NO_THOUGHT = "<think>\n\n</think>\n\n"
END_THOUGHT = "\n</think>\n\n"


def opens_thought(template: Json) -> bool:
    return wording.opens_thought(render(template, [])[-1])


def render(template: Json, messages: Sequence[Json]) -> list[str]:
    """The prompt, in the parts that web-llm tokenizes one by one.

    A last message from the assistant is left open, to be continued.
    """
    instructions = [_text(message) for message in messages if message["role"] == "system"]
    system = "\n\n".join(instructions) if instructions else template.get("system_message", "")
    if system or template.get("render_empty_system_message", True):
        system = template.get("system_template", "").replace("{system_message}", system)
    turns = _turns(template, messages)
    opening = turns.pop()[1] if turns and turns[-1][0] == "assistant" else ""
    names, separators = template["roles"], template["seps"]
    # Only a new reply begins with an open thought. Earlier ones hold just their answers.
    if wording.opens_thought(fresh := names["assistant"]):
        names = names | {"assistant": fresh.rstrip().removesuffix("<think>").removesuffix("\n")}
    parts = [system] if system else []
    for index, (role, text) in enumerate(turns):
        nameless = index == 0 and system and template.get("add_role_after_system_message") is False
        header = "" if nameless else names[role] + _separator(template, "role_content_sep")
        frame = (template.get("role_templates") or {}).get(role) or f"{{{role}_message}}"
        body = frame.replace("{function_string}", "").replace(f"{{{role}_message}}", text, 1)
        parts.append(header + body + separators[index % len(separators)])
    gap = _separator(template, "role_content_sep" if opening else "role_empty_sep")
    return [*parts, (names["assistant"] if opening else fresh) + gap + opening]


def _turns(template: Json, messages: Sequence[Json]) -> list[tuple[str, str]]:
    """Roles and texts, merged where a role repeats: some formats rely on strict alternation."""
    turns: list[tuple[str, str]] = []
    for message in messages:
        if message["role"] == "system":
            continue
        role = message["role"] if message["role"] in template["roles"] else "user"
        earlier = [turns.pop()[1]] if turns and turns[-1][0] == role else []
        turns.append((role, "\n\n".join([*earlier, _text(message)])))
    return turns


def _text(message: Json) -> str:
    content = message.get("content") or ""
    texts = [content] if isinstance(content, str) else [part["text"] for part in content]
    # Calls that another engine made earlier in the chat explain the results that follow them.
    calls = [json.dumps(call["function"]) for call in message.get("tool_calls", ())]
    return "\n".join(filter(None, texts + calls))


def _separator(template: Json, name: str) -> str:
    value = template.get(name)
    return ": " if value is None else str(value)
