"""Markdown as models write it, whole and while it streams."""

import random
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.ui import markdown as render
from app.ui import wheels
from app.ui.markdown import blocks


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def assert_inert(html):
    markup = Markup(html)
    assert not {"script", "img", "iframe", "style", "svg", "form", "input"} & set(markup.tags)
    for name, value in markup.attributes:
        assert not name.startswith(("on", "data-on")) and name not in ("style", "src", "id")
        assert name != "href" or value.lower().startswith(("http://", "https://", "mailto:"))


RISKY = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "[a](javascript:alert(1))",
    "[a](JaVa&#83;cript:alert(1))",
    "<javascript:alert(1)>",
    "[a](data:text/html,x)",
    "[a](//example.com)",
    "[a]()",
    "![a](https://example.com/a.png)",
    "[a][r]\n\n[r]: javascript:alert(1)",
    'https://example.com/"onclick="x',
    '```"><script>\n<script>\n```',
    r"$\text{<script>x</script>}$",
    r"$\href{javascript:alert(1)}{a}$",
    r"$\style{background:url(x)}{a}$",
    '<button data-on-click="[]">',
]


@pytest.mark.parametrize("text", RISKY)
def test_what_could_run_or_fetch_stays_text(text):
    html = render.markdown(text)
    assert_inert(html)
    assert Markup(html).text.strip()


def test_tables_code_and_links():
    markup = Markup(
        render.markdown("|a|b|\n|-:|-|\n|1|2|\n\n```py\nif x < 1: pass\n```\nSee http://a.b/c.")
    )
    assert {"table", "pre", "button"} <= set(markup.tags)
    assert {("class", "align-right"), ("class", "k"), ("href", "http://a.b/c")} <= set(
        markup.attributes
    )
    assert "if x < 1: pass" in markup.text


def formulas(text):
    return [v for name, v in Markup(render.markdown(text)).attributes if name == "data-source"]


@pytest.mark.parametrize(
    ("before", "opening", "source", "closing", "after"),
    [
        ("", "$", "x^2", "$", ""),
        ("", r"\(", "x^2", r"\)", ""),
        ("", "$$", r"\begin{aligned} a &= b \\ c &= d \end{aligned}", "$$", ""),
        ("So:\n", "$$\n", "a\n=\nb", "\n$$", "\nand"),
        ("So:\n", "\\[\n", "a\n- b\n+ c\n---\n# d\n> e\n1. f", "\n\\]", ""),
        ("So ", "$$", "a^2\n=\nb", "$$", " holds"),
        ("", "\\[\n\n", "a \\\\[2pt]\n\nb", "\n\\]", ""),
        ("1. Step\n   ", "$$\n   ", "a\n   - b", "\n   $$", "\n2. Next"),
        ("", "", "\\begin{align*}\na &= b \\\\\n- c\n\\end{align*}", "", ""),
        ("", "```math\n", "a * b * c", "\n```", ""),
        ("", "$", "A = \\begin{pmatrix}\n1 \\\\\n- 2\n\\end{pmatrix}", "$", ""),
        ("", "$$", r"x \text{ if $y$}", "$$", ""),
        ("**", "$", "a_1 * b_2 * c", "$", "**"),
        ("Let ", "$ ", "n = 5", " $", " and"),
        ("Let ", "$ ", "x", " $", " be"),
        ("is ", "$ ", "5", " $", "."),
        ("the ", "$", "n", "$", "th"),
        ("H", "$", "_2", "$", "O"),
        ("", "$", r"\pm", "$", "0.1"),
        ("", "$", "2x + 3y", "$", ""),
        ("", "$", "42", "$", ""),
        ("", "$", "2|x|", "$", ""),
        ("", "$", "[0, 1)", "$", ""),
        ("", "$", "f'", "$", ""),
        ("", "$", r"3 \int x dx", "$", ""),
        ("", "$", r"\$5", "$", ""),
        ("", "$", r"x = \frac12", " $", ""),
        ("It costs $5, and ", "$", r"\alpha", "$", " more"),
        ("设", "$", "x", "$", "为"),
    ],
)
def test_a_formula_is_found_whole(before, opening, source, closing, after):
    assert formulas(before + opening + source + closing + after) == [source]


