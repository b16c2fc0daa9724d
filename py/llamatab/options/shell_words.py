"""A command as people paste it, from any shell or web page, split into its arguments."""

import re
import shlex
from collections.abc import Callable, Iterator

from ..errors import OptionError

MAX_LENGTH = 100_000

_WINDOWS = re.compile(r"\.exe\b|[\^`][ \t]*\n|\b[A-Za-z]:\\|\w\\[\w.-]+\.gguf")
_PROGRAM = re.compile(r"(^|[/\\])(llama(-\w+)*|main|server)(\.exe)?$|(?P<image>llama\.cpp:)")
_MODEL_FLAG = re.compile(r"(-m|-mu|-hf|-hfr|--model|--model-url|--hf-repo)(=.*)?")
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*\""""
# A shell would split `<|im_end|>`, `(up|down)`, `?a=1&b=2` and `top_k;min_p`, but web pages print
# them without quotes.
_WORD = rf"""(?:
    {_QUOTED} | \\. | \$\([^()]*\) | `[^`\n]*` | \([^\s()]*\) | <[^\s<>]+> | &(?=\w+=)
    | ;(?=(?:dry|top_\w+|typ\w+|min_p|xtc|temp\w*|penalties|infill|adaptive_p)\b)
    | [^\s;&|<>()]
)+"""
_TOKEN = re.compile(
    rf"(?P<redirect>[\d&*]?>>?&?|<(?![^\s<>]+>)<*) | (?P<word>{_WORD}) | [;&|()\n]",
    re.VERBOSE | re.DOTALL,
)
_COMPUTED = re.compile(r"""("?)(\$\(.*\)|`.*`|\$\{[^{}]*\}|\$[A-Za-z_][\w:]*|%\w+%)\1""", re.DOTALL)
# What word processors and web pages make of a hyphen.
_DASHES = "\u2010-\u2015\u2212\uff0d"


class Quoted(str):
    """A word that is a value, whatever it looks like."""


class Computed(str):
    """A word that the shell would replace, such as `$MODEL` or `$(nproc)`."""


def shell_words(command: str, takes_value: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """The words before llama.cpp's program (such as variables), and its arguments."""
    if len(command) > MAX_LENGTH:
        raise OptionError(
            f"The command has {len(command):,} characters, and the limit is {MAX_LENGTH:,}."
        )
    commands = list(_commands(_as_posix(command), takes_value))
    if not commands:
        return [], []
    number, start = min(_starts(commands))[1:]
    before = [word for words in commands[:number] for word in words] + commands[number][:start]
    arguments = commands[number][start:]
    return before, arguments[1:] if arguments[:1] in (["serve"], ["cli"]) else arguments


def _starts(commands: list[list[str]]) -> Iterator[tuple[tuple[bool, ...], int, int]]:
    """Where the arguments may start, each with its doubts: a script also builds and copies."""
    for number, words in enumerate(commands):
        has_model = any(map(_MODEL_FLAG.fullmatch, words))
        has_flags = any(word.startswith("-") for word in words)
        yield (not has_model, not has_flags, True), number, int(not words[0].startswith("-"))
        for at, word in enumerate([] if words[0].startswith("-") else words):
            if program := _PROGRAM.search(word):
                is_value = at > 0 and words[at - 1].startswith("-") and not program["image"]
                yield (not has_model, not has_flags, False, is_value, at > 0), number, at + 1


def _commands(text: str, takes_value: Callable[[str], bool]) -> Iterator[list[str]]:
    words: list[str] = []
    line_ended = redirected = False
    for token in _TOKEN.finditer(text):
        if token["redirect"]:
            redirected = True
        elif token[0] == "\n":
            line_ended = True
        # Before the program or a flag, ">" is rather the end of a prompt.
        elif redirected and token["word"] and not _starts_command(_word(token[0])):
            redirected = False
        else:
            word = _word(token[0]) if token["word"] else None
            # Pages often lose the backslashes that join a command's lines.
            if words and (
                word is None or (line_ended and not (word[:1] == "-" or takes_value(words[-1])))
            ):
                yield words
                words = []
            words += [] if word is None else [word]
            line_ended = redirected = False
    if words:
        yield words


def _starts_command(word: str) -> bool:
    return word.startswith("-") or _PROGRAM.search(word) is not None


def _word(written: str) -> str:
    if _COMPUTED.fullmatch(written):
        return Computed(written.strip('"'))
    name = re.match(rf"[-{_DASHES}][-\w.{_DASHES}]*", written)
    if name:
        written = re.sub(f"[{_DASHES}]", "-", name[0]) + written[name.end() :]
    try:
        word = " ".join(shlex.split(written))
    except ValueError as error:
        raise OptionError(f"The command cannot be read: {error}. Check its quotes.") from None
    return Quoted(word) if written[0] in "'\"" else word


def _as_posix(command: str) -> str:
    text = re.sub(r"\r\n?", "\n", command.lstrip("\ufeff"))
    text = re.sub(r"(?m)^[ \t]*```.*$", "", text).strip()
    if _WINDOWS.search(text):
        # There, a backslash is part of a path unless it stands before a quote or ends a line.
        text = re.sub(r"""('[^']*')|\\(?!"|[ \t]*\n)""", lambda m: m[1] or "\\\\", text)
    outside_quotes = (
        (r"(?:^|(?<=\s))#.*", ""),
        (r"[\\^`][ \t]*(?:\n|$)|(?<=\s)\\(?= +-)|\u00a0", " "),
        (r"[\u201c\u201d]", '"'),
        (r"[\u2018\u2019]", "'"),
    )
    for pattern, replacement in outside_quotes:
        text = _replace_unquoted(text, pattern, replacement)
    return text


def _replace_unquoted(text: str, pattern: str, replacement: str) -> str:
    return re.sub(rf"({_QUOTED}|\\['\"])|{pattern}", lambda match: match[1] or replacement, text)
