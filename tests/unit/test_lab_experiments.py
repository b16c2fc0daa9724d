"""Continuations, the plot, the Experiments screen and the console, over a toy engine."""

import csv
import io
import math
import random
import sys
import time
from html.parser import HTMLParser

import pytest

from app.core import models
from app.features.lab import rich
from tests.support.app_tab import SERVER
from tests.support.toy_lab import (
    NO_CAT,
    change,
    downloads,
    open_lab,
    picked,
    press,
    write_processor,
)


@pytest.fixture
async def tab(device, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    return await open_lab(device, monkeypatch)


async def continuations_from(tab, index):
    tab.fire("click", tab.find("thread", role="listbox")[-1]["data-on-click"], value=str(index))
    await tab.device.settle()
    await press(tab, "thread", "Compare continuations")
    return [each["text"] for each in tab.find("thread", **{"class": "tokens plain"})]


async def test_continuations_begin_with_the_likeliest_tokens_and_one_can_be_kept(tab):
    await tab.send("hello")
    await press(tab, "thread", "Show tokens")
    first, second, *others = await continuations_from(tab, 1)
    assert (first, second, len(others)) == ("The cat sat down.<end>", "The dog ran off.<end>", 2)
    assert all(request.batched for request in tab.device.generated[-3:])
    assert len(tab.session.conversation.path) == len(list(tab.session.conversation)) == 2
    await press(tab, "thread", "Keep continuation 2")
    assert [m.text for m in tab.session.conversation] == [
        "hello",
        "The cat sat down.",
        "The dog ran off.",
    ]


async def test_continuations_obey_the_processors_and_can_be_sampled(tab):
    await write_processor(tab, "No cat", NO_CAT)
    tab.session.conversation.settings["options"] = {"temperature": 1}
    await tab.send("hello")
    await press(tab, "thread", "Show tokens")
    assert not any(" cat" in text for text in await continuations_from(tab, 1))
    await press(tab, "thread", "Sample instead")
    assert len({request.options["seed"] for request in tab.device.generated[-4:]}) == 4
    assert {request.prefix for request in tab.device.generated[-4:]} == {(1,)}


async def test_the_plot_has_a_point_for_each_token(tab):
    await tab.send("hello")
    await press(tab, "thread", "Show tokens")
    lines = [each["points"].split() for each in tab.find("thread", tag="polyline")]
    assert [len(line) for line in lines] == [5, 5]


async def submit(tab, index, **form):
    tab.fire("submit", tab.find("screen", tag="form")[index]["data-on-submit"], form=form)
    await tab.device.settle()


def table_in(data):
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


async def test_a_pasted_text_gets_each_tokens_true_surprise(tab):
    saved = downloads(tab)
    await press(tab, "links", "Experiments")
    await submit(tab, 0, text="The dog sat")
    await press(tab, "screen", "Save tokens as CSV")
    second_choice = 1 - math.log(math.e**2 + math.e + 10 * math.exp(-5))
    rows = table_in(saved["surprise.csv"])
    assert [row["token"] for row in rows] == ["The", " dog", " sat"] and not rows[0]["logprob"]
    assert [float(row["logprob"]) for row in rows[1:]] == pytest.approx([second_choice] * 2)
    assert f"Perplexity{math.exp(-second_choice):.2f}" in tab.text("screen")
    for text, complaint in ((" ", "no text"), ("The", "one token"), ("." * 600, "600 tokens")):
        await submit(tab, 0, text=text)
        assert complaint in tab.text("toasts")


async def test_prompts_are_answered_with_and_without_and_the_table_is_kept(tab):
    await write_processor(tab, "No cat", NO_CAT)
    await press(tab, "links", "Experiments")
    (key,) = (each["value"] for each in tab.find("screen", tag="option"))
    prompts = ["=1+1", '<b>"é", x', "@a", "-b", "five"]
    await submit(tab, 1, processor=key, length="4", prompts="\n\n".join(prompts))
    assert len({request.options["seed"] for request in tab.device.generated}) == 1
    assert "It changed 5 of 5" in tab.text("screen") and not tab.find("screen", tag="b")
    tab = await tab.reload()
    saved = downloads(tab)
    await press(tab, "screen", "Save table as CSV")
    rows = table_in(saved["prompts.csv"])
    assert [row["prompt"] for row in rows] == ["'=1+1", prompts[1], "'@a", "'-b", "five"]
    assert {(r["reply_without"], r["reply_with"], r["first_difference"]) for r in rows} == {
        ("The cat sat down", "The dog ran off", "2")
    }


async def test_a_prompt_that_fails_costs_only_its_row(tab):
    source = "import sys\nsys.loads = getattr(sys, 'loads', 0) + 1\nn = sys.loads\n"
    await write_processor(tab, "Flaky", source + "def processor(i, s): assert n != 3")
    await press(tab, "links", "Experiments")
    key = tab.find("screen", tag="option")[0]["value"]
    await submit(tab, 1, processor=key, length="", prompts="a\nb\nc")
    del sys.loads
    assert tab.text("screen").count("AssertionError") == 1
    assert tab.text("screen").count("The cat sat down.") == 4


async def test_experiments_send_nothing_to_a_server(tab):
    await models.use(tab.session, SERVER)
    await press(tab, "links", "Experiments")
    await submit(tab, 0, text="The cat")
    assert "runs in this tab" in tab.text("toasts") and not tab.device.requests


async def enter(tab, source):
    if tab.session.panel != "console":
        await press(tab, "links", "Python console")
    await tab.submit("panel", source=source)
    return "".join(each["text"] for each in tab.find("panel", tag="pre")[-1:]).strip()


@pytest.mark.parametrize(
    "source",
    [
        "    x = 20\n    if x:\n        x += 1\n\n    x * 2",
        "x = 20\n    if x:\n        x += 1\n    x * 2",
        "\n\tx = 21\n\tx * 2\n",
        "if True:\n    x = 42\nx",
    ],
)
async def test_the_console_takes_an_indented_paste(tab, source):
    assert await enter(tab, source) == "42"


@pytest.mark.parametrize("ending", ["exit()", "quit(3)", "raise SystemExit"])
async def test_the_console_survives_an_exit(tab, ending):
    assert "console stays open" in await enter(tab, f"kept = 7\n{ending}")
    assert await enter(tab, "import sys; kept, exit is sys.exit") == "(7, True)"


async def test_the_console_shows_output_while_a_loop_holds_python(tab, monkeypatch):
    seen = []
    monkeypatch.setattr(time, "look", lambda: seen.append(tab.text("panel")), raising=False)
    await enter(tab, "import time\nfor n in range(3):\n    print('step', n)\n    time.look()")
    assert all(f"step {n}" in text for n, text in enumerate(seen)) and len(seen) == 3


async def test_the_console_opens_and_saves_files(tab):
    saved = downloads(tab)
    await enter(tab, "1")
    files = [picked("data.bin", b"\xff\x00"), picked("colorsys.py", b"raise SystemError")]
    await change(tab, "panel", files=files, where={"type": "file"})
    await enter(tab, "import colorsys, pathlib; data = pathlib.Path('data.bin').read_bytes()")
    await enter(tab, "pathlib.Path('out.bin').write_bytes(data[::-1])")
    await press(tab, "panel", "Save out.bin")
    await change(tab, "panel", files=[picked("data.bin", b"other")], where={"type": "file"})
    await press(tab, "toasts", "Undo")
    await press(tab, "panel", "Save data.bin")
    assert saved == {"out.bin": b"\x00\xff", "data.bin": b"\xff\x00"}
    await tab.fill("panel", "unsent", id="console-input")
    await press(tab, "panel", "Edit colorsys.py")
    assert tab.find("panel", tag="textarea")[0]["text"].strip() == "raise SystemError"
    await press(tab, "toasts", "Undo")
    assert tab.find("panel", tag="textarea")[0]["text"].strip() == "unsent"


async def test_the_console_draws_scores_and_traces(tab):
    await enter(tab, "await model.score('The', [' cat', ' dog'])")
    assert [each["text"] for each in tab.find("panel", tag="td")][::3] == [" cat", " dog"]
    assert "rgba(" in tab.find("panel", tag="span", text=" dog")[-1]["data-css-vars"]
    await enter(tab, "from llamatab.processors import Trace; t = Trace()")
    await enter(tab, "await model.create_completion('!', trace=t); t")
    assert tab.find("panel", tag="img")[0]["src"].startswith("data:image/svg+xml;base64,")
    assert "Trace" in await enter(tab, "type(t)")


_PIECES = """<script>alert(1)</script>|<script>|</div>|<div id="message" data-on-click="x">|<svg>
|</svg>|<svg onload="x"><script>x</script></svg>|<img src="https://a.test/x" onerror="x">|<li>
|<img src="data:image/png,">|<a href="javascript:x">|<table>|<td>|<style>*{}</style>|<!--|-->
|<p style="background:url(//a.test);position:fixed;color:red">|<![CDATA[|<form>|<textarea>
|<iframe>|&lt;b&gt;|<|"|</p>|<br/>|text"""


@pytest.mark.parametrize("seed", range(50))
def test_drawn_markup_is_balanced_and_can_neither_run_nor_load(seed):
    opened = []

    class Judge(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag in {"section", "img", "p", "table", "td", "li", "br"}
            for name, value in attributes:
                assert (name, value) in {
                    ("alt", "A picture"),
                    ("data-css-vars", '{"rich-color": "red"}'),
                } or (name == "src" and value.startswith("data:image/"))
            opened.extend({tag} - {"img", "br"})

        def handle_endtag(self, tag):
            assert opened.pop() == tag

    Judge().feed(rich.rebuilt("".join(random.Random(seed).choices(_PIECES.split("|"), k=30))))
    assert not opened
