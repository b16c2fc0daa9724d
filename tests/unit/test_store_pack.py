"""Packing a model into shards, and the formats that describe them."""

import hashlib
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab.errors import FormatError, ModelError, OptionError
from llamatab.formats.gguf import shards
from llamatab.site.models.pack import pack, read_file_header
from llamatab.store.records import Record
from llamatab.store.resolve import parse_manifest
from tests.support.gguf_files import tensor_bytes, write_gguf

FORMATS = Path(__file__).parents[1] / "formats"


def rejoin(manifest, folder):
    """The shards, as the browser puts them together."""
    (folder / "joined").mkdir()
    for file in manifest["files"]:
        parts = [(folder / part["path"]).read_bytes() for part in file["parts"]]
        assert [(len(data), hashlib.sha256(data).hexdigest()) for data in parts] == [
            (part["size"], part["sha256"]) for part in file["parts"]
        ]
        (folder / "joined" / file["name"]).write_bytes(b"".join(parts))
    return [folder / "joined" / file["name"] for file in manifest["files"]]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    tensors=st.integers(1, 8),
    tensor_size=st.integers(4, 9000),
    cap=st.integers(4096, 20_000),
    alignment=st.sampled_from([None, 8, 256]),
)
def test_no_file_is_over_the_cap_and_no_byte_is_lost(tensors, tensor_size, cap, alignment):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_gguf(
            folder / "m.gguf", tensors=tensors, tensor_size=tensor_size, alignment=alignment
        )
        manifest = pack(model, folder / "out", max_file_size=cap)
        assert all(path.stat().st_size <= cap for path in folder.glob("out/*.gguf*"))
        paths = rejoin(manifest, folder / "out")
        assert tensor_bytes(*paths) == tensor_bytes(model)
        headers = [read_file_header(path) for path in paths]
        shards.check_set([path.name for path in paths], headers)
        assert read_file_header(model).metadata.items() <= headers[0].metadata.items()
        for file, header in zip(manifest["files"], headers, strict=True):
            assert len(file["parts"]) == 1 or len(header.tensors) == 1


def test_equal_inputs_give_equal_output_however_they_were_split(tmp_path):
    model = write_gguf(tmp_path / "m.gguf")
    first = pack(model, tmp_path / "a", max_file_size=250_000)
    pack(model, tmp_path / "b", max_file_size=150_000)
    again = pack(tmp_path / "b/m-00002-of-00006.gguf", tmp_path / "c", max_file_size=250_000)
    assert first == again == json.loads((tmp_path / "c/manifest.json").read_text())


def test_a_projector_is_never_split_into_shards(tmp_path):
    projector = write_gguf(tmp_path / "eyes.gguf", architecture="clip")
    model = write_gguf(tmp_path / "m.gguf", tensors=1)
    manifest = pack(model, tmp_path / "out", max_file_size=250_000, projector=projector)
    assert [file["role"] for file in manifest["files"]] == ["model", "projector"]
    assert rejoin(manifest, tmp_path / "out")[1].read_bytes() == projector.read_bytes()
    with pytest.raises(ModelError, match="not a projector"):
        pack(model, tmp_path / "out", projector=model)


def test_bad_inputs_write_nothing(tmp_path):
    pack(write_gguf(tmp_path / "m.gguf"), tmp_path / "in", max_file_size=250_000)
    (tmp_path / "in/m-00003-of-00003.gguf").unlink()
    with pytest.raises(ModelError, match="m-00003-of-00003"):
        pack(tmp_path / "in/m-00001-of-00003.gguf", tmp_path / "out")
    with pytest.raises(OptionError, match="at least 4096"):
        pack(tmp_path / "m.gguf", tmp_path / "out", max_file_size=10)
    assert not (tmp_path / "out").exists()


def test_version_1_samples_open_and_newer_ones_are_refused():
    text = (FORMATS / "model-record-1.json").read_text()
    record = Record.from_json(text)
    assert (record.name, record.ready, record.info.n_vocab) == ("sample", True, 50)
    stored = json.loads(text) | {"format": 2}
    assert json.loads(record.to_json()) == stored | {"info": stored["info"] | {"footprint": None}}
    newer = (FORMATS / "model-record-2.json").read_text()
    assert json.loads(Record.from_json(newer).to_json()) == json.loads(newer)
    assert Record.from_json(newer).info.fit().needed > record.info.size
    manifest = json.loads((FORMATS / "model-manifest-1.json").read_text())
    plan = parse_manifest(record.origin, manifest)
    assert [(p.url, p.expected) for p in plan.parts] == [(p.url, p.sha256) for p in record.parts]
    with pytest.raises(FormatError, match="format 2"):
        parse_manifest(record.origin, manifest | {"format": 2})
    with pytest.raises(FormatError, match="newer llamatab"):
        Record.from_json(text.replace('"format": 1', '"format": 3'))
