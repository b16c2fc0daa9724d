"""Gathers the page, Pyodide, the engines and the licences that make up every site."""

import shutil
from pathlib import Path

from llamatab.site.cache import files_under
from llamatab.site.runtime import LICENSES
from toolchain import python
from toolchain.checkout import (
    NODE_MODULES,
    NPM_LOCK,
    ROOT,
    install_npm_packages,
    run,
    step,
)
from toolchain.licenses import licenses
from wasm.prepare import prepare


def _vendor() -> Path:
    bundler = Path(__file__).with_name("vendor.mjs")

    def build(out: Path) -> None:
        run("node", bundler, out)
        shutil.copyfile(NODE_MODULES / "@mlc-ai/web-llm/lib/index.js", out / "web-llm.js")

    return step("vendor", [NPM_LOCK, bundler], build, "Bundling JavaScript libraries")


def _static() -> dict[str, Path]:
    """The page's files, with those that run in the engine's worker made into one."""
    files, bundler = files_under(ROOT / "static"), Path(__file__).with_name("hooks.mjs")
    sources = [file for path, file in files.items() if path.startswith(("engine/hooks", "gpu/"))]

    def build(out: Path) -> None:
        run("node", bundler, out)

    bundled = step("hooks", [NPM_LOCK, bundler, *sources], build, "Bundling the engine's hooks")
    others = {path: file for path, file in files.items() if not path.startswith("engine/hooks")}
    return others | files_under(bundled, "engine/")


def _engine(name: str) -> Path:
    def build(out: Path) -> None:
        prepare(NODE_MODULES / "@wllama" / name, out, compat=name == "wllama-compat")

    inputs = [NPM_LOCK, *files_under(ROOT / "wasm").values()]
    return step(name, inputs, build, f"Linking the plug-in into {name}")


def shared_files() -> dict[str, Path]:
    """Each file's path in a site, and where it lies now. Builds whatever is out of date."""
    install_npm_packages()
    return {
        **_static(),
        **files_under(ROOT / "examples", "examples/"),
        **files_under(python.pyodide(), "runtime/pyodide/"),
        **files_under(python.own_code(), "runtime/python/"),
        **files_under(_vendor(), "runtime/vendor/"),
        **files_under(_engine("wllama"), "runtime/wllama/"),
        **files_under(_engine("wllama-compat"), "runtime/wllama-compat/"),
        "runtime/wllama/index.js": NODE_MODULES / "@wllama/wllama/esm/index.js",
        LICENSES: licenses(),
    }
