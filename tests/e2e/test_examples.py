"""The pages under examples/: other people's Pyodide, with the library from micropip."""

import ast

import pytest
from playwright.sync_api import expect

SLOW_MS = 90_000


@pytest.fixture(scope="module")
def examples(launch, server):
    with launch() as browser:
        page = browser.pages[0]
        page.goto(f"{server.url}examples/")
        yield page


def run(page, name):
    page.get_by_role("button", name=name).click()
    expect(page.locator("#output")).to_have_attribute("aria-busy", "false", timeout=SLOW_MS)
    output = page.locator("#output").inner_text()
    assert "Traceback" not in output, output
    return output.splitlines()


def test_the_token_loop_goes_on_counting(examples):
    lines = run(examples, "Token by token")
    assert len(lines) == 8
    assert lines[0].startswith("' four'")


def test_extraction_gives_a_record(examples):
    record = ast.literal_eval(run(examples, "Structured extraction")[0])
    assert record == {"name": "Ada Lovelace", "city": "London", "year": 1815}


def test_search_ranks_the_related_document_first(examples):
    assert run(examples, "Search by embeddings")[0].endswith("A kitten naps in the sun.")


def test_a_page_on_another_origin_runs_a_processor_on_its_main_thread(
    site, serve, open_browser, tmp_path
):
    published = serve(site, base="/repo/", isolated=False)
    published.extra_headers = {"Access-Control-Allow-Origin": "*"}
    stranger = tmp_path / "stranger"
    stranger.mkdir()
    example = (site / "examples/embed.html").read_text("utf-8")
    (stranger / "index.html").write_text(example.replace('"../', f'"{published.url}'), "utf-8")
    page = open_browser().pages[0]
    page.goto(serve(stranger, isolated=False).url)
    answer = page.locator("#answer")
    expect(answer).not_to_have_text("Loading…", timeout=SLOW_MS)
    assert "Error" not in answer.inner_text()
    assert len(answer.inner_text().split()) > 3
    assert "Paris" not in answer.inner_text()
