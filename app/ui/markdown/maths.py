"""Formulas, found before the Markdown is parsed, so that no list, heading or table cuts one.

`protect` wraps each formula in two marks, and hides the line ends and bars in formulas and in code
spans. The parser then sees one word. The page lays it out, in static/page/formula.js.
"""

import re

from ..html import Html, element, h

# Unicode keeps these for a program's own use, so no text needs them.
OPEN, CLOSE, LINE_END, _BAR, _PENDING = _MARKS = "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4"
PROTECTED = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
_ANY_MARK = re.compile(f"[{_MARKS}]")
_RESTORED = {OPEN: "", CLOSE: "", _PENDING: "", LINE_END: "\n", _BAR: "|"}

_LONGEST_FORMULA = 6000
_ENVIRONMENTS = r"(?:align|alignat|aligned|array|cases|equation|gather|gathered|[pbBvV]?matrix)\*?"
_CODE_OR_OPENING = re.compile(
    rf"""
      ^(?:[ \t>]|[-+*][ ]|\d+[.)][ ])*+ (?P<fence> ```++(?=[^`\n]*$) | ~~~++ ) .*
        (?: [\s\S]*? \n[ \t>]*+ (?P=fence)[`~]*[ \t]*$ | [\s\S]* )
    | (?P<code> (?P<ticks>`++) .*? (?<!`)(?P=ticks)(?!`) ) | `+
    | https?://(?:(?![|`])[!-~])*
    | \${{3,}}
    | (?P<opening> \$\$? | \\[(\[] | \\begin\{{{_ENVIRONMENTS}\}} )
    | \\.
    """,
    re.VERBOSE | re.MULTILINE,
)
_CLOSINGS = {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}
# A backslash takes the next character with it, so `\$` and `\\[2pt]` are no delimiters.
_DELIMITER_OR_ESCAPE = re.compile(r"\\(?:begin|end)\{[a-zA-Z*]+\}|\\.|\$\$?|`")
_BLANK_LINE = re.compile(r"\n[ \t>]*\n")
_EMPTY_REST_OF_LINE = re.compile(r"[ \t]*(?:\n|\Z)")
# In a table, `\|` stands for a bar, unless two of them enclose a norm.
_NORM_OR_BAR = re.compile(r"\\\|(?:[^|()]|\([^|()]*\))*\\\||(?<!\\)\|")

_TEX = re.compile(r"\\[a-zA-Z{|]|[_^=]")
_COMMANDS_AND_GROUPS = re.compile(r"\\[a-zA-Z]+|\{[^{}]*\}")
_PROSE = re.compile(r"[\w.,)*] +[^\W\d_]{2}|[^\W\d_]{2}[.,:]? +[\w(]|\*\*|[\u3000-\ud7ff]")
_CURRENCY = re.compile(r"\d.*\b[A-Z]{1,3}")


def protect(text: str, *, growing: bool = False) -> str:
    """In a `growing` text, a formula that is not closed yet is protected as far as it goes."""
    text = _ANY_MARK.sub("\ufffd", text)
    pieces, copied, position = [], 0, 0
    while found := _CODE_OR_OPENING.search(text, position):
        position = found.end()
        if found["code"]:
            hidden = re.sub(r"(?<!\\)\|", _BAR, found[0])
        elif found["opening"] and (end := _formula_end(text, found, growing)):
            position, closed = end
            hidden = _hide(text, found.start(), position, closed)
        else:
            continue
        pieces += [text[copied : found.start()], hidden]
        copied = position
    return "".join([*pieces, text[copied:]])


def restore(text: str) -> str:
    """Undo `protect`, where the parser finds that a formula is code or an address after all."""
    return _ANY_MARK.sub(lambda mark: _RESTORED[mark[0]], text)


def protected_formula(protected: str) -> Html:
    """The markup of what stands between the two marks."""
    written = restore(protected)
    if protected.endswith(_PENDING):
        return h.span(written, class_="unfinished-formula", dir="ltr")
    width = 0 if written.startswith("\\begin") else 2 if written[:2] in _CLOSINGS else 1
    return formula(written[width : len(written) - width], display=is_displayed(written))


def is_displayed(written: str) -> bool:
    return written.startswith(("$$", "\\[", "\\begin"))


