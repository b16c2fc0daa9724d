"""The browser's Python: Pyodide, the wheels that load on first need, and our own code."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from wheel.wheelfile import WheelFile

from llamatab.site.cache import files_under
from toolchain import bytecode
from toolchain.bytecode import Archive, read_zip, write_zip
from toolchain.checkout import NODE_MODULES, ROOT, pins, project, run, step

_PYODIDE = NODE_MODULES / "pyodide"
_STOCK_LOCK = _PYODIDE / "pyodide-lock.json"
_TOOLS = [_STOCK_LOCK, bytecode.RUNNER, Path(bytecode.__file__)]
_BUNDLED = ("browser", "browser-only")
# Test suites, type stubs and what only a C or Fortran compiler would read.
_UNUSED = re.compile(r"/(tests|f2py|_pyinstaller|include|_examples)/|\.(pyi|pxd|a)$")
_AS_SOURCE = (
    "anyio-",  # It imports lazily by reading its own source, and cannot load whole in Pyodide.
    "docstring_parser-",  # Another release of Pyodide has none, and cannot read our bytecode.
)


def _platform() -> dict[str, str]:
    info: dict[str, str] = json.loads(_STOCK_LOCK.read_text())["info"]
    return info


def _python_version() -> str:
    return _platform()["python"].rpartition(".")[0]


def _wheel_platform() -> str:
    return f"pyemscripten_{_platform()['abi_version']}"


def _stdlib() -> Path:
    def build(out: Path) -> None:
        stock = _PYODIDE / "python_stdlib.zip"
        shown = f"/lib/python{_python_version().replace('.', '')}.zip"
        files = bytecode.without_sources(read_zip(stock), shown_under=shown, stdlib=stock)
        write_zip(out / stock.name, files)

    return step("stdlib", _TOOLS, build, "Compiling the standard library") / "python_stdlib.zip"


def _downloaded(name: str, requirements: list[str]) -> list[Path]:
    def build(out: Path) -> None:
        run(
            sys.executable,
            *("-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
            f"--platform={_wheel_platform()}_wasm32",
            f"--python-version={_python_version()}",
            f"--dest={out}",
            *requirements,
        )

    doing = f"Fetching {', '.join(requirements)}"
    return sorted(step(f"{name}-fetched", [_STOCK_LOCK, *requirements], build, doing).iterdir())


def wheels(name: str, requirements: list[str]) -> list[Path]:
    """These pinned wheels as built for Pyodide, compiled and without their unused parts."""

    def build(out: Path) -> None:
        contents = {path.name: read_zip(path) for path in _downloaded(name, requirements)}
        kept = {
            path: data
            for files in contents.values()
            for path, data in files.items()
            if not _UNUSED.search(path) or ".dist-info/" in path
        }
        shown = f"/lib/python{_python_version()}/site-packages"
        compiled = bytecode.without_sources(kept, shown_under=shown, stdlib=_stdlib())
        for wheel, files in contents.items():
            names = {f"{path}c" if path.endswith(".py") else path for path in files}
            bundled = {path: compiled[path] for path in names & compiled.keys()}
            write_zip(out / wheel, files if wheel.startswith(_AS_SOURCE) else bundled)

    inputs: list[Path | str] = [*_TOOLS, _UNUSED.pattern, *_AS_SOURCE, *requirements]
    return sorted(step(name, inputs, build, "Compiling wheels").iterdir())


def _lock(folder: Path) -> dict[str, Any]:
    """The lock file of the bundled wheels in `folder`. Raises if one lacks a dependency."""
    from pyodide_lock import PyodideLockSpec, utils  # slow to import

    info = _platform()
    empty = PyodideLockSpec.model_validate({"info": {"version": ""} | info, "packages": {}})
    with tempfile.TemporaryDirectory() as scratch:
        # pyodide-lock finds imports in sources, and knows only the older platform tag.
        originals = [
            shutil.copyfile(w, Path(scratch, w.name.replace(_wheel_platform(), info["platform"])))
            for w in _downloaded("wheels", pins(*_BUNDLED))
        ]
        packages = utils.add_wheels_to_spec(empty, originals).packages
    for package in packages.values():
        package.file_name = package.file_name.replace(info["platform"], _wheel_platform())
        utils.update_package_sha256(package, folder / package.file_name)
    return {"info": info, "packages": {name: p.model_dump() for name, p in packages.items()}}


def bundled_wheels() -> list[Path]:
    return wheels("wheels", pins(*_BUNDLED))


def pyodide() -> Path:
    """Pyodide, with a lock file of just the wheels that lie beside it."""
    packages = bundled_wheels()

    def build(out: Path) -> None:
        core = ["pyodide.mjs", "pyodide.js", "pyodide.asm.mjs", "pyodide.asm.wasm"]
        for path in [*(_PYODIDE / name for name in core), _stdlib(), *packages]:
            shutil.copyfile(path, out / path.name)
        (out / _STOCK_LOCK.name).write_text(json.dumps(_lock(out), indent=1))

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
    path = out / f"llamatab-{version}-py3-none-any.whl"
    with WheelFile(path, "w") as wheel:
        for name, data in sorted(files.items()):
            wheel.writestr(name, data)
    write_zip(path, read_zip(path))  # without the time of this build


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
        code = folders | files | compiled
        write_zip(out / "llamatab.zip", code | bytecode.dataclass_methods(code, stdlib=_stdlib()))
        _write_library_wheel(out, library)

    inputs: list[Path | bytes | str] = [*_TOOLS, Path(__file__), *files, *files.values()]
    inputs.append(project()["project"]["version"])
    return step("own-code", inputs, build, "Compiling the library and the app")