def test_a_formula_in_a_quote_loses_the_quote_marks():
    assert formulas("> $$\n> a\n> > b\n> $$") == ["a\n > b"]


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5 or $10.",
        "Pay **$1.50** each or US$ 7",
        "From $5-$10, or $5/$6",
        "5$ or 7$, 5 $ or 7 $, and 5$/month or 7$/year",
        "US$5 or A$ 7",
        "$5 (A$ 7)",
        "R$ 5 - R$ 7",
        "$ 5 - $ 7",
        "$5 + $3 = $8",
        "$5 \\times 3 = $15",
        "Price ($) and cost ($)",
        'Type "$" or "$"',
        "in $/kg and $/lb",
        "$HOME/$USER and $PATH:$MY_DIR and ${a}/${b}",
        "$my_var and $other_var",
        "价格$5，另一个7$。",
        "A: $$\nB: $$\nC: $$$",
        "Cheap is $, fair is $$ and dear is $$$ or $$",
        "$5\nand 7$",
        "https://example.com/?$top=1&$skip",
    ],
)
def test_prices_and_variables_stay_as_written(text):
    assert formulas(text) == []
    assert Markup(render.markdown(text)).text.split() == text.replace("**", "").split()


@pytest.mark.parametrize(
    "text", ["`$x$`", "``a ` $x$``", "```\n$x$\n```", "- ~~~\n  $x$", "    $x$", "$5 or `$x$`"]
)
def test_code_holds_no_formulas(text):
    assert formulas(text) == []
    assert "$x$" in Markup(render.markdown(text)).text


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("$P(R|S)$", "P(R|S)"),
        (r"$P(R\|S) = P(S\|R)$", "P(R|S) = P(S|R)"),
        (r"$\|f(x)\|_2$", r"\|f(x)\|_2"),
        ("$ |x| $", "|x|"),
        (r"\(a | b\)", "a | b"),
        ("`a || b`", "a || b"),
        (r"`a \| b`", "a | b"),
        ("$5", "$5"),
        ("$ 5", "$ 5"),
        ("$$", "$$"),
        ("a<br>b<BR />c", "a\nb\nc"),
        ("`<br>`", "<br>"),
    ],
)
@pytest.mark.parametrize("gap", ["", " "])
def test_a_row_keeps_its_cells(cell, shown, gap):
    row = f"{gap}|{gap}".join(["", cell, cell, "end", ""]).strip()
    cells = re.findall(r"(?s)<td>(.*?)</td>", render.markdown(f"|a|b|c|\n|-|-|-|\n{row}"))
    assert [Markup(each).text for each in cells] == [shown, shown, "end"]


def test_a_line_break_tag_is_text_outside_a_table():
    assert "a&lt;br&gt;b" in render.markdown("a<br>b")


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**注意：**这很重要。", "<strong>注意：</strong>这很重要。"),
        ("これは**「重要」**です", "これは<strong>「重要」</strong>です"),
        ("**스크립트(script)**는", "<strong>스크립트(script)</strong>는"),
        ("增长*50%*的~~“旧”~~值", "增长<em>50%</em>的<s>“旧”</s>值"),
        ("长 * 宽 * 高, 变量_名_称", "长 * 宽 * 高, 变量_名_称"),
        ("见https://a.b/c。好", ">https://a.b/c</a>。好"),
        (r"As in \[1\]", "As in [1]"),
    ],
)
def test_punctuation_in_any_script_is_a_boundary(text, html):
    assert html in render.markdown(text)


def test_text_shows_plainly_until_the_libraries_have_loaded(monkeypatch):
    monkeypatch.setattr(wheels, "ready", lambda name: False)
    assert render.markdown("**a** <b>") == '<p dir="auto">**a** &lt;b&gt;</p>\n'


PIECES = [
    *["word", " ", "\n", "\n\n", "- ", "1", ". ", "# ", "> ", "```", "py", "|a|b|\n|-|-|\n", "**"],
    *["---", "    ", "$x$", "$$", "é", "|", "`", r"\[", r"\]", "\r\n", "\ufdd0", "$", "<br>"],
]
pieces = st.sampled_from(PIECES)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES[:4]), max_size=12).map("".join))
def test_the_plain_shortcut_agrees_with_the_parser(text):
    assert render.markdown(text) == blocks.render(blocks.parse(text))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(pieces | st.sampled_from(RISKY) | st.text(max_size=4), max_size=12).map("".join))
