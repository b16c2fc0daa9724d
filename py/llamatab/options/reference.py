"""The reference page. `python -m llamatab.options.reference docs/options.md` rewrites it."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .command_line import OTHER_FLAGS
from .load_table import LOAD_GROUPS
from .option import Group, Option
from .refused import REFUSED_AT_LOAD, REFUSED_IN_REQUESTS, Refusal
from .request_table import REQUEST_GROUPS
from .set_aside import SET_ASIDE
from .shapes import TEMPLATE_NAMES

MARKER = "<!-- The rest is written by: python -m llamatab.options.reference docs/options.md -->"


def updated(page: str) -> str:
    """Keep the page's prose, and write everything below the marker afresh."""
    at_load = ", ".join(group.title for group in REQUEST_GROUPS if group.at_load)
    sections = [
        page.partition(MARKER)[0] + MARKER,
        "## Request options",
        f"`load` takes these groups too, as defaults for every request: {at_load}.",
        *map(_group, REQUEST_GROUPS),
        "## Load options",
        *map(_group, LOAD_GROUPS),
        "### Built-in chat templates",
        _code(TEMPLATE_NAMES),
        "## Refused options",
        "These raise `UnsupportedError`, unless the value asks for what happens anyway. Those that "
        "could not change a reply take any value, and give a warning.",
        "### In a request",
        _refusals(REFUSED_IN_REQUESTS),
        "### At load",
        _refusals(REFUSED_AT_LOAD),
        "## Other flags",
        _table(
            ("Flags", "Give"), [(_code(flags.split()), to) for flags, to in OTHER_FLAGS.items()]
        ),
        "### Flags that are set aside",
        _table(
            ("Why", "Flags"),
            [
                (reason, _code(flag.rstrip(":?") for flag in flags.split()))
                for reason, flags in SET_ASIDE.items()
            ],
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    escaped = ([cell.replace("|", "\\|").replace("*", "\\*") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _group(group: Group) -> str:
    heads = ("Option", "Meaning", "Value", "Default", "Also spelt")
    return f"### {group.title}\n\n{_table(heads, map(_row, group.options))}"


def _row(option: Option) -> Sequence[str]:
    only = {None: "", "chat": " Chat only.", "completion": " Raw completion only."}[option.only]
    spellings = f"{option.aliases} {option.flags} {option.off_flags}".split()
    name = f"`{option.name}`"
    return name, option.help + only, option.kind.expects, option.default, _code(spellings)


def _refusals(refusals: Iterable[Refusal]) -> str:
    rows = [
        (_code(each.names.split()), each.reason, "any" if each.inert else _code(each.harmless))
        for each in refusals
    ]
    return _table(("Option", "Why", "Accepted"), rows)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(updated(path.read_text("utf-8")), "utf-8")
