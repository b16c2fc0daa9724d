"""The markers that stand in ChatGPT's replies for its sources, as Markdown.

A marker is U+E200, a kind, arguments that each follow U+E202, and U+E201. An entry of the message's
`content_references` gives it as `matched_text`, and what to show instead as `alt`. Older replies
have `【3†source】` instead, and an entry of `citations` that gives its place.
"""

import re
from contextlib import suppress

from ...conversation.message import Json
from ...formats import nesting

# U+E203 and U+E204 enclose the words that a citation supports.
_MARKER = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[^【】†]*†[^【】]*】")


def with_links(text: str, metadata: Json) -> str:
    if not (references := _objects(metadata.get("content_references"))) and text.isascii():
        return text
    by_marker = {str(entry.get("matched_text")): entry for entry in references}
    cited = {str(c.get("start_ix")): c.get("metadata") for c in _objects(metadata.get("citations"))}

    def shown(marker: re.Match[str]) -> str:
        entry = by_marker.get(marker[0], {})
        if isinstance(alt := entry.get("alt"), str) and alt:
            return alt
        sources = [entry, *_objects(entry.get("items"))]
        links = _links(sources) or _links(_objects([cited.get(str(marker.start()))]))
        return _own_words(marker[0]) or (f"({', '.join(links)})" if links else "")

    text = _MARKER.sub(shown, text)
    listed = [source for entry in references for source in _objects(entry.get("sources"))]
    others = _links([source for source in listed if str(source.get("url")) not in text])
    return f"{text}\n\nSources: {', '.join(others)}" if others else text


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _links(sources: list[Json]) -> list[str]:
    return [_link(s.get("title") or s["url"], s["url"]) for s in sources if s.get("url")]


def _link(title: object, url: object) -> str:
    label = re.sub(r"[\[\]]", "", " ".join(str(title).split()))
    return f"[{label}](<{url}>)" if re.search(r"[\s()]", str(url)) else f"[{label}]({url})"


def _own_words(marker: str) -> str:
    """Some markers hold words of the sentence, which must stay even without a reference."""
    match marker[1:-1].split("\ue202"):
        case ["url", title, url] if "://" in url:
            return _link(title, url)
        case ["url" | "link_title", title, *_]:
            return title
        case [kind, arguments] if kind.endswith("entity"):
            with suppress(ValueError):
                match nesting.loads(arguments):
                    case [_, str(name), *_]:
                        return name
    return ""
