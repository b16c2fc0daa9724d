"""`llamatab site` and `llamatab serve`."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request

import pytest

from llamatab.site.builder import system_prompt
from llamatab.site.cache import cached, files_under
from llamatab.site.cli import main
from llamatab.site.config import SiteConfig, parse_size
from llamatab.site.folder import RECORD
from llamatab.site.models.sources import STARTER
from tests.support.document_files import FACTS, docx, pdf
from tests.support.models import tiny_model
from toolchain.checkout import ROOT

FORMATS = ROOT / "tests/formats"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "public"


@pytest.fixture
def publish(out, capsys):
    """Runs `llamatab site`. Returns site.json, or the message with which the command failed."""

    def run(*flags, to=out):
        capsys.readouterr()
        if main(["site", "--out", str(to), *map(str, flags)]):
            return capsys.readouterr().err
        return json.loads((to / "site.json").read_bytes())

    return run


def sums(folder):
    return {n: hashlib.sha256(p.read_bytes()).digest() for n, p in files_under(folder).items()}


def test_a_config_file_of_version_1_gives_the_sample_site(publish, out):
    config = publish("--config", FORMATS / "site-1.toml")
    assert config == json.loads((FORMATS / "site-1.json").read_bytes())
    assert "<title>Ask &lt;Llama&gt; &amp; friends</title>" in (out / "index.html").read_text()
    assert json.loads((out / "manifest.webmanifest").read_bytes())["name"] == config["title"]
    assert not (out / "models").exists()


def test_flags_win_and_paths_start_at_the_config_file(publish, tmp_path):
    shutil.copy(tiny_model(n_vocab=512), tmp_path / "My Model.gguf")
    (tmp_path / "calm.py").write_bytes(b"\xef\xbb\xbfdef calm(ids, scores):\r\n    pass\r\n")
    toml = tmp_path / "site.toml"
    toml.write_text('title = "File"\nmodels = ["My Model.gguf"]\nprocessors = ["calm.py"]')
    config = publish("--config", toml, "--title", "Flag")
    assert config["title"] == "Flag"
    assert [model["name"] for model in config["models"]] == ["My Model"]
    source = "def calm(ids, scores):\n    pass\n"
    assert config["processors"] == [{"name": "calm", "source": source}]


def test_a_bundled_embedding_model_is_marked_before_anyone_downloads_it(publish):
    embedder = tiny_model("embedder", n_vocab=512, metadata={"llama.pooling_type": 1})
    models = publish("--model", embedder, "--model", tiny_model(n_vocab=512))["models"]
    assert [model["can_chat"] for model in models] == [False, True]


def test_equal_inputs_give_equal_sites_with_headers_and_licences(publish, out, tmp_path):
    model = tiny_model(n_vocab=512)
    publish("--model", model)
    publish("--model", shutil.copy(model, tmp_path), to=tmp_path / "again")
    assert sums(out) == sums(tmp_path / "again")
    assert "/*\n  Cross-Origin-Opener-Policy: same-origin\n" in (out / "_headers").read_text()
    licenses = (out / "THIRD-PARTY-LICENSES.txt").read_text("utf-8")
    for name in ("llama.cpp", "@wllama/wllama", "pyodide", "numpy", "codemirror", "model tiny"):
        assert name in licenses
    assert ".gguf" not in (out / "sw.js").read_text()


def test_a_rebuild_replaces_its_own_files_and_keeps_the_publishers(publish, out):
    (out / "old").mkdir(parents=True)
    shutil.copy(FORMATS / "site-record-1.json", out / RECORD)
    for name in ("index.html", "old/retired.js", "CNAME"):
        (out / name).write_text("earlier")
    assert publish("--no-model")["models"] == []
    assert (out / "CNAME").read_text() == "earlier"
    assert (out / "index.html").read_text() != "earlier"
    assert not (out / "old").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"thesis.tex": "years of work"}, "did not make it"),
        ({RECORD: '{"format": 1, "files": []}', "index.html": "mine"}, "index.html is in the way"),
        ({RECORD: '{"format": 2}', "index.html": "newer"}, "newer llamatab"),
        ({RECORD: "{"}, "damaged"),
    ],
)
def test_other_folders_are_left_as_they_are(publish, out, files, message):
    out.mkdir()
    for name, text in files.items():
        (out / name).write_text(text)
    assert message in publish("--no-model")
    assert {name: path.read_text() for name, path in files_under(out).items()} == files


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("titel = 'x'", "unknown key 'titel'"),
        ("title = 5", "must be a string"),
        ("models = 'one.gguf'", "must be a list of strings"),
        ("title = ", "not valid TOML"),
        ("[settings]\ntemprature = 1", "temprature"),
        ("[settings]\nn_ctx = -5", "n_ctx"),
        ("[settings]\napi_key = 'secret'", "published to every visitor"),
        ("models = ['absent.gguf']", "no file absent.gguf"),
        ("links = ['./local.gguf']", "Visitors cannot reach"),
        ("links = ['hf:a/same', 'hf:b/same']", "Two models are named 'same'"),
        ("processors = ['absent.py']", "Cannot read"),
        ("processors = ['broken.py']", "not valid Python"),
        ("max_file_size = 'huge'", "not a size"),
        ("max_file_size = '5MB'\nmodels = []", r"wllama\.wasm has [\d,]+ bytes"),
    ],
)
def test_a_bad_config_is_explained_and_writes_nothing(publish, out, tmp_path, toml, message):
    (tmp_path / "broken.py").write_text("def (")
    (tmp_path / "site.toml").write_text(toml)
    assert re.search(message, publish("--config", tmp_path / "site.toml"))
    assert not out.exists()


def test_sizes():
    texts = ["25MiB", "100 MB", "1.5g", "4096", "25mib"]
    assert list(map(parse_size, texts)) == [26_214_400, 10**8, 1_500_000_000, 4096, 26_214_400]


def test_an_interrupted_step_leaves_no_result(tmp_path):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached(tmp_path, "key", fail)
    result = cached(tmp_path, "key", lambda folder: (folder / "whole").touch())
    assert cached(tmp_path, "key", fail) == result
    assert list(files_under(tmp_path)) == ["key/whole"]


def test_serve_builds_a_site_and_stops_on_an_interrupt():
    command = [sys.executable, "-m", "llamatab.site", "serve", "--no-model", "--port", "0"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "py")}
    with subprocess.Popen(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            assert json.load(urllib.request.urlopen(f"{address}site.json"))["format"] == 1
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 130


@pytest.mark.parametrize(
    ("chosen", "first_model", "expected"),
    [
        (None, STARTER, "You are a helpful assistant."),
        ("", STARTER, ""),
        ("Be brief.", STARTER, "Be brief."),
        (None, "another", ""),
    ],
)
def test_only_the_starter_has_a_default_system_prompt(chosen, first_model, expected):
    assert system_prompt(SiteConfig(system=chosen), [{"name": first_model}]) == expected


def test_documents_and_starter_questions_are_published(publish, tmp_path, capsys):
    (folder := tmp_path / "papers").mkdir()
    (folder / "port.docx").write_bytes(docx(FACTS))
    (folder / "scan.pdf").write_bytes(pdf())
    (folder / ".env").write_text("SECRET=1")
    (settings := tmp_path / "site.toml").write_text('documents = "papers"\nquestions = ["Why?"]')
    config = publish("--config", settings, "--no-model", to=(site := tmp_path / "port"))
    assert config["questions"] == ["Why?"] and "scan.pdf has no text" in capsys.readouterr().err
    published = site / config["documents"]["path"]
    assert published.read_bytes() == (FORMATS / "site-documents-1.json").read_bytes().strip()
    assert publish("--documents", folder, "--no-model")["documents"] == config["documents"]
    assert "is not a folder" in publish("--documents", tmp_path / "nowhere", "--no-model")
