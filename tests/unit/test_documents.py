import asyncio
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import documents, history
from llamatab.documents import Document, readers, split
from llamatab.errors import FormatError, OptionError, UnsupportedError
from llamatab.platform.database import MemoryDatabase
from tests.support.document_files import FACTS, docx, every_kind, markdown, pdf, zipped

SAMPLE = Path(__file__).parents[1] / "formats/documents-1.llamatab.json"


@pytest.fixture
def disk():
    return MemoryDatabase()


async def opened(disk, name="notes"):
    """As a new tab would open it."""
    return await documents.open(name, history=history.History(disk))


@pytest.fixture
async def shelf(disk):
    return await opened(disk)


async def texts(shelf, query):
    return [hit.text for hit in await shelf.search(query)]


@pytest.mark.parametrize("name", every_kind())
async def test_each_kind_of_file_gives_the_passage_with_its_place(shelf, name):
    await shelf.add(name, every_kind()[name])
    (hit,) = await shelf.search("Who keeps the lighthouse?")
    assert hit.name == name and hit.text.endswith(FACTS["Lighthouse"]) and hit.score > 0
    assert (hit.page, hit.heading) == ((2, "") if "pdf" in name else (None, "Lighthouse"))
    assert "pdf" in name or shelf.documents[name].text == markdown(FACTS)


@pytest.mark.parametrize(
    "above", ["", "Stock list\n\n", "Stock list,,\n,,\n", "sep=,\n", "What,Where,\n"]
)
async def test_a_tables_passages_carry_its_header_row(shelf, above):
    rows = "".join(f"part{n},{n * 3},shelf {n}\n" for n in range(900))
    await shelf.add("stock.CSV", f'{above}item,price,place\n"a, b, c, d",1,e\n{rows}')
    hit = (await shelf.search("price of part777"))[0]
    assert hit.heading == "item,price,place" and "\npart777,2331,shelf 777\n" in f"\n{hit.text}\n"


async def test_a_web_page_may_leave_out_its_end_tags():
    page = "<table><tr><th>a<th>b<tr><td>1<td>2</table>" + "<p>Hello" * 1500
    text = (await documents.read("a.html", page)).text
    assert text == "| a | b |\n| --- | --- |\n| 1 | 2 |" + "\n\nHello" * 1500


def test_headings_nest_and_comments_in_code_are_no_headings():
    text = "# A\n## B\nb\n```\n# no\n```\nC\n-----\nc\n# D\nd"
    found = [(p.heading, p.text) for p in split(Document("a", text, "text/markdown"))]
    assert found == [
        ("A › B", "# A\n## B\nb\n```\n# no\n```"),
        ("A › C", "C\n-----\nc"),
        ("D", "# D\nd"),
    ]
    assert [p.heading for p in split(Document("a.py", text))] == [""]


PARTS = ["word ", "End. ", "\n", "\n\n", "\f", "# Title\n", "```\n", "語", "。", "😀", "x", "a,b"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from([1, 1, 30, 700])), max_size=12),
    st.sampled_from(["text/plain", "text/markdown", "text/csv"]),
)
def test_passages_are_short_and_lose_nothing(parts, media_type):
    text = "".join(part * times for part, times in parts)
    passages = list(split(Document("a", text, media_type)))
    assert "".join("".join(p.text for p in passages).split()) == "".join(text.split())
    for passage in passages:
        assert 0 < len(passage.text) <= 1500 and text.startswith(passage.text, passage.start)
        if text.endswith("\f"):
            assert passage.page == text.count("\f", 0, passage.start) + 1


SCRIPTS = {
    "灯塔的看守人每天黄昏点灯。": "谁是灯塔看守人？",
    "フェリーの切符は十四クローネです。": "フェリーはいくらですか",
    "우체국은 항구 옆에 있습니다.": "우체국이 어디예요",
    "ตลาดเปิดทุกวันเสาร์": "ตลาดเปิดวันไหน",
    "Библиотека закрывается в шесть.": "когда закрывают библиотеку",
    "पुस्तकालय सोमवार को बंद रहता है।": "पुस्तकालय कब बंद",
    "المَكْتَبَة مغلقة": "المكتبة",
    "Die Straße am Hafen ist gesperrt.": "STRASSE",
    "Le café ferme à midi.": "cafe",
    "The ofﬁce has a photo-\ncopier.": "office photocopier",
    "He died in 1901.": "When did he die in 1901?",
}


async def test_words_are_found_in_any_script(shelf):
    for number, text in enumerate(SCRIPTS):
        await shelf.add(f"{number}.txt", text)
    for text, query in SCRIPTS.items():
        assert (await texts(shelf, query))[0] == text


async def test_a_query_is_only_words_and_may_match_nothing(shelf):
    await shelf.add("port.md", markdown(FACTS))
    for query in ["What is the capital of Mongolia?", "", "?!", '"', "*", "\0", "\ud83d"]:
        assert await texts(shelf, query) == []
    for query in ['ferry" OR', "NOT ferry*", "terms:(ferry", "ferry'; DROP TABLE passages"]:
        assert await texts(shelf, query) == [f"# Ferry\n\n{FACTS['Ferry']}"]


