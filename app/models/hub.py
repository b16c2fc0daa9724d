"""Searching Hugging Face, and its mirror and access token."""

from llamatab import store

from .. import ui
from ..ui.actions import Event, call
from ..ui.html import Child, Html, h
from ..ui.widgets import badge, button, empty, field, section, size
from . import adding


class _Search:
    def __init__(self, query: str) -> None:
        self.query = query
        self.repositories: list[store.Repository] = []
        self.next_page: str | None = None
        self.waiting = False
        self.opened: dict[str, list[store.Variant]] = {}


_search: _Search | None = None
_settings = store.HubSettings()


async def enter() -> None:
    global _settings
    _settings = await store.hub_settings()


async def _start(event: Event) -> None:
    global _search
    search = _search = _Search(event.form["query"].strip())
    try:
        await _more(event)
    except BaseException:
        if _search is search:
            _search = None
        raise


async def _more(_event: Event) -> None:
    if (search := _search) is None or search.waiting:
        return
    search.waiting = True
    try:
        page = await store.search(search.query, page=search.next_page)
    finally:
        search.waiting = False
    search.repositories += page.repositories
    search.next_page = page.next_page


async def _toggle(_event: Event, repo: str) -> None:
    if (search := _search) and search.opened.pop(repo, None) is None:
        search.opened[repo] = await store.variants(repo)


def _mirror() -> str:
    return "" if _settings.endpoint == store.HUB_URL else _settings.endpoint


async def _configure(event: Event) -> None:
    mirror = event.form["mirror"].strip().rstrip("/")
    # A saved token never follows a change of mirror.
    kept = _settings.token if mirror == _mirror() else None
    await store.configure_hub(mirror=mirror, token=event.form["token"] or kept)
    await enter()
    ui.set_value("hub-token", "")
    ui.toast("Saved.", tone="ok")


async def _forget_token(_event: Event) -> None:
    await store.configure_hub(mirror=_mirror())
    await enter()


def view() -> Html:
    return section(
        "Search Hugging Face",
        h.form(
            field("Model name", h.input(name="query", type="search", placeholder="qwen3")),
            button("Search", symbol="search"),
            id="hub-search",
            on_submit=_start,
            class_="model-query",
        ),
        _results(_search) if _search else None,
        h.details(h.summary("Mirror and access token"), _settings_form(), id="hub-settings"),
    )


def _results(search: _Search) -> Child:
    if not search.repositories and not search.waiting:
        return empty("Nothing found", f"No GGUF repository has “{search.query}” in its name.")
    return [
        h.ul((_repository(search, repo) for repo in search.repositories), class_="model-offers"),
        search.waiting and h.p("Searching…", class_="muted", role="status"),
        search.next_page and h.div(button("More results", _more)),
    ]


def _repository(search: _Search, repo: store.Repository) -> Html:
    variants = search.opened.get(repo.name)
    return h.li(
        h.div(
            h.div(
                h.div(h.strong(repo.name), repo.gated and badge("Gated", "warn"), class_="row"),
                h.p(f"{repo.downloads:,} downloads · {repo.likes:,} likes", class_="muted small"),
                class_="model-title",
            ),
            button(
                "Files",
                call(_toggle, repo.name),
                aria_label=f"Files of {repo.name}",
                aria_expanded=variants is not None,
            ),
            class_="model-head",
        ),
        variants == [] and h.p("It holds no GGUF model.", class_="muted small"),
        variants and h.ul(map(_variant, variants), class_="model-offers"),
    )


def _variant(variant: store.Variant) -> Html:
    about = f"{size(variant.size)} · {variant.path}"
    return adding.offer(variant.quantization or variant.path, about, variant.source, variant.source)


def _settings_form() -> Html:
    mirror = h.input(name="mirror", type="url", value=_mirror(), placeholder=store.HUB_URL)
    token = h.input(
        id="hub-token",
        name="token",
        type="password",
        autocomplete="off",
        placeholder="Saved" if _settings.token else "hf_…",
    )
    return h.form(
        field("Mirror", mirror, "Used in place of huggingface.co."),
        field(
            "Access token",
            token,
            "For gated and private models. It goes only to the hub, or to the mirror saved with "
            "it, and is never exported.",
        ),
        h.div(
            button("Save"),
            _settings.token and button("Forget the token", _forget_token, kind="danger"),
            class_="row",
        ),
        on_submit=_configure,
        class_="stack",
    )