def test_any_text_renders_inert_and_without_our_marks(text):
    html = render.markdown(f"*{text}")
    assert_inert(html)
    assert not re.search("[\ufdd0-\ufdd4]", html)


class Tree(HTMLParser):
    """HTML as nested (tag, attributes, children), without the space between blocks."""

    def __init__(self, html):
        super().__init__()
        self.open = [[]]
        self.feed(html)
        self.nodes = self.open[0]

    def handle_starttag(self, tag, attributes):
        self.open[-1].append((tag, dict(attributes), children := []))
        if tag not in ("br", "hr"):
            self.open.append(children)

    def handle_endtag(self, tag):
        self.open.pop()

    def handle_data(self, data):
        if data.strip():
            self.open[-1].append(data.strip())


class Page:
    """Does with a draw what `grow` in static/page/morph.js does."""

    def __init__(self):
        self.nodes, self.sent = [], ""

    def command(self, name, *, id, html):
        self.nodes, self.sent = self.laid_over(self.nodes, Tree(html).nodes), html

    def spawn(self, work, redraw):
        work.close()

    def laid_over(self, old, fresh):
        result = []
        for node in fresh:
            if node[0] == "template":
                kept = old[len(result) :][: int(node[1]["data-kept"])]
                assert len(kept) == int(node[1]["data-kept"])
                result += kept
            elif "'template'" in repr(node):
                assert old[len(result)][0] == node[0]
                result.append((*node[:2], self.laid_over(old[len(result)][2], node[2])))
            else:
                result.append(node)
        return result


LINES = [
    *["", "", "word", "*word* $x$", "# Title", "---", "- a", "- a", "  - b", "  - b", "1. c"],
    *["2. c", "   more", "> q", ">", "> - r", "|a|b|\n|-|-|", "|1|$a|b$|", "|2|3|", "    code"],
    *["```py\nx = 1\n\n$y$\nz\n```", "  ```\n  a\n  b\n  c\n  d\n  ```", "\\[\na\n\n- b\n=\n\\]"],
]


@pytest.mark.parametrize("seed", range(4))
def test_a_streamed_reply_ends_up_as_the_whole_one(seed):
    chance = random.Random(seed)
    for _ in range(40):
        lines = [line for line in chance.sample(LINES, 8) for _ in range(chance.choice([1, 1, 4]))]
        text, page = "\n".join(lines) + "\n\nEnd", Page()
        live, end = render.Live(page, "reply"), 0
        while end < len(text):
            end += chance.choice([1, 3, 9, 40])
            live.draw(text[:end])
        assert page.nodes == Tree(render.markdown(text)).nodes, text


@pytest.mark.parametrize(
    ("opening", "part"),
    [
        ("", "A plain paragraph.\n\n"),
        ("", "A **bold** paragraph.\n\n"),
        ("", "- An *item* with $x$\n"),
        ("", "1. An item\n\n   and more\n\n"),
        ("- All:\n", "  - An item\n"),
        ("", "> A quote\n>\n"),
        ("|a|b|\n|-|-|\n", "|`1`|2|\n"),
        ("Here:\n\n```py\n", "x = 1\n"),
        ("1. Here:\n   ~~~py\n", "   x = 1\n"),
    ],
)
def test_a_draw_costs_what_is_new(opening, part, monkeypatch):
    page, text = Page(), opening + part * 300
    live = render.Live(page, "reply")
    live.draw(text)
    parsed, parse = [], blocks.parse
    monkeypatch.setattr(blocks, "parse", lambda text: parsed.append(text) or parse(text))
    for count in range(1, 4):
        live.draw(text + part * count)
    assert len(page.sent) < 1200 and all(len(each) < 150 for each in parsed)
    assert repr(page.nodes).count(re.findall("[a-zA-Z]{4,}|2|= 1", part)[-1]) >= 303


def test_a_formula_shows_its_source_until_it_is_closed():
    page = Page()
    render.Live(page, "reply").draw("$$\na\n=\n- b")
    assert Markup(page.sent).tags == ["p", "span"]
