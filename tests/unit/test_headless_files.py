"""What `llamatab run` shares with its tab, and what it refuses before it starts one."""

from pathlib import Path

import pytest

from llamatab.errors import OptionError
from llamatab.formats.script import read_header
from llamatab.site.cli import main
from llamatab.site.headless import files
from llamatab.site.headless.files import SharedFiles, imported_by, in_tab, named_by
from llamatab.site.headless.script import expects_model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("data/a.txt", "data/.git/b", "secret.txt", "near.py", "pack/deep.py", "other.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("")


def test_only_named_files_can_be_read():
    shared = SharedFiles([], named_by(["--in=data", "-v", "", "a long prompt " * 99]))
    assert list(shared.readable) == [in_tab(Path("data/a.txt"))]


@pytest.mark.parametrize("name", ["secret.txt", "data/../secret.txt", "data2/new.txt"])
def test_a_file_that_was_not_named_is_set_aside(name):
    shared = SharedFiles([], named_by(["data"]))
    shared.write(f"{in_tab(Path.cwd())}/{name}", b"new")
    assert [stray.read_bytes() for stray in shared.strays] == [b"new"]
    assert Path("secret.txt").read_text() == "" and not Path("data2").exists()


def test_named_paths_are_written_even_if_they_are_new():
    shared = SharedFiles([], named_by(["data", "out"]))
    for name in ("data/a.txt", "out/deep/b.txt"):
        shared.write(in_tab(Path(name)), b"new")
        assert Path(name).read_text() == "new"


def test_too_large_a_folder_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 2)
    with pytest.raises(OptionError, match="holds too much"):
        SharedFiles([], [Path()])


def test_modules_go_along_only_if_they_are_imported():
    Path("script.py").write_text("import near, json")
    Path("near.py").write_text("def f():\n    from pack.deep import x\nimport script")
    found = imported_by(Path("script.py"), [Path()])
    assert found == [Path("script.py"), Path("near.py"), Path("pack/deep.py")]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("await model.reset()", True),
        ("def f():\n    return model", True),
        ("model = await llamatab.load('x')\ndef f():\n    return model", False),
        ("def f(model):\n    return model", False),
        ("from near import model\nmodel", False),
        ("f(model='x')  # model.name", False),
    ],
)
def test_a_model_is_loaded_only_for_a_script_that_expects_one(source, expected):
    assert expects_model(source) == expected


def test_a_header_may_name_llamatab_itself():
    header = '# /// script\n# dependencies = ["Llamatab>=0.1", "llamatab-more"]\n# ///\n'
    assert read_header(header).dependencies == ("llamatab-more",)


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (None, [], "Cannot read script.py"),
        ("", ["--model", "absent.gguf"], "There is no file absent.gguf"),
        ('# /// script\n# requires-python = "<3.9"\n# ///\n', [], "requires Python <3.9"),
    ],
)
def test_mistakes_are_named_before_a_browser_starts(source, flags, message, capsys):
    if source is not None:
        Path("script.py").write_text(source)
    assert main(["run", "script.py", *flags]) == 1
    assert message in capsys.readouterr().err
