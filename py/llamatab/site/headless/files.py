"""Which of this machine's files a tab gets, and which it may write. There they keep their paths."""

import ast
import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from llamatab.errors import OptionError
from llamatab.formats.sizes import format_size

MAX_BYTES = 1_000_000_000
MAX_FILES = 20_000


def in_tab(path: Path) -> str:
    return "/" + "/".join(absolute(path).parts[1:])


def absolute(path: Path) -> Path:
    """Links are not followed, so that a file has the name by which the script knows it."""
    return Path(os.path.normpath(path.absolute()))


def named_by(arguments: Iterable[str]) -> list[Path]:
    """Each argument may be a path, as may the end of `--option=value`."""
    words = (word.partition("=")[2] if word.startswith("-") else word for word in arguments)
    return [Path(word) for word in words if word]


def _files_at(path: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):  # such as a prompt, which is too long for a file's name
        if path.is_file():
            yield path
        for folder, folders, names in os.walk(path):
            folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
            yield from filter(Path.is_file, (Path(folder, name) for name in names))


def imported_by(script: Path, folders: Sequence[Path]) -> list[Path]:
    """The script, and the modules and packages in `folders` that it imports, directly or not."""
    found = [script]
    for file in found:
        for name in _imports(file) - {"llamatab"}:
            for folder in folders:
                near = [*_files_at(folder / f"{name}.py"), *_files_at(folder / name)]
                found += [path for path in near if path.suffix == ".py" and path not in found]
    return found


def _imports(file: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # The tab reports it, if its newer Python agrees.
        return set()
    names = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    names += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
    return {name.partition(".")[0] for name in names}


class SharedFiles:
    """A tab reads `code` and what lies at the `named` paths, and writes only to the latter."""

    def __init__(self, code: Iterable[Path], named: Iterable[Path] = ()) -> None:
        self.named = {in_tab(path): absolute(path) for path in named}
        self.readable = {in_tab(path): path for path in code}
        self.strays: list[Path] = []
        """Where those files were put that the tab wrote and the user did not name."""
        self._stray_folder: Path | None = None
        size = 0
        for path in self.named.values():
            for file in _files_at(path):
                self.readable[in_tab(file)] = file
                size += file.stat().st_size
                if size > MAX_BYTES or len(self.readable) > MAX_FILES:
                    raise OptionError(
                        f"{path} holds too much to copy into the tab, which takes "
                        f"{format_size(MAX_BYTES)} in {MAX_FILES:,} files. Name only what the "
                        "script needs, and give a model with --model."
                    )

    def folders(self) -> list[str]:
        """Those that must exist in the tab for the named paths to be written."""
        near = (folder for path in self.named.values() for folder in (path, path.parent))
        return [in_tab(folder) for folder in near if os.path.isdir(folder)]  # noqa: PTH112

    def read(self, name: str) -> bytes:
        return self.readable[name].read_bytes()

    def write(self, name: str, data: bytes) -> None:
        written = absolute(Path(Path.cwd().anchor, name.lstrip("/")))
        for place in (written, *written.parents):
            if named := self.named.get(in_tab(place)):
                with contextlib.suppress(OSError):
                    _replace(named / written.relative_to(place), data)
                    return
        self._stray_folder = self._stray_folder or Path(tempfile.mkdtemp(prefix="llamatab-"))
        start = Path.cwd() if written.is_relative_to(Path.cwd()) else written.anchor
        self.strays.append(self._stray_folder / written.relative_to(start))
        _replace(self.strays[-1], data)


def _replace(path: Path, data: bytes) -> None:
    """The old content stays until the new is whole."""
    path = path.resolve()
    if path.exists() and not path.is_file():  # such as /dev/null
        path.write_bytes(data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
