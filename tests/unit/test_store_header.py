"""The GGUF header parser: against the gguf package, and against hostile files."""

import struct
import time
import tracemalloc

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab.errors import ModelError
from llamatab.formats.gguf import header as parser
from llamatab.formats.gguf.ggml_types import FILE_TYPES, TENSOR_TYPES
from llamatab.formats.gguf.header import Array, read_header
from llamatab.site.models.pack import read_file_header
from llamatab.store.info import describe
from tests.support.gguf_files import write_gguf
from tests.support.models import Q4_0, model_path, tiny_model

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
HUGE = 1 << 45


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "m.gguf", tensor_size=64).read_bytes()


def parse(data, size=None):
    """Parse `data`, followed by zeros up to `size`, in under a second of processor time."""

    def read(start, stop):
        assert stop - start <= parser.MAX_KEPT_TEXT
        return data[start:stop].ljust(stop - start, b"\0")

    started = time.process_time()
    try:
        return read_header("m.gguf", len(data) if size is None else size, read)
    finally:
        assert time.process_time() - started < 1


def with_one_key(value, tensors=0, keys=1):
    return b"GGUF" + struct.pack("<IQQQ", 3, tensors, keys, 1) + b"k" + value


@pytest.mark.parametrize(
    "find",
    [lambda: model_path(Q4_0), lambda: tiny_model(n_vocab=512, quantization="Q5_1")],
    ids=["SmolLM2", "tiny"],
)
def test_agrees_with_the_gguf_package(find):
    path = find()
    ours, theirs = read_file_header(path), gguf.GGUFReader(path)
    fields = {key: field for key, field in theirs.fields.items() if not key.startswith("GGUF.")}
    assert list(ours.metadata) == list(fields)
    for key, value in ours.metadata.items():
        if isinstance(value, Array):
            assert value.count == len(fields[key].data)
        else:
            assert value == fields[key].contents()
    assert [
        (t.name.decode(), t.shape, t.type, ours.data_start + t.offset, t.size) for t in ours.tensors
    ] == [(t.name, tuple(t.shape), t.tensor_type, t.data_offset, t.n_bytes) for t in theirs.tensors]


def test_type_tables_agree_with_the_gguf_package():
    newer = {"Q2_0", "F8_E4M3"}  # the package lacks them, and test_store_engine.py loads them
    for number, (name, block, size) in TENSOR_TYPES.items():
        if name not in newer:
            kind = gguf.GGMLQuantizationType(number)
            assert (kind.name, gguf.GGML_QUANT_SIZES[kind]) == (name, (block, size))
    for number, name in FILE_TYPES.items():
        assert name in newer or gguf.LlamaFileType(number).name.partition("_")[2] == name


def test_describes_a_real_model():
    info = describe("m", [read_file_header(model_path())], 1)
    assert (info.architecture, info.quantization, info.license) == ("llama", "Q8_0", "apache-2.0")
    assert (info.parameters, info.n_vocab, info.n_ctx_train) == (134_515_008, 49_152, 8192)
    assert info.kv_bytes_per_token == 30 * 3 * (64 + 64) * 2
    assert "<|im_start|>" in info.chat_template


def test_only_layers_with_attention_count_towards_the_cache(sample):
    assert describe("m", [parse(sample)], 1).kv_bytes_per_token == 2 * (16 + 16) * 2


def test_every_truncation_is_refused(sample):
    assert parse(sample).needed_size == len(sample)
    for length in range(len(sample)):
        with pytest.raises(ModelError, match=r"m\.gguf is (truncated|not a GGUF)"):
            parse(sample[:length])


@seeded
@given(
    edits=st.lists(
        st.tuples(
            st.integers(4, 1600),
            st.binary(min_size=1, max_size=8)
            | st.sampled_from([2**31, 2**32 - 1, 2**63, 2**64 - 1, 9, 8, 0]).map(
                struct.Struct("<Q").pack
            ),
        ),
        min_size=1,
        max_size=4,
    ),
    size=st.sampled_from([None, HUGE]),
)
def test_a_damaged_header_is_answered_or_refused(sample, edits, size):
    data = bytearray(sample)
    for at, patch in edits:
        data[at : at + len(patch)] = patch
    try:
        describe("m", [parse(bytes(data), size)], len(data)).fit()
    except ModelError as error:
        assert "m.gguf" in str(error)


@seeded
@given(
    shape=st.sampled_from(["text", "numbers", "strings", "tensors", "keys"]),
    count=st.integers(parser.MAX_HEADER_BYTES, 2**64 - 1),
)
def test_absurd_counts_are_refused_even_in_a_huge_file(shape, count):
    data = {
        "text": with_one_key(struct.pack("<IQ", 8, count)),
        "numbers": with_one_key(struct.pack("<IIQ", 9, 0, count)),
        "strings": with_one_key(struct.pack("<IIQ", 9, 8, count)),
        "tensors": with_one_key(b"", tensors=count),
        "keys": with_one_key(b"", keys=count),
    }[shape]
    with pytest.raises(ModelError, match="the limit is"):
        parse(data, HUGE)


@pytest.mark.parametrize(
    "data",
    [
        with_one_key(struct.pack("<IIQ", 9, 8, parser.MAX_ARRAY_STRINGS)),
        with_one_key(struct.pack("<IB", 0, 0), tensors=parser.MAX_TENSORS),
    ],
    ids=["strings", "tensors"],
)
def test_the_largest_allowed_counts_are_read_in_time(data):
    assert "k" in parse(data, HUGE).metadata


def test_a_long_header_is_not_held_in_memory():
    data = with_one_key(struct.pack("<IQ", 8, 100 << 20), tensors=1)
    tracemalloc.start()
    try:
        assert parse(data, HUGE).data_start > 100 << 20
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (with_one_key(struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 100_000), "nested arrays"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (b"GGUF" + struct.pack("<IQQ", 4, 0, 0), "version 4"),
        (b"\xef\xbb\xbf\n <html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (struct.pack("<Q", 80) + b'{"__metadata__"', "safetensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_say_what_the_file_is(data, words):
    with pytest.raises(ModelError, match=words):
        parse(data)