def formula(source: str, *, display: bool) -> Html:
    """It shows its source until the page has laid it out, and for good if that fails."""
    return element(
        "tex-formula",
        source.strip(),
        data_widget="page/formula.js",
        data_source=source.strip(),
        data_mode="display" if display else "inline",
        tabindex=0 if display else None,
        dir="ltr",
    )


def _line_before(text: str, position: int) -> str:
    return text[text.rfind("\n", 0, position) + 1 : position]


def _hide(text: str, start: int, end: int, closed: bool) -> str:
    written = text[start:end]
    if "\n" in written and (depth := _quote_depth(_line_before(text, start))):
        written = re.sub(rf"\n(?:[ \t]*>){{1,{depth}}}", "\n", written)
    written = _NORM_OR_BAR.sub(lambda bars: bars[0].replace("|", _BAR), written)
    return OPEN + written.replace("\n", LINE_END) + ("" if closed else _PENDING) + CLOSE


def _quote_depth(line: str) -> int:
    return line[: len(line) - len(line.lstrip("> \t"))].count(">")


def _formula_end(text: str, opening: re.Match[str], growing: bool) -> tuple[int, bool] | None:
    """Where the formula ends and whether it is closed, or None if `opening` starts none."""
    start, limit = opening.end(), opening.end() + _LONGEST_FORMULA
    closing = _CLOSINGS.get(opening[0]) or opening[0].replace("begin", "end", 1)
    for found in _DELIMITER_OR_ESCAPE.finditer(text, start, limit):
        if found[0].startswith(closing):
            end = found.start() + len(closing)
            plausible = _is_formula(text, opening, text[start : found.start()], text[end : end + 2])
            return (end, True) if plausible else None
        if found[0] in ("`", opening[0]):
            return None
    unfinished = growing and len(text) < limit and closing != "$"
    return (len(text), False) if unfinished and _is_formula(text, opening, text[start:]) else None


def _is_formula(text: str, opening: re.Match[str], body: str, after: str = "") -> bool:
    if not body.strip():
        return False
    alone = _EMPTY_REST_OF_LINE.match(body) and not _line_before(text, opening.start()).strip(
        "> \t"
    )
    if opening[0].startswith("\\begin") or (alone and opening[0] != "$"):
        return True
    if _BLANK_LINE.search(body):
        return False
    if not opening[0].startswith("$"):
        # `\[1\]` is how Markdown writes a citation's brackets.
        return not (opening[0] == "\\[" and re.fullmatch(r"\d+(?:, ?\d+)*", body))
    if "\n" in body and not (_TEX.search(body) if opening[0] == "$$" else "\\begin" in body):
        return False
    return not _is_between_prices(text[max(opening.start() - 2, 0) : opening.start()], body, after)


def _is_between_prices(before: str, body: str, after: str) -> bool:
    """Whether two dollar signs belong to amounts of money, or to a shell's variables."""
    core, tex = body.strip(), _TEX.search(body) is not None
    if core.startswith(("\\", "^", "_")):
        return False
    if core[0] in ")\"'" or core[-1] in '("' or core == "|":  # Price ($) | Cost ($)
        return True
    leads_on = re.match(r"[\w{]", after, re.ASCII)
    if leads_on and len(core) > 1 and core[-1] in "-\u2013+=/,.:;>~*|":  # $5-$10, $HOME/$USER
        return True
    if not tex and (re.search(r"(\w|\d )\Z", before, re.ASCII) or after[:1].isdigit()):  # US$ 5, 7$
        return bool(body != core or after[:1].isdigit() or not core.isalnum())
    if body == core and not core[0].isdigit():
        return False
    bare = _COMMANDS_AND_GROUPS.sub("#", core)
    if tex:
        return bool(_PROSE.search(bare)) and (
            body[0].isspace() != body[-1].isspace() or "**" in bare
        )
    crosses_cells = " |" in bare or re.sub(r"\([^()]*\)", "", bare).count("|") % 2
    before_amount = re.match(r" ?\d", after) and (_CURRENCY.fullmatch(core) or core[-1] in "-+/,")
    uneven = body[0].isspace() != body[-1].isspace()
    return bool(uneven or crosses_cells or before_amount or _PROSE.search(bare))