async def test_documents_are_stored_replaced_and_removed(disk, shelf):
    await shelf.add("a.txt", "old herring")
    await shelf.add("b.txt", "herring boats")
    await shelf.add("a.txt", b"new mackerel")
    assert await texts(shelf, "herring") == ["herring boats"]
    await shelf.remove("b.txt")
    for each in (shelf, await opened(disk)):
        assert await texts(each, "herring mackerel") == ["new mackerel"]
    assert await texts(await opened(disk, "other"), "mackerel") == []
    stored = history.History(disk)
    assert await documents.names(history=stored) == ["notes", "other"]
    for name in ("notes", "other"):
        await documents.delete(name, history=stored)
    assert disk.values == {}


async def test_a_bad_file_is_named_and_costs_only_itself(shelf, tmp_path):
    bad = {
        "cut.pdf": pdf("x")[:90],
        "scan.pdf": pdf(),
        "locked.pdf": pdf("x", password="secret"),
        "cut.docx": docx(FACTS)[:99],
        "broken.docx": zipped({"word/document.xml": "<w"}),
        "sheet.xlsx": zipped({"[Content_Types].xml": "<a/>"}),
        "photo.png": b"\x89PNG\r\n\0",
        "empty.txt": b"",
        "inner.zip": zipped({"a.txt": "a"}),
    }
    files = bad | {"z/good.txt": b"good", ".git/config": b"x", "__MACOSX/._a": b"\0"}
    added = await shelf.add("all.zip", zipped(files))
    assert added.names == ["all.zip/z/good.txt"]
    assert [problem.split()[0] for problem in added.problems] == [f"all.zip/{n}" for n in bad]

    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    added = await shelf.add_folder(tmp_path)
    assert (added.names, len(added.problems)) == (["inner.zip/a.txt", "z/good.txt"], len(bad) - 1)
    with pytest.raises(FormatError, match=r"scan\.pdf has no text"):
        await shelf.add("scan.pdf", pdf())


async def test_limits_and_wrong_arguments_name_the_cause(shelf, monkeypatch):
    monkeypatch.setattr(readers, "MAX_BYTES", 5000)
    for name, data in [("a.zip", zipped({"b": "x" * 5001})), ("a.docx", docx({"a": "x" * 5001}))]:
        with pytest.raises(FormatError, match="at most"):
            await shelf.add(name, data)
    for call in (shelf.add("", "a"), shelf.add("a", 1), shelf.search("a", k=0), shelf.remove("a")):
        with pytest.raises(OptionError):
            await call
    with pytest.raises(UnsupportedError, match="embeddings=True"):
        await documents.open("notes", embedder="a name")


async def test_adding_reports_progress_and_what_a_stop_leaves_is_whole(disk, shelf):
    archive, steps = zipped({f"{n}.txt": f"fish number{n}" for n in range(10)}), []

    def hear(step):
        steps.append(step.fraction)
        if step.name == "a.zip/4.txt":
            adding.cancel()

    adding = asyncio.ensure_future(shelf.add("a.zip", archive, on_progress=hear))
    await asyncio.wait([adding])
    assert adding.cancelled() and steps == pytest.approx([0, 0, 0.1, 0.2, 0.3, 0.4])
    later = await opened(disk)
    assert len(await later.search("fish", k=20)) == 4
    await later.add("a.zip", archive)
    assert len(await later.search("fish", k=20)) == 10


async def test_an_index_that_was_stopped_half_way_is_finished_by_the_next_search(shelf):
    await shelf.put(Document("a", "".join(f"# H\nword{n}\n" for n in range(900)), "text/markdown"))
    preparing = asyncio.ensure_future(shelf.prepare())
    await asyncio.sleep(0)
    preparing.cancel()
    await asyncio.wait([preparing])
    assert preparing.cancelled() and len(await shelf.search("H", k=2000)) == 900


async def test_the_stored_format_opens_and_is_what_a_backup_holds(disk):
    stored = history.History(disk)
    await history.import_file(stored, SAMPLE.read_bytes())
    (hit,) = await (await opened(disk)).search("ferry")
    assert (hit.name, hit.page, hit.text) == ("port.pdf", 3, FACTS["Ferry"])

    fresh = MemoryDatabase()
    await (await opened(fresh)).add("port.pdf", pdf(*FACTS.values()))
    backup = b"".join([piece async for piece in history.export(history.History(fresh))])
    assert json.loads(backup) == json.loads(SAMPLE.read_bytes())


async def test_a_newer_document_is_left_untouched(disk, shelf):
    await shelf.add("a.txt", "herring")
    disk.values = {k: v.replace('"format":1,"n', '"format":2,"n') for k, v in disk.values.items()}
    later = await opened(disk)
    assert not later.documents and "format 2" in later.problems[0]
    with pytest.raises(FormatError, match="left untouched"):
        await later.add("a.txt", "mackerel")
