"""A command as people paste it, from any shell or web page, split into its arguments."""

import re
import shlex
from itertools import takewhile

from ..errors import OptionError

MAX_LENGTH = 100_000

_WINDOWS = re.compile(r"\.exe\b|[\^`][ \t]*\n|\b[A-Za-z]:\\|\w\\[\w.-]+\.gguf")
_PROGRAM = re.compile(r"(^|[/\\])(llama(-\w+)?|main|server)(\.exe)?$|llama\.cpp:")
_END_OF_COMMAND = re.compile(r"[12&]?>>?(&[12]|[\w/.~-]*)|\|{1,2}|&{1,2}|;")
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*\""""


def shell_words(command: str) -> tuple[list[str], list[str]]:
    """The words before the program's name (such as variables), and those after it."""
    if len(command) > MAX_LENGTH:
        raise OptionError(
            f"The command has {len(command):,} characters, and the limit is {MAX_LENGTH:,}."
        )
    try:
        words = shlex.split(_as_posix(command))
    except ValueError as error:
        raise OptionError(f"The command cannot be read: {error}. Check its quotes.") from None
    before: list[str] = []
    if words and not words[0].startswith("-"):
        program = next((at for at, word in enumerate(words) if _PROGRAM.search(word)), 0)
        before, words = words[:program], words[program + 1 :]
        if words[:1] in (["serve"], ["cli"]):
            del words[0]
    return before, list(takewhile(lambda word: not _END_OF_COMMAND.fullmatch(word), words))


def _as_posix(command: str) -> str:
    text = re.sub(r"\r\n?", "\n", command.lstrip("\ufeff"))
    text = re.sub(r"(?m)^[ \t]*```.*$", "", text).strip()
    if _WINDOWS.search(text):
        # There, a backslash is part of a path unless it stands before a quote or ends a line.
        text = re.sub(r"""('[^']*')|\\(?!"|[ \t]*\n)""", lambda m: m[1] or "\\\\", text)
    outside_quotes = (
        (r"(?:^|(?<=\s))#.*", ""),
        (r"[\\^`][ \t]*(?:\n|$)|(?<=\s)\\(?= +-)|\u00a0", " "),
        (r"(?<=\s)[\u2013\u2014]-?(?=[a-z])", "--"),
        (r"[\u201c\u201d]", '"'),
        (r"[\u2018\u2019]", "'"),
    )
    for pattern, replacement in outside_quotes:
        text = _replace_unquoted(text, pattern, replacement)
    return text


def _replace_unquoted(text: str, pattern: str, replacement: str) -> str:
    return re.sub(rf"({_QUOTED}|\\['\"])|{pattern}", lambda match: match[1] or replacement, text)
