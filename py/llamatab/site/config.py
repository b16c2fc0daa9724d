"""What a publisher chooses for a site, and the TOML file that holds it."""

import dataclasses
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llamatab import options
from llamatab.errors import OptionError
from llamatab.formats.text import decode

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_LISTS = ("models", "links", "processors", "questions")
_MAX_TEXT_BYTES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class SiteConfig:
    title: str = "llamatab"
    system: str | None = None
    """None means no system prompt, unless the site opens with the starter model."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Default request and load options."""
    models: tuple[str, ...] | None = None
    """Sources of the models that the site carries. None means the starter, unless it has links."""
    projector: str | None = None
    """The mmproj file of the first bundled model."""
    links: tuple[str, ...] = ()
    """Sources that visitors' browsers fetch from elsewhere."""
    processors: tuple[Path, ...] = ()
    max_file_size: int | None = None
    documents: Path | None = None
    """A folder whose files every chat searches."""
    questions: tuple[str, ...] = ()
    """An empty chat offers them."""


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([kmg]i?|)b?", text.strip().lower())
    if not match:
        raise OptionError(f"{text!r} is not a size. Write it like 25MiB, 100MB or 26214400.")
    return int(float(match[1]) * _UNITS[match[2]])


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_TEXT_BYTES:
            raise OptionError(f"{path} is larger than {_MAX_TEXT_BYTES:,} bytes. Check the path.")
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def checked_settings(settings: dict[str, Any]) -> dict[str, Any]:
    if "api_key" in settings:
        raise OptionError("settings.api_key would be published to every visitor. Remove it.")
    load = {name: value for name, value in settings.items() if name in options.LOAD_OPTIONS}
    request = {name: value for name, value in settings.items() if name not in load}
    options.check_load(load)
    options.check_request(request)
    return settings


def _typed(path: Path, key: str, value: object) -> Any:
    """One entry of the file as `SiteConfig` holds it. Paths start at the file's folder."""

    def near(source: str) -> str:
        beside = path.parent / Path(source).expanduser()
        return str(beside) if "://" not in source and beside.exists() else source

    match key, value:
        case ("title" | "system", str()) | ("settings", dict()):
            return value
        case "projector", str(source):
            return near(source)
        case "documents", str(folder):
            return path.parent / Path(folder).expanduser()
        case "max_file_size", str() | int():
            return parse_size(str(value))
        case _, list(items) if key in _LISTS and all(type(item) is str for item in items):
            if key == "processors":
                return tuple(path.parent / Path(item).expanduser() for item in items)
            return tuple(map(near, items) if key == "models" else items)
    keys = [entry.name for entry in dataclasses.fields(SiteConfig)]
    if key not in keys:
        raise OptionError(f"{path} has the unknown key {key!r}. The keys are {', '.join(keys)}.")
    lists = dict.fromkeys(_LISTS, "a list of strings")
    expected = (lists | {"settings": "a table"}).get(key, "a string")
    raise OptionError(f"In {path}, {key} is {value!r}. It must be {expected}.")


def read_config(path: Path) -> SiteConfig:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}.") from error
    return SiteConfig(**{key: _typed(path, key, value) for key, value in table.items()})
