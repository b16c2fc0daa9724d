"""`llamatab run`."""

import argparse
import json
import os
import signal
import symtable
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from llamatab.errors import FormatError, UnsupportedError
from llamatab.formats.script import read_header
from llamatab.site.config import read_text
from llamatab.site.headless.files import SharedFiles, absolute, imported_by, in_tab, named_by
from llamatab.site.headless.tab import open_tab
from llamatab.site.models.sources import STARTER
from llamatab.site.runtime import shared_files

_BROKEN_PIPE = 141


def main(arguments: Sequence[str]) -> int:
    """`arguments` are those after `llamatab run`."""
    parser = argparse.ArgumentParser(
        prog="llamatab run",
        usage="%(prog)s script.py [--model SOURCE]... [--file PATH]... [-- ARGS]",
        description="Runs a script in a headless tab. It gets ARGS, and the files that they name.",
    )
    add = parser.add_argument
    add("script", type=Path, help="top-level await works in it")
    add(
        "--model",
        action="append",
        default=[],
        metavar="SOURCE",
        help="a GGUF path, a URL or hf:owner/repo[:quant or file]; repeatable",
    )
    add(
        "--file",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a further file or folder that the script may read and write",
    )
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags, unknown = parser.parse_known_args(arguments[:end])
    if unknown:
        parser.error(f"put -- before the script's own arguments: {' '.join(unknown)}")
    return run_script(flags.script, arguments[end + 1 :], models=flags.model, paths=flags.file)


def run_script(
    script: Path, arguments: Sequence[str], *, models: Sequence[str], paths: Sequence[Path]
) -> int:
    """Runs the script in a headless tab, and returns its exit status."""
    source = read_text(script)
    _check_python(read_header(source).requires_python)
    needs_model = expects_model(source)
    if not models and (needs_model or STARTER in source):
        models = [STARTER]
    folder = absolute(script).parent
    code = imported_by(script, [folder])
    files = SharedFiles(code, [*paths, *named_by(arguments)])
    job = {
        "source": source,
        "filename": in_tab(script),
        "code": [in_tab(path) for path in code[1:]],
        "path": [in_tab(folder)],
        "argv": [str(script), *arguments],
        "needs_model": needs_model,
    }
    # A shell starts a background job with SIGINT ignored, and `kill` must let it clean up too.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with open_tab(models) as tab:
            return int(tab.run(job, files)["status"])
    except BrokenPipeError:
        # As under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    finally:
        for stray in files.strays:
            print(
                f"llamatab: The script wrote {stray.name}, which you did not name or which cannot "
                f"be written, so it is in {stray.parent}. Name it with --file to have it in place.",
                file=sys.stderr,
            )


def expects_model(source: str) -> bool:
    """Whether the script uses the name `model` as the console provides it, and never sets it."""
    try:
        tables = [symtable.symtable(source, "script", "exec")]
    except (SyntaxError, ValueError):
        return False
    for table in tables:
        tables += table.get_children()
    uses = [table.lookup("model") for table in tables if "model" in table.get_identifiers()]
    uses = [use for use in uses if use.is_global()]
    return bool(uses) and not any(use.is_assigned() or use.is_imported() for use in uses)


def _check_python(wanted: str) -> None:
    if not wanted:
        return
    lock = json.loads(shared_files()["runtime/pyodide/pyodide-lock.json"].read_bytes())
    try:
        versions = SpecifierSet(wanted)
    except InvalidSpecifier:
        raise FormatError(f'requires-python is {wanted!r}. Write it like ">=3.12".') from None
    if (version := lock["info"]["python"]) not in versions:
        raise UnsupportedError(
            f"The script requires Python {wanted}, and the tab has {version}. Widen the range."
        )
