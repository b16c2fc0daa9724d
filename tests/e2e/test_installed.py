"""What a publisher gets: sdist to wheel to a new environment to a site to a chat."""

import json
import os
import subprocess
import sys
import venv
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.browser import MODEL, shared_model
from tests.support.models import model_path, tokenizer_path
from toolchain.checkout import ROOT

SCRIPTS = "venv/Scripts" if os.name == "nt" else "venv/bin"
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
session = app_session
reply = await session.model.create_completion({PROMPT!r}, max_tokens=16, temperature=0)
reply["choices"][0]["text"]
''')))
"""
SCRIPT = f"""import llamatab
async with await llamatab.load({MODEL!r}) as own:
    reply = await own.create_completion({PROMPT!r}, max_tokens=16, temperature=0)
print(ascii(reply["choices"][0]["text"]))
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


def install(requirement, home):
    venv.create(home / "venv", symlinks=os.name != "nt")
    pip = [sys.executable, "-m", "pip", "--python", home / SCRIPTS / "python"]
    run(*pip, "install", "--no-compile", requirement, cwd=home)


@pytest.fixture(scope="module")
def publisher(wheel, tmp_path_factory):
    """A folder outside the checkout, with the wheel installed and a site built into public/."""
    home = tmp_path_factory.mktemp("publisher")
    install(f"{wheel}[testing]", home)

    paris = json.loads(tokenizer_path().read_bytes())["model"]["vocab"]["ĠParis"]
    (home / "no_paris.py").write_text(NO_PARIS.format(paris=paris))
    (home / "site.toml").write_text(
        'title = "Geography"\n[settings]\ntemperature = 0\nmax_tokens = 10\n'
    )
    command = [home / SCRIPTS / "llamatab", "site", "--out", "public", "--model", model_path()]
    flags = ["--processor", "no_paris.py", "--config", "site.toml", "--max-file-size", "25MiB"]
    run(*command, *flags, cwd=home, PATH="")
    return home


async def original_output(prompt):
    model = await shared_model()
    await model.reset()
    reply = await model.create_completion(prompt, max_tokens=16, temperature=0)
    return reply["choices"][0]["text"]


def test_the_wheel_has_the_runtime_and_not_its_builder(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "llamatab/site/web/runtime/wllama/wllama.wasm" in names
    assert not [name for name in names if name.startswith(("toolchain/", "wasm/", "app/"))]


def test_no_file_is_over_the_cap_though_a_tensor_is(publisher):
    sizes = {path.name: path.stat().st_size for path in (publisher / "public").rglob("*")}
    assert max(sizes.values()) <= CAP
    assert any(name.startswith(MODEL) and ".part" in name for name in sizes)


def test_the_published_site_chats_as_configured_with_the_same_model(publisher, harness):
    visit = run(publisher / SCRIPTS / "python", "-c", VISIT, cwd=publisher)
    title, steered, output = visit.splitlines()
    assert "Geography" in title
    assert "France" in steered
    assert " Paris" not in steered
    assert output == repr(harness.call(original_output, prompt=PROMPT))


def check_that_the_command_and_the_console_agree(home, app):
    (home / "script.py").write_text(SCRIPT)
    command = [home / SCRIPTS / "llamatab", "run", "script.py", "--model", model_path()]
    printed = run(*command, cwd=home, LLAMATAB_CACHE=str(home / "cache"))
    assert "Paris" in printed
    console = app.open_panel("console")
    console.get_by_role("textbox", name="Python code").fill(SCRIPT)
    console.get_by_role("button", name="Run", exact=True).click()
    expect(console.locator(".console-entry pre").last).to_have_text(printed, timeout=60_000)


def test_a_script_gives_the_consoles_text_when_installed_from_a_wheel(publisher, app):
    check_that_the_command_and_the_console_agree(publisher, app)


@pytest.mark.large
def test_a_script_gives_the_consoles_text_when_installed_from_git(tmp_path, app):
    """This builds the last commit from nothing."""
    install(f"git+{ROOT.as_uri()}", tmp_path)
    check_that_the_command_and_the_console_agree(tmp_path, app)


def test_pytest_finds_the_installed_plugin(publisher):
    assert "--llamatab-model" in run(publisher / SCRIPTS / "pytest", "--help", cwd=publisher)
