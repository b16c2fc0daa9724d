"""Reading sources and file names, and where the access token may go."""

from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab.formats.gguf import shards
from llamatab.store import hub_files, resolve
from llamatab.store.hub_files import HUB_URL, Reference
from llamatab.store.jobs import Speed
from llamatab.store.records import disk_name
from llamatab.store.web import HubSettings, Web

MIRROR = "https://mirror.example/hub"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("hf:a/b", Reference("a/b")),
        ("hf:a/b.c-d:q4_0", Reference("a/b.c-d", "q4_0")),
        (f"{HUB_URL}/a/b/", Reference("a/b")),
        (f"{HUB_URL}/a/b/tree/v2", Reference("a/b", "", "v2")),
        (f"{HUB_URL}/a/b/blob/main/x/m%20n.gguf#top", Reference("a/b", "x/m n.gguf")),
        (f"{HUB_URL}/a/b?show_file_info=m.gguf", Reference("a/b", "m.gguf")),
        ("https://hf.co/a/b/resolve/main/m.gguf?download=true", Reference("a/b", "m.gguf")),
        (f"{MIRROR}/a/b/resolve/refs%2Fpr%2F1/m.gguf", Reference("a/b", "m.gguf", "refs/pr/1")),
        ("hf.co/a/b", Reference("a/b")),
        (f"{MIRROR}/models/m.gguf", None),
        (f"{HUB_URL}/datasets/a/b/resolve/main/m.gguf", None),
        (f"{HUB_URL}.example/a/b", None),
    ],
)
def test_sources_on_the_hub(source, expected):
    assert hub_files.parse(source, MIRROR) == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("Qwen3-0.6B-Q8_0.gguf", "Q8_0"),
        ("qwen2.5-coder-1.5b-instruct-q4_k_m.gguf", "Q4_K_M"),
        ("model.IQ4_XS.gguf", "IQ4_XS"),
        ("Qwen3-4B-UD-Q4_K_XL.gguf", "UD-Q4_K_XL"),
        ("BF16/model-00002-of-00003.gguf", "BF16"),
        ("model-fp16.gguf", "F16"),
        ("gpt-oss-20b-MXFP4_MOE.gguf", "MXFP4_MOE"),
        ("QwQ-32B.gguf", ""),
    ],
)
def test_quantisations_in_file_names(path, expected):
    assert hub_files.quantization_of(path) == expected


HEADS = "dflash-m-Q4_K_M dspark-m-Q4_K_M eagle3-m-Q4_K_M imatrix-m-Q4_K_M m-mtp-Q4_K_M mtp-m-Q4_K_M"


@pytest.mark.parametrize(
    ("names", "choice", "expected"),
    [
        (f"{HEADS} m-BF16 m-Q8_0", "", "m-Q8_0"),
        (f"{HEADS} z-Q4_K_M", "q4_k_m", "z-Q4_K_M"),
        ("MTP/m-Q8_0-MTP m-MTP-Q8_0", "Q8_0", "m-MTP-Q8_0"),
        ("imatrix_unsloth m-BF16 m-Q5_K_M", "", "m-Q5_K_M"),
        ("m-Q4_0 m-Q8_0", "", "m-Q8_0"),
        ("m-Q2_K m-Q4_0", "", "m-Q4_0"),
        ("m.imatrix m-imatrix-Q5_K_M", "", "m-imatrix-Q5_K_M"),
        ("m-Q4_K_M m-UD-Q4_K_XL", "Q4_K_XL", "m-UD-Q4_K_XL"),
        ("m-UD-Q4_K_XL", "UD-Q4_K_XL", "m-UD-Q4_K_XL"),
        ("m-Q8_0 m-UD-Q4_K_M", "", "m-UD-Q4_K_M"),
        ("m-F16 m-MXFP4_MOE", "MXFP4_MOE", "m-MXFP4_MOE"),
        ("m-BF16 m-F16", "F16", "m-F16"),
        ("m-Q4_K_M m-Q4_K", "Q4_K", "m-Q4_K"),
        ("m-APEX-mini m-Q8_0", "apex-mini", "m-APEX-mini"),
        ("m-Q4_K_M mmproj-F32 mmproj-F16 mmproj-Q8_0", "", "m-Q4_K_M mmproj-Q8_0"),
        ("m-F16 mmproj-Q8_0 mmproj-f16", "", "m-F16 mmproj-f16"),
        ("a/m-Q8_0 a/mmproj-F32 b/mmproj-Q8_0 mmproj-Q8_0", "", "a/m-Q8_0 a/mmproj-F32"),
        ("m-Q8_0 other/mmproj-Q8_0", "", "m-Q8_0"),
        ("m-Q8_0 mmproj-Q8_0 mtp-m-Q8_0", "mtp-m-Q8_0.gguf", "mtp-m-Q8_0"),
    ],
)
def test_the_files_that_a_source_means(names, choice, expected):
    files = {f"{name}.gguf": 100 if "BF16" in name else 10 for name in names.split()}
    paths, projector = hub_files.choose(Reference("a/b", choice), files)
    assert " ".join([*paths, projector or ""]).replace(".gguf", "").strip() == expected
    for variant in hub_files.variants("a/b", files):
        reference = hub_files.parse(variant.source, HUB_URL)
        assert hub_files.choose(reference, files)[0] == [variant.path]


def test_the_token_goes_only_to_the_endpoint_it_was_given_with():
    web = Web(None, HubSettings(MIRROR, "secret"))
    assert web.headers_for(f"{MIRROR}/a/b") == {"Authorization": "Bearer secret"}
    for url in (f"{HUB_URL}/a/b", f"{MIRROR}2/a", "https://mirror.example.org/hub/a"):
        assert web.headers_for(url) == {}


@settings(derandomize=True, database=None)
@given(st.text(min_size=1) | st.sampled_from([".", "..", "../x", "a%"]))
def test_any_name_makes_its_own_harmless_file_name(name):
    escaped = disk_name(name)
    assert unquote(escaped) == name
    assert not set(escaped) & set("/\\")
    assert not escaped.startswith(".")


def test_speed_follows_the_last_seconds_and_falls_in_a_stall():
    speed = Speed()
    assert speed.at(0) == 0
    for second in range(21):
        speed.add(second, 1000 * min(second, 10) + 10 * max(second - 10, 0))
    assert speed.at(20) == 10
    assert speed.at(80) < 1


def test_no_source_leaves_a_model_without_a_name():
    assert shards.stem(".gguf") == shards.stem("-00001-of-00002.gguf") == "model"
    parts = [{"path": "m.gguf", "size": 1, "sha256": "0"}]
    files = [{"name": "m.gguf", "role": "model", "parts": parts}]
    manifest = {"format": 1, "name": "", "files": files}
    assert resolve.parse_manifest(f"{MIRROR}/manifest.json", manifest).name == "model"
