"""The manual's recipes in the real PyScript and JupyterLite, with no CDN."""

import json
import re
import shutil
import sys
import tarfile
import venv
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.manual import code_block
from toolchain.checkout import run, step

PYSCRIPT = "@pyscript/core@0.7.31"
JUPYTERLITE = ["jupyterlite-core==0.8.8", "jupyterlite-pyodide-kernel==0.8.8"]
# What its kernel would take from Pyodide's CDN.
KERNEL = ["ipython==9.12.0", "comm==0.2.3", "jedi==0.20.2"]
SLOW_MS = 30_000
WORDS = re.compile(r"\w+\s+\w+")


def fetch_pyscript(out):
    run("npm", "pack", PYSCRIPT, "--pack-destination", out)
    with tarfile.open(next(out.glob("*.tgz"))) as archive:
        archive.extractall(out, filter="data")


def build_jupyterlite(out):
    venv.create(out / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "--python", out / "venv/bin/python", "install", "--no-compile", *JUPYTERLITE)
    pure = ["--only-binary=:all:", "--platform=any", "--python-version=3.14"]
    run(*pip, "download", *pure, "--dest", out / "pypi", *KERNEL)
    kernel = {"pyodideUrl": "/pyodide/pyodide.mjs", "disablePyPIFallback": True}
    settings = {"litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel}}
    (out / "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": settings}))
    folders = [f"--lite-dir={out}", f"--output-dir={out / 'public'}"]
    run("env", "-C", out, out / "venv/bin/jupyter-lite", "build", "--apps=repl", *folders)
    shutil.rmtree(out / "venv")


def visit_twice(host, site, page, path, bar, answer):
    """The site lies at /site/, and the page has its own Pyodide at /pyodide/."""
    host.mounts |= {"/site/": site, "/pyodide/": site / "runtime/pyodide"}
    page.on("console", lambda message: print(message.text))
    for first in (True, False):
        host.requests.clear()
        page.goto(host.url + path)
        try:
            expect(page.locator(answer)).to_have_text(WORDS, timeout=SLOW_MS)
        finally:
            print(page.locator("body").inner_text()[-2000:])
        assert "Paris" not in page.locator(answer).inner_text()
        assert page.locator(bar).evaluate("(bar) => bar.position") == 1
        assert any(".gguf" in request for request in host.requests) == first
        numpy = [request for request in host.requests if "/numpy-" in request]
        assert all(request.startswith("/pyodide/") for request in numpy) and (numpy or not first)


def test_pyscript_on_a_first_and_a_second_visit(site, serve, open_browser, tmp_path):
    folder = tmp_path / "page"
    folder.mkdir()
    recipe = code_block("notebooks.md", "PyScript")
    own_pyodide = '{"interpreter": "/pyodide/pyodide.mjs", "packages"'
    (folder / "index.html").write_text(recipe.replace('{"packages"', own_pyodide))
    host = serve(folder, isolated=False)
    pyscript = step("pyscript", [PYSCRIPT], fetch_pyscript, "Fetching PyScript")
    host.mounts["/pyscript/"] = pyscript / "package/dist"
    visit_twice(host, site, open_browser().pages[0], "", "#bar", "#answer")


@pytest.mark.large
def test_jupyterlite_on_a_first_and_a_second_visit(site, serve, open_browser):
    built = step("jupyterlite", JUPYTERLITE + KERNEL, build_jupyterlite, "Building JupyterLite")
    query = urlencode({"kernel": "python", "code": code_block("notebooks.md", "JupyterLite")})
    host, page = serve(built / "public"), open_browser().pages[0]
    answer = ".jp-OutputArea-output:has-text('Reply:'):not(:has-text('Traceback'))"
    visit_twice(host, site, page, f"repl/index.html?{query}", ".jp-OutputArea progress", answer)
