"""The hub's sources, search and errors, against an imitation that is set as the mirror."""

# ruff: noqa: F401, F811 - fixtures are imported by name

import pytest

from llamatab.site.models.pack import pack
from tests.support.browser import Harness
from tests.support.gguf_files import write_gguf
from tests.support.store_tab import StoreTab, files, hub, sums, tab


@pytest.fixture(autouse=True)
def repo(tab, hub, tmp_path):
    folder = hub.folder / "maker/Tiny-GGUF"
    write_gguf(folder / "tiny-Q4_K_M.gguf", tensors=2)
    write_gguf(folder / "tiny.q8_0.gguf", tensors=3)
    pack(write_gguf(tmp_path / "tiny-F16.gguf"), folder / "F16", max_file_size=250_000)
    tab.run(f"await store.configure_hub(mirror='{hub.url}/')")
    return folder


def test_a_quantisation_is_chosen_and_then_works_offline(tab, hub, repo):
    assert tab.fetch("hf:maker/Tiny-GGUF") == sums(repo / "tiny-Q4_K_M.gguf")
    assert tab.fetch("hf:maker/Tiny-GGUF:Q8_0") == sums(repo / "tiny.q8_0.gguf")
    assert tab.fetch("hf:maker/Tiny-GGUF:f16") == sums(*sorted(repo.glob("F16/*.gguf")))
    hub.cdn.log.clear()
    assert tab.fetch("hf:maker/Tiny-GGUF:Q4_K_M") == sums(repo / "tiny-Q4_K_M.gguf")
    assert hub.cdn.log == []
    hub.log.clear()
    assert tab.fetch("hf:maker/Tiny-GGUF") == sums(repo / "tiny-Q4_K_M.gguf")
    assert hub.log == []


def test_a_page_link_to_any_shard(tab, hub, repo):
    link = f"{hub.url}/maker/Tiny-GGUF/blob/main/F16/tiny-F16-00002-of-00003.gguf"
    assert tab.run(f"(await store.inspect({link!r})).parameters") == 150_000
    assert tab.fetch(link) == sums(*sorted(repo.glob("F16/*.gguf")))


def test_a_projector_comes_with_its_model(tab, repo):
    write_gguf(repo / "mmproj-tiny-f32.gguf", architecture="clip")
    projector = write_gguf(repo / "mmproj-tiny-Q8_0.gguf", architecture="clip", seed=1)
    found = tab.run("await sums([(await store.fetch_files('hf:maker/Tiny-GGUF')).projector])")
    assert found == sums(projector)


def test_search_pages_and_lists_quantisations(tab, hub, repo):
    for name in ("maker/Tiny-2", "other/tiny-3", "other/Large"):
        write_gguf(hub.folder / name / "m.gguf", tensors=1)
    pages = tab.run("""
first = await store.search("tiny")
second = await store.search("tiny", page=first.next_page)
[[r.name for r in first.repositories + second.repositories], second.next_page]""")
    assert pages == [["maker/Tiny-2", "maker/Tiny-GGUF", "other/tiny-3"], None]
    listed = tab.run("[[v.source, v.size] for v in await store.variants('maker/Tiny-GGUF')]")
    patterns = {"Q4_K_M": "*Q4_K_M.gguf", "Q8_0": "*q8_0.gguf", "F16": "F16/*.gguf"}
    assert listed == [
        [f"hf:maker/Tiny-GGUF:{label}", sum(path.stat().st_size for path in repo.glob(pattern))]
        for label, pattern in patterns.items()
    ]


def test_the_hubs_sum_is_checked(tab, hub):
    hub.sums["tiny-Q4_K_M.gguf"] = "0" * 64
    assert "tiny-Q4_K_M.gguf is damaged" in tab.refusal("store.download('hf:maker/Tiny-GGUF')")


def test_a_token_opens_a_gated_model_and_goes_nowhere_else(tab, hub, repo):
    hub.gated.add("maker/Tiny-GGUF")
    assert "is gated" in tab.refusal("store.download('hf:maker/Tiny-GGUF')")
    tab.run(f"await store.configure_hub(mirror='{hub.url}', token='{hub.TOKEN}')")
    assert tab.fetch("hf:maker/Tiny-GGUF") == sums(repo / "tiny-Q4_K_M.gguf")
    tab.fetch(f"{hub.cdn.url}/maker/Tiny-GGUF/tiny.q8_0.gguf")
    assert len(hub.cdn.gets()) == 2
    assert not any("authorization" in exchange.headers for exchange in hub.cdn.log)
    assert hub.TOKEN not in tab.run("repr([await store.hub_settings(), await store.list()])")


def test_the_hub_is_sent_no_referer_even_from_a_host_without_headers(
    open_browser, serve, site, hub
):
    tab = StoreTab(Harness(open_browser().pages[0], serve(site, isolated=False)))
    tab.run(f"await store.configure_hub(mirror='{hub.url}')")
    tab.fetch("hf:maker/Tiny-GGUF")
    assert {exchange.headers.get("referer") for exchange in hub.log + hub.cdn.log} == {None}


def test_an_evicted_model_comes_back_as_the_same_files(tab, repo):
    (better := repo / "tiny-Q4_K_M.gguf").rename(repo / "later")
    assert tab.fetch("hf:maker/Tiny-GGUF") == sums(repo / "tiny.q8_0.gguf")
    (repo / "later").rename(better)
    tab.run("await (await current()).disk.remove('models/tiny.q8_0')")
    assert tab.fetch("hf:maker/Tiny-GGUF") == sums(repo / "tiny.q8_0.gguf")


def test_a_short_rate_limit_is_waited_out_and_a_long_one_explained(tab, hub):
    hub.rate_limits = [1]
    assert tab.run("len(await store.variants('maker/Tiny-GGUF'))") == 3
    hub.rate_limits = [55]
    assert "Try again in 55 s" in tab.refusal("store.search('tiny')")


def test_mistakes_are_explained(tab, hub):
    (hub.folder / "maker/Plain").mkdir()
    for source, words in {
        "hf:maker/Nothing": "does not exist, or is private",
        "hf:maker/Plain": "holds no GGUF model",
        "hf:maker/Tiny-GGUF:Q2_K": "Choose one of: Q4_K_M, Q8_0, F16",
        "hf:maker/Tiny-GGUF:other.gguf": "other.gguf is missing",
        f"{hub.url}/maker/Tiny-GGUF/resolve/old/tiny.q8_0.gguf": "branch or commit",
    }.items():
        assert words in tab.refusal(f"store.download({source!r})")
