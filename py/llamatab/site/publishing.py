"""A site's own documents, and the page that the chat box shows before any download."""

import asyncio
import html
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from llamatab.documents import Document, files
from llamatab.documents.collection import MAX_CHARACTERS
from llamatab.documents.readers import KINDS
from llamatab.documents.stored import as_record
from llamatab.errors import OptionError
from llamatab.formats.sizes import format_size
from llamatab.formats.sources import source_kind
from llamatab.site import release

DOCUMENTS = "documents.json"


def documents_file(folder: Path) -> bytes:
    """The text of each file. One that cannot be read is named, and left out."""
    listed = files.in_folder(folder)

    def on_problem(problem: str) -> None:
        print(f"Left out: {problem}", file=sys.stderr)

    async def read() -> list[Document]:
        return [document async for document in files.read_all(listed, on_problem)]

    with ThreadPoolExecutor(1) as other_thread:  # The caller's may run an event loop already.
        found = other_thread.submit(asyncio.run, read()).result()
    if not found:
        raise OptionError(f"{folder} holds no documents. Put {KINDS} in it.")
    if sum(len(document.text) for document in found) > MAX_CHARACTERS:
        raise OptionError(f"{folder} holds over {MAX_CHARACTERS:,} characters. Publish less of it.")
    print(f"Publishing the text of {len(found):,} of the files in {folder}.", file=sys.stderr)
    return json.dumps([as_record(document) for document in found], ensure_ascii=False).encode()


def consent_page(site: release.Files, title: str, models: list[dict[str, Any]]) -> bytes:
    first = models[0] if models else {}
    size = format_size(release.first_visit_size(site) + (first.get("size") or 0))
    private = "The model runs in your browser, so what you write stays on this device."
    if first.get("size"):
        terms = f"{private} Starting downloads about {size}."
    elif first and not source_kind(first["source"]).local:
        terms = (
            f"What you write goes to the server {first['name']}. Starting downloads about {size}."
        )
    else:
        model = f"the model {first['name']}" if first else "a model"
        terms = f"{private} Starting downloads about {size}, and then {model}, which is far larger."
    page = release.content(site["box.html"]).decode().replace("$TERMS", html.escape(terms))
    return page.replace(">llamatab<", f">{html.escape(title)}<").encode()
