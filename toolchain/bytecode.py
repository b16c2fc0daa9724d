"""Bytecode for the browser's Python, which otherwise compiles every import at every start."""

import json
import tempfile
import zipfile
from pathlib import Path

from llamatab.browser.quick_imports import METHODS
from llamatab.errors import LlamatabError
from toolchain.checkout import run

RUNNER = Path(__file__).with_name("run-python.mjs")
_COMPILE = """
import json, py_compile

for line in open("/shared/jobs"):
    source, shown = json.loads(line)
    py_compile.compile(
        f"/shared/{source}",
        f"/shared/{source}c",
        shown,
        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
    )
"""
# These modules, with their imports, are what a page needs to start and to load a model.
_RECORD_METHODS = """
import pathlib, sys

sys.path.append("/shared/code.zip")
from llamatab.browser.quick_imports import record

methods = record("app.main", "llamatab.model", "llamatab.engines.llamacpp.engine")
pathlib.Path("/shared/methods").write_bytes(methods)
"""

Archive = dict[str, bytes]


def _run_python(code: str, folder: Path, stdlib: Path) -> None:
    given = {"code": code, "folder": str(folder), "stdlib": str(stdlib)}
    run("node", RUNNER, stdin=json.dumps(given))


def compile_sources(files: Archive, *, shown_under: str, stdlib: Path) -> Archive:
    """A `.pyc` for each `.py` in `files`. Tracebacks name them as lying in `shown_under`."""
    names = [name for name in files if name.endswith(".py")]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for index, name in enumerate(names):
            (folder / f"{index}.py").write_bytes(files[name])
        jobs = [json.dumps([f"{i}.py", f"{shown_under}/{name}"]) for i, name in enumerate(names)]
        (folder / "jobs").write_text("\n".join(jobs))
        _run_python(_COMPILE, folder, stdlib)
        outputs = {name: folder / f"{index}.pyc" for index, name in enumerate(names)}
        if failed := [name for name, path in outputs.items() if not path.exists()]:
            raise LlamatabError(f"These files have syntax errors: {', '.join(failed)}")
        return {f"{name}c": path.read_bytes() for name, path in outputs.items()}


def dataclass_methods(own_code: Archive, *, stdlib: Path) -> Archive:
    """The file that `llamatab.browser.quick_imports` needs beside our compiled code."""
    with tempfile.TemporaryDirectory() as scratch:
        write_zip(Path(scratch, "code.zip"), own_code)
        _run_python(_RECORD_METHODS, Path(scratch), stdlib)
        return {METHODS: Path(scratch, "methods").read_bytes()}


def without_sources(files: Archive, *, shown_under: str, stdlib: Path) -> Archive:
    """`files` with bytecode in place of each source, which halves the download."""
    data = {name: content for name, content in files.items() if not name.endswith(".py")}
    return data | compile_sources(files, shown_under=shown_under, stdlib=stdlib)


def read_zip(path: Path) -> Archive:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path: Path, files: Archive) -> None:
    """Equal files give equal bytes: the order is fixed and the dates are left at 1980."""
    with zipfile.ZipFile(path, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o755 if name.endswith("/") else 0o644) << 16
            archive.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
