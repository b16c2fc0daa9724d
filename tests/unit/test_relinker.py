"""The relinker, on a module small enough to read, run in Node; and on the pinned packages."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolchain.assemble import shared_files
from toolchain.checkout import NODE_MODULES
from wasm import binary, kernel_symbols
from wasm.binary import Reader, RelinkError, Section, sized, unsigned, vector
from wasm.prepare import package_files, patch_glue, prepare
from wasm.relink import Relinker

DOUBLE = ("twice", "i:i")
NAMES = ["outside", "twice", "direct", "indirect", "twice", "same", "same"]


def small_module(names=NAMES):
    """`direct` and `indirect` both call the first `twice`. The second takes an i64."""
    bodies = [
        b"\x20\x00\x20\x00\x6a",  # x + x
        b"\x20\x00\x10\x01",  # call 1
        b"\x20\x00\x41\x00\x11\x00\x00",  # call_indirect of slot 0
        *[b"\x41\x07"] * 3,
    ]
    imports = [sized(b"env") + sized(b"outside") + b"\0\0", sized(b"env") + sized(b"m") + b"\2\0\0"]
    named = vector(unsigned(i) + sized(name.encode()) for i, name in enumerate(names))
    sections = [
        (Section.TYPE, vector([b"\x60\x01\x7f\x01\x7f", b"\x60\x01\x7e\x01\x7f"])),
        (Section.IMPORT, vector(imports)),
        (Section.FUNCTION, vector([b"\0", b"\0", b"\0", b"\1", b"\0", b"\0"])),
        # 64 slots, so that the first new index needs a second byte for its sign.
        (Section.TABLE, vector([b"\x70\x01\x40\x40"])),
        (Section.EXPORT, vector([sized(b"direct") + b"\0\2"])),
        (Section.ELEMENT, vector([b"\0\x41\0\x0b" + vector([b"\1"])])),
        (Section.CODE, vector(sized(b"\0" + body + b"\x0b") for body in bodies)),
    ]
    name_section = [(Section.CUSTOM, sized(b"name") + b"\1" + sized(named))]
    return binary.write_sections(sections + (name_section if names else []))


def test_a_hook_catches_direct_and_table_calls():
    relinker = Relinker(small_module())
    slot = relinker.hook("stock", DOUBLE)
    relinker.export("indirect", ("indirect", "p:i"))
    relinker.export("long", ("twice", "l:i"))
    relinker.export_table("table")
    script = f"""
    const load = (bytes, imports) =>
      new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes)), imports).exports;
    const env = {{ outside: (x) => x, m: new WebAssembly.Memory({{ initial: 0 }}) }};
    const e = load({list(relinker.write())}, {{ env }});
    const results = () => [e.direct(5), e.indirect(6), e.stock(7), e.long(1n)];
    const before = results();
    const hook = {{ call: (x) => e.stock(x) + 100 }};
    e.table.set({slot}, load({list(relinker.adapter(DOUBLE))}, {{ hook }}).call);
    console.log(JSON.stringify([before, results()]));
    """
    output = subprocess.run(["node", "-e", script], capture_output=True, check=True).stdout
    assert json.loads(output) == [[10, 12, 14, 7], [110, 112, 14, 7]]


def test_one_of_several_signatures_may_match():
    relinker = Relinker(small_module())
    assert relinker.adapter(("twice", "ii:|i:i")) == relinker.adapter(DOUBLE)


@pytest.mark.parametrize(
    ("symbol", "message"),
    [
        (("thrice", "i:i"), "one function thrice with signature i:i; found none"),
        (("twice", "ii:"), "signature ii:; found i:i, l:i"),
        (("twice", "i:i|l:i"), "found i:i, l:i"),
        (("same", "i:i"), "found i:i, i:i"),
        (("outside", "i:i"), "found none"),
        (("twice", "x:i"), "not a signature"),
        (("twice", "i"), "not a signature"),
    ],
)
def test_a_missing_changed_or_ambiguous_function_is_refused(symbol, message):
    with pytest.raises(RelinkError, match=message):
        Relinker(small_module()).hook("alias", symbol)


def test_nothing_is_hooked_or_named_twice():
    relinker = Relinker(small_module())
    relinker.hook("stock", DOUBLE)
    with pytest.raises(RelinkError, match="hooked twice"):
        relinker.hook("again", DOUBLE)
    with pytest.raises(RelinkError, match="used twice"):
        relinker.export("stock", ("direct", "i:i"))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (b"<!doctype html>", "not a WebAssembly module"),
        (small_module(names=[]), "no function names"),
        (binary.HEADER, "no type section"),
    ],
)
def test_other_files_are_refused(module, message):
    with pytest.raises(RelinkError, match=message):
        Relinker(module)


def test_every_truncation_is_refused():
    module = small_module()
    for length in range(len(module)):
        with pytest.raises(RelinkError):
            Relinker(module[:length])


@settings(derandomize=True, max_examples=200)
@given(st.integers(0, 2**64))
def test_integers_round_trip(value):
    for encoded in (unsigned(value), binary.signed(value)):
        reader = Reader(encoded)
        assert reader.unsigned() == value
        assert reader.done
    assert not binary.signed(value)[-1] & 0x40


@pytest.mark.parametrize("name", ["wllama", "wllama-compat"])
def test_only_hooked_functions_change_in_the_pinned_binary(name):
    def bodies(path):
        reader = Reader(dict(binary.read_sections(path.read_bytes()))[Section.CODE])
        return [reader.sized() for _ in range(reader.unsigned())]

    after = bodies(shared_files()[f"runtime/{name}/wllama.wasm"])
    before = bodies(package_files(NODE_MODULES / "@wllama" / name, compat=name != "wllama")[0])
    moved = [old for old, new in zip(before, after, strict=False) if old != new]
    assert len(moved) > len(kernel_symbols.HOOKED)
    assert sorted(moved) == sorted(after[len(before) :])


def test_changed_glue_is_refused():
    with pytest.raises(RelinkError, match="once in wllama's glue; found it 0 times"):
        patch_glue("var Module = {};", is64=True)


def test_a_refused_package_writes_nothing(tmp_path):
    engine, _ = package_files(tmp_path / "package", compat=True)
    engine.parent.mkdir(parents=True)
    engine.write_bytes(small_module())
    with pytest.raises(RelinkError):
        prepare(tmp_path / "package", tmp_path / "out", compat=True)
    assert not (tmp_path / "out").exists()
