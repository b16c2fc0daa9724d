"""Reads the PEP 723 header of a script."""

import re
from typing import NamedTuple

from ..errors import FormatError

_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)
# A script may name llamatab for the sake of other runners. Wherever we run it, that is present.
_OURSELVES = re.compile(r"\s*llamatab(?![\w.-])", re.IGNORECASE)


class Header(NamedTuple):
    dependencies: tuple[str, ...] = ()
    index_urls: tuple[str, ...] = ()
    """From `[tool.llamatab]`. Without any, micropip asks PyPI."""
    requires_python: str = ""


def read_header(source: str) -> Header:
    source = source.replace("\r\n", "\n")
    openings = len(re.findall(r"^# /// script[ \t]*$", source, re.MULTILINE))
    if not openings:
        return Header()
    block = _BLOCK.search(source)
    if not block or openings > 1:
        raise FormatError(
            'A script has one header: "# /// script", lines that start with "# ", then "# ///".'
        )
    import tomllib

    try:
        table = tomllib.loads("\n".join(line[2:] for line in block[1].split("\n")))
    except tomllib.TOMLDecodeError as error:
        raise FormatError(f'The "# /// script" header is not valid TOML: {error}.') from None
    match table:
        case {"tool": {"llamatab": {"index-urls": index_urls}}}:
            pass
        case _:
            index_urls = []
    listed = _strings(table.get("dependencies", []), "dependencies")
    return Header(
        tuple(each for each in listed if not _OURSELVES.match(each)),
        _strings(index_urls, "index-urls"),
        str(table.get("requires-python", "")),
    )


def _strings(value: object, key: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise FormatError(f'The header has {key} = {value!r:.60}. Write a list: {key} = ["..."].')
    return tuple(value)
