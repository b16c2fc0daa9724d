"""What a publisher gets: sdist to wheel to a new environment to a site to a chat."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from llamatab.site.runtime.checkout import ROOT
from tests.support.browser import MODEL, shared_model
from tests.support.models import model_path

CAP = 25 * 2**20
PROMPT = "The capital of France is"
NO_PARIS = """
def no_paris(input_ids, scores):
    scores[{paris}] = -float("inf")
    return scores
"""
VISIT = f"""
from llamatab.site.testing import open_site

with open_site("public") as chat:
    print(chat.page.title())
    print(repr(chat.ask("What is the capital of France?")))
    print(repr(chat.run_python('''
from app.state import state
reply = await state.model.create_completion({PROMPT!r}, max_tokens=16, temperature=0)
reply["choices"][0]["text"]
''')))
"""


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, with no npm, Node.js or compiler on PATH."""
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", dist, cwd=ROOT)
    [sdist] = dist.glob("*.tar.gz")
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
    run(*pip, "--no-cache-dir", sdist, cwd=dist, PATH="")
    return next(dist.glob("*.whl"))


async def original_output(prompt):
    model = await shared_model()
    reply = await model.create_completion(prompt, max_tokens=16, temperature=0)
    return reply["choices"][0]["text"], await model.tokenize(" Paris")


def test_the_wheel_has_the_runtime_and_not_its_builder(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "llamatab/site/web/runtime/wllama/wllama.wasm" in names
    assert not [name for name in names if name.startswith(("llamatab/site/runtime/", "app/"))]


def test_an_installed_wheel_publishes_a_capped_site_that_chats(wheel, harness, tmp_path):
    expected, paris = harness.call(original_output, prompt=PROMPT)
    venv.create(tmp_path / "venv", symlinks=os.name != "nt")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-compile"]
    run(*pip, f"{wheel}[testing]", cwd=tmp_path)

    Path(tmp_path, "no_paris.py").write_text(NO_PARIS.format(paris=paris))
    Path(tmp_path, "site.toml").write_text(
        'title = "Geography"\n[settings]\ntemperature = 0\nmax_tokens = 10\n'
    )
    flags = ["--processor", "no_paris.py", "--config", "site.toml", "--max-file-size", "25MiB"]
    command = [scripts / "llamatab", "site", "--out", "public", "--model", model_path()]
    run(*command, *flags, cwd=tmp_path, PATH="")
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "public").rglob("*")}
    assert max(sizes.values()) <= CAP
    assert any(name.startswith(MODEL) and ".part" in name for name in sizes), "a tensor is cut"

    title, steered, output = run(scripts / "python", "-c", VISIT, cwd=tmp_path).splitlines()
    assert "Geography" in title
    assert "The capital of France is" in steered
    assert " Paris" not in steered
    assert output == repr(expected)
