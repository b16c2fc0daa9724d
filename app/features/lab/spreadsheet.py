"""A table as a CSV file that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Iterable, Sequence

from ...core.session import Session


def save(session: Session, name: str, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    # Without the byte order mark, Excel would not read it as UTF-8.
    session.page.save_file(name, text.getvalue().encode("utf-8-sig", "replace"), "text/csv")


def _inert(cell: object) -> object:
    """A spreadsheet would run such a text as a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{cell}" if is_formula else cell
