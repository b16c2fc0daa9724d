"""The browser's Python: Pyodide, the wheels that load on first need, and our own code."""

import base64
import email
import hashlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from llamatab.site.cache import files_under
from llamatab.site.runtime import bytecode
from llamatab.site.runtime.bytecode import Archive, read_zip, write_zip
from llamatab.site.runtime.checkout import NODE_MODULES, ROOT, pins, project, run, step

_PYODIDE = NODE_MODULES / "pyodide"
_STOCK_LOCK = _PYODIDE / "pyodide-lock.json"
_TOOLS = [_STOCK_LOCK, bytecode.COMPILER, Path(bytecode.__file__)]
# Test suites, type stubs and what only a C or Fortran compiler would read.
_UNUSED = re.compile(r"/(tests|f2py|_pyinstaller|include|_examples)/|\.(pyi|pxd|a)$")


def _platform() -> dict[str, str]:
    info: dict[str, str] = json.loads(_STOCK_LOCK.read_text())["info"]
    return info


def _python_version() -> str:
    return _platform()["python"].rpartition(".")[0]


def _stdlib() -> Path:
    def build(out: Path) -> None:
        stock = _PYODIDE / "python_stdlib.zip"
        shown = f"/lib/python{_python_version().replace('.', '')}.zip"
        files = bytecode.without_sources(read_zip(stock), shown_under=shown, stdlib=stock)
        write_zip(out / stock.name, files)

    return step("stdlib", _TOOLS, build, "Compiling the standard library") / "python_stdlib.zip"


def wheels(name: str, requirements: list[str]) -> list[Path]:
    """These pinned wheels as built for Pyodide, compiled and without their unused parts."""

    def build(out: Path) -> None:
        version = _python_version()
        with tempfile.TemporaryDirectory() as downloads:
            run(
                sys.executable,
                *("-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
                f"--platform=pyemscripten_{_platform()['abi_version']}_wasm32",
                f"--python-version={version}",
                f"--dest={downloads}",
                *requirements,
            )
            contents = {path.name: read_zip(path) for path in Path(downloads).iterdir()}
        kept = {
            path: data
            for files in contents.values()
            for path, data in files.items()
            if not _UNUSED.search(path) or ".dist-info/" in path
        }
        shown = f"/lib/python{version}/site-packages"
        compiled = bytecode.without_sources(kept, shown_under=shown, stdlib=_stdlib())
        for wheel, files in contents.items():
            names = {f"{path}c" if path.endswith(".py") else path for path in files}
            write_zip(out / wheel, {path: compiled[path] for path in names & compiled.keys()})

    inputs: list[Path | str] = [*_TOOLS, _UNUSED.pattern, *requirements]
    return sorted(step(name, inputs, build, f"Fetching {', '.join(requirements)}").iterdir())


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _lock_entry(wheel: Path) -> dict[str, Any]:
    files = read_zip(wheel)
    metadata = email.message_from_bytes(
        next(data for name, data in files.items() if name.endswith(".dist-info/METADATA"))
    )
    unconditional = [line for line in metadata.get_all("Requires-Dist", []) if ";" not in line]
    return {
        "name": _canonical(metadata["Name"]),
        "version": metadata["Version"],
        "file_name": wheel.name,
        "install_dir": "site",
        "package_type": "package",
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "imports": sorted({name.partition("/")[0] for name in files if name.endswith(".pyc")}),
        "depends": [_canonical(re.split(r"[^\w.-]", line)[0]) for line in unconditional],
    }


def bundled_wheels() -> list[Path]:
    return wheels("wheels", pins("browser", "browser-only"))


def pyodide() -> Path:
    """Pyodide, with a lock file of just the wheels that lie beside it."""
    packages = bundled_wheels()

    def build(out: Path) -> None:
        core = ["pyodide.mjs", "pyodide.js", "pyodide.asm.mjs", "pyodide.asm.wasm"]
        for path in [*(_PYODIDE / name for name in core), _stdlib(), *packages]:
            shutil.copyfile(path, out / path.name)
        entries = {entry["name"]: entry for entry in map(_lock_entry, packages)}
        lock = {"info": _platform(), "packages": entries}
        (out / _STOCK_LOCK.name).write_text(json.dumps(lock, indent=1))

    inputs: list[Path | str] = [Path(__file__), packages[0].parent.name]
    return step("pyodide", inputs, build, "Bundling Pyodide")


def _write_library_wheel(out: Path, library: Archive) -> None:
    """The wheel that other people's Pyodide pages install with micropip."""
    version = project()["project"]["version"]
    info = f"llamatab-{version}.dist-info"
    metadata = f"Metadata-Version: 2.4\nName: llamatab\nVersion: {version}\nLicense: MIT\n"
    files = library | {
        f"{info}/METADATA": metadata.encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/licenses/LICENSE": (ROOT / "LICENSE").read_bytes(),
    }
    record = ""
    for name, data in sorted(files.items()):
        sha256 = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={sha256},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    write_zip(out / f"llamatab-{version}-py3-none-any.whl", files)


def own_code() -> Path:
    """The library and the app as one importable archive, and the library alone as a wheel."""
    library = {
        name: path.read_bytes()
        for name, path in files_under(ROOT / "py" / "llamatab", "llamatab/").items()
        if not name.startswith("llamatab/site/")
    }
    app = {name: path.read_bytes() for name, path in files_under(ROOT / "app", "app/").items()}
    files = library | app

    def build(out: Path) -> None:
        # Sources stay beside the bytecode, so that tracebacks show their lines.
        compiled = bytecode.compile_sources(files, shown_under="/llamatab.zip", stdlib=_stdlib())
        folders = {f"{name.rpartition('/')[0]}/": b"" for name in files}
        write_zip(out / "llamatab.zip", folders | files | compiled)
        _write_library_wheel(out, library)

    inputs: list[Path | bytes | str] = [*_TOOLS, Path(__file__), *files, *files.values()]
    inputs.append(project()["project"]["version"])
    return step("own-code", inputs, build, "Compiling the library and the app")
