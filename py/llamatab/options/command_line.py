"""A pasted llama.cpp command line, as a model and options."""

from __future__ import annotations

import math
import re
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import OptionError
from .check import LOAD_OPTIONS, REQUEST_OPTIONS, check_load, check_request
from .kinds import SWITCH_WORDS, Switch, closest
from .option import Option, brief
from .set_aside import SET_ASIDE
from .shell_words import Computed, Quoted, shell_words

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
# Values that llama.cpp takes, and that the option of the same meaning does not.
_FOREIGN_VALUES = {
    "cache_type_k": "bf16|iq4_nl",
    "cache_type_v": "bf16|iq4_nl",
    "reasoning_format": "deepseek-legacy",
    "max_tokens": "0|-2",
    "n_threads": "0",
    "n_ubatch": "0",
    "draft_max": "0",
}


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
    """Each flag that has no effect here."""


def parse_command_line(command: str) -> CommandLine:
    """Read a `llama-server` or `llama-cli` command. Values are valid options, and plain JSON."""
    before, words = shell_words(command, _takes_value)
    parser = _Parser(words)
    parser.result.set_aside += (
        SetAside(word.partition("=")[0], "A tab has no environment. Use the matching flag.")
        for word in before
        if re.match(r"[A-Z_]+=", word)
    )
    return parser.parse()


def _takes_value(flag: str) -> bool:
    if flag in _OPTIONS:
        return not isinstance(_OPTIONS[flag].kind, Switch)
    if flag in _ASIDE:
        return _ASIDE[flag][0].endswith(":")
    return _FIRST_SPELLING.get(flag, "--rerank") != "--rerank"


class _Parser:
    def __init__(self, words: list[str]) -> None:
        self.words = deque(words)
        self.result = CommandLine()
        self.flag_of: dict[str, str] = {}
        self.hub_file: str | None = None

    def parse(self) -> CommandLine:
        while self.words:
            flag = self._next_flag()
            if flag in _ASIDE:
                self._set_aside(flag)
            elif flag not in KNOWN_FLAGS:
                self._skip_unknown(flag)
            elif _takes_value(flag) and self.words and isinstance(self.words[0], Computed):
                reason = f"A tab has no shell to work out {brief(self.words.popleft())}."
                self.result.set_aside.append(SetAside(flag, f"{reason} Write the value itself."))
            elif flag in _OPTIONS:
                self._read_option(flag, _OPTIONS[flag])
            else:
                self._read_other(flag)
        self._settle()
        check_load(self.result.load)
        check_request(self.result.request)
        return self.result

    def _next_flag(self) -> str:
        word = self.words.popleft()
        if isinstance(word, Computed):
            return word
        if not word.startswith("-"):
            raise OptionError(f"{brief(word)} belongs to no flag. Quote a value that has spaces.")
        flag, equals, value = word.partition("=")
        if equals:
            self.words.appendleft(Quoted(value))
        # A dash on a web page may have been one hyphen or two.
        name = flag.replace("_", "-").lstrip("-")
        return next((each for each in (f"--{name}", f"-{name}") if each in KNOWN_FLAGS), flag)

    def _skip_unknown(self, flag: str) -> None:
        """llama.cpp gains flags every week, so only what looks like a slip is an error."""
        match = closest(flag, sorted(KNOWN_FLAGS))
        ours, theirs = Counter(flag), Counter(match or "")
        if flag.startswith("--") and match and (ours - theirs | theirs - ours).total() <= 1:
            raise OptionError(f"{brief(flag)} is not a flag of llama.cpp. Did you mean {match}?")
        while self.words and (
            isinstance(self.words[0], Quoted) or not re.match("--?[a-zA-Z]", self.words[0])
        ):
            self.words.popleft()
        hint = f" Did you mean {match}?" if match else ""
        self.result.set_aside.append(SetAside(flag, f"llamatab does not know it.{hint}"))

    def _argument(self, flag: str) -> str:
        word = self.words.popleft() if self.words else flag
        if word in KNOWN_FLAGS and not isinstance(word, Quoted):
            raise OptionError(f"{flag} needs a value after it.")
        return str(word)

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
        if option.name in _FOREIGN_VALUES and re.fullmatch(_FOREIGN_VALUES[option.name], text):
            reason = f"Here it takes {option.kind.expects}, and not {text}."
            self.result.set_aside.append(SetAside(flag, reason))
            return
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
        if result.load.get("n_ubatch", 0) > result.load.get("n_batch", math.inf):
            result.load["n_ubatch"] = result.load["n_batch"]  # As llama.cpp does.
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
