"""A pasted llama.cpp command line, as a model and options."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import OptionError
from .check import LOAD_OPTIONS, REQUEST_OPTIONS, check_load, check_request
from .kinds import SWITCH_WORDS, Switch, closest
from .option import Option, brief
from .set_aside import SET_ASIDE
from .shell_words import shell_words

_OPTIONS = {
    flag: option
    for option in (*LOAD_OPTIONS.values(), *REQUEST_OPTIONS.values())
    for flag in f"{option.flags} {option.off_flags}".split()
}
_ASIDE = {
    marked.rstrip(":?"): (marked, reason)
    for reason, flags in SET_ASIDE.items()
    for marked in flags.split()
}
OTHER_FLAGS = {
    "-m --model": "the model, by its file's name",
    "-mu --model-url": "the model, by its URL",
    "-hf -hfr --hf-repo": "the model, from Hugging Face",
    "-hff --hf-file": "the file within that repository",
    "-hfd -hfrd --hf-repo-draft --spec-draft-hf": "draft_model, from Hugging Face",
    "-sys --system-prompt": "the system prompt",
    "-dev --device": "device: none means the CPU",
    "--rope-scale": "1 / rope_freq_scale",
    "--rerank --reranking": "pooling_type rank",
}
_FIRST_SPELLING = {flag: flags.split()[0] for flags in OTHER_FLAGS for flag in flags.split()}
KNOWN_FLAGS = frozenset((*_OPTIONS, *_ASIDE, *_FIRST_SPELLING))


class SetAside(NamedTuple):
    flag: str
    reason: str


@dataclass
class CommandLine:
    """Use it as `llamatab.load(source, **load)`, then pass `**request` with each request."""

    source: str | None = None
    system: str | None = None
    load: dict[str, Any] = field(default_factory=dict)
    request: dict[str, Any] = field(default_factory=dict)
    set_aside: list[SetAside] = field(default_factory=list)
    """Each flag that was understood but has no effect here."""


def parse_command_line(command: str) -> CommandLine:
    """Read a `llama-server` or `llama-cli` command. Values are valid options, and plain JSON."""
    before, words = shell_words(command)
    parser = _Parser(words)
    parser.result.set_aside += (
        SetAside(word.partition("=")[0], "A tab has no environment. Use the matching flag.")
        for word in before
        if re.match(r"[A-Z_]+=", word)
    )
    return parser.parse()


class _Parser:
    def __init__(self, words: list[str]) -> None:
        self.words = deque(words)
        self.result = CommandLine()
        self.flag_of: dict[str, str] = {}
        self.hub_file: str | None = None

    def parse(self) -> CommandLine:
        while self.words:
            flag = self._next_flag()
            if flag in _OPTIONS:
                self._read_option(flag, _OPTIONS[flag])
            elif flag in _ASIDE:
                self._set_aside(flag)
            else:
                self._read_other(flag)
        self._settle()
        check_load(self.result.load)
        check_request(self.result.request)
        return self.result

    def _next_flag(self) -> str:
        word = self.words.popleft()
        if not word.startswith("-"):
            raise OptionError(f"{brief(word)} belongs to no flag. Quote a value that has spaces.")
        flag, equals, value = word.partition("=")
        flag = flag.replace("_", "-")
        if flag not in KNOWN_FLAGS:
            match = closest(flag, sorted(KNOWN_FLAGS))
            hint = f"Did you mean {match}?" if match else "Remove it."
            raise OptionError(f"{brief(flag)} is not a flag that llamatab knows. {hint}")
        if equals:
            self.words.appendleft(value)
        return flag

    def _argument(self, flag: str) -> str:
        if not self.words or self.words[0] in KNOWN_FLAGS:
            raise OptionError(f"{flag} needs a value after it.")
        return self.words.popleft()

    def _switch_word(self) -> str:
        follows = self.words and self.words[0].lower() in (*SWITCH_WORDS, "auto")
        return self.words.popleft().lower() if follows else "on"

    def _set(self, flag: str, name: str, value: Any) -> None:
        target = self.result.load if name in LOAD_OPTIONS else self.result.request
        self.flag_of[name] = flag
        target[name] = value
        if value is None:
            del target[name]

    def _read_option(self, flag: str, option: Option) -> None:
        if isinstance(option.kind, Switch):
            text = "off" if flag in option.off_flags.split() else self._switch_word()
        else:
            text = self._argument(flag)
        so_far = (self.result.load | self.result.request).get(option.name, [])
        value: Any
        match option.name:
            case "dry_sequence_breakers" if text == "none":
                value = []
            case "stop" | "dry_sequence_breakers":
                value = [*so_far, _unescape(text)]
            case "logit_bias":
                value = [*so_far, _bias(flag, text)]
            case "kv_overrides":
                value = ",".join(filter(None, [so_far, text]))
            case "lora":
                value = [*so_far, *self._adapters(flag, text)]
            case "mmproj" | "draft_model":
                value = _file_source(text)
            case _:
                value = option.read(text, flag)
        if value is not None:
            option.check(value, flag)
        self._set(flag, option.name, value)

    def _adapters(self, flag: str, text: str) -> list[list[Any]]:
        if flag == "--lora":
            return [[_file_source(path), 1.0] for path in text.split(",")]
        if not re.search(r":[-+.\d]+$", text):
            text += f":{self._argument(flag)}"  # Older builds take the scale as a second word.
        entries = (entry.rpartition(":") for entry in text.split(","))
        return [[_file_source(path), _number(flag, scale)] for path, _, scale in entries]

    def _set_aside(self, flag: str) -> None:
        marked, reason = _ASIDE[flag]
        for _ in range(marked.count(":")):
            self._argument(flag)
        if marked.endswith("?"):
            self._switch_word()
        self.result.set_aside.append(SetAside(flag, reason))

    def _read_other(self, flag: str) -> None:
        meaning = _FIRST_SPELLING[flag]
        text = "" if meaning == "--rerank" else self._argument(flag)
        match meaning:
            case "-m" | "-mu":
                self.result.source = _file_source(text)
            case "-hf":
                self.result.source = f"hf:{text}"
            case "-hff":
                self.hub_file = text
            case "-hfd":
                self._set(flag, "draft_model", f"hf:{text}")
            case "-sys":
                self.result.system = _unescape(text)
            case "-dev":
                self._set(flag, "device", "cpu" if text == "none" else "auto")
            case "--rope-scale":
                factor = LOAD_OPTIONS["rope_freq_scale"].read(text, flag)
                self._set(flag, "rope_freq_scale", factor and 1 / factor)
            case "--rerank":
                self._set(flag, "pooling_type", "rank")

    def _settle(self) -> None:
        result = self.result
        if self.hub_file:
            if not (result.source or "").startswith("hf:"):
                raise OptionError("--hf-file needs the repository too: add -hf owner/repo.")
            repository = str(result.source).split(":")[1]
            result.source = f"https://huggingface.co/{repository}/resolve/main/{self.hub_file}"
        idle = {}
        if "draft_model" not in result.load:
            idle = {name: "There is no draft model." for name in result.load if "draft" in name}
        if result.load.get("device") == "cpu" and "n_gpu_layers" in result.load:
            idle["n_gpu_layers"] = "The command asks for no GPU."
        for name, reason in idle.items():
            del result.load[name]
            result.set_aside.append(SetAside(self.flag_of[name], reason))


def _file_source(text: str) -> str:
    """A URL stays whole. A path becomes the name that its file has once it is in the store."""
    if "://" in text:
        return text
    return re.sub(r"(?i)(-\d{5}-of-\d{5})?\.gguf$", "", re.split(r"[/\\]", text)[-1])


def _unescape(text: str) -> str:
    escapes = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"""\\([nrt'"\\])""", lambda match: escapes.get(match[1], match[1]), text)


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"{flag} needs a number where it has {brief(text)}.") from None


def _bias(flag: str, text: str) -> list[Any]:
    match = re.fullmatch(r"([0-9]{1,9})([+-].+)", text)
    if not match:
        raise OptionError(f"{flag} takes a token id and a bias, as in 15043+1, not {brief(text)}.")
    return [int(match[1]), False if match[2] == "-inf" else _number(flag, match[2])]
