"""Searching Hugging Face, and its mirror and access token."""

from llamatab import store
from llamatab.formats.sizes import format_size

from ...core import fields
from ...core.session import Session
from ...ui.actions import Event, call
from ...ui.html import Child, Html, h
from ...ui.widgets import badge, button, empty, field, section
from . import adding


class _Search:
    def __init__(self, query: str) -> None:
        self.query = query
        self.repositories: list[store.Repository] = []
        self.next_page: str | None = None
        self.waiting = False
        self.opened: dict[str, list[store.Variant]] = {}


class _Hub:
    search: _Search | None = None
    settings = store.HubSettings()


async def enter(session: Session) -> None:
    session.state(_Hub).settings = await store.hub_settings()


async def _start(session: Session, event: Event) -> None:
    hub = session.state(_Hub)
    search = hub.search = _Search(event.form["query"].strip())
    try:
        await _more(session)
    except BaseException:
        if hub.search is search:
            hub.search = None
        raise


async def _more(session: Session) -> None:
    if (search := session.state(_Hub).search) is None or search.waiting:
        return
    search.waiting = True
    try:
        page = await store.search(search.query, page=search.next_page)
    finally:
        search.waiting = False
    search.repositories += page.repositories
    search.next_page = page.next_page


async def _toggle(session: Session, repo: str) -> None:
    if (search := session.state(_Hub).search) and search.opened.pop(repo, None) is None:
        search.opened[repo] = await store.variants(repo)


def _mirror(session: Session) -> str:
    hub = session.state(_Hub)
    return "" if hub.settings.endpoint == store.HUB_URL else hub.settings.endpoint


async def _configure(session: Session, event: Event) -> None:
    mirror = event.form["mirror"].strip().rstrip("/")
    # A saved token never follows a change of mirror.
    kept = session.state(_Hub).settings.token if mirror == _mirror(session) else None
    await store.configure_hub(mirror=mirror, token=event.form["token"] or kept)
    await enter(session)
    session.page.set_value("hub-token", "")
    session.page.toast("Saved.", tone="ok")


async def _forget_token(session: Session) -> None:
    await store.configure_hub(mirror=_mirror(session))
    await enter(session)


def view(session: Session) -> Html:
    query = fields.line(session, "models/search", name="query", type="search", placeholder="qwen3")
    hub = session.state(_Hub)
    return section(
        "Search Hugging Face",
        h.form(
            field("Model name", query),
            button("Search", symbol="search"),
            id="hub-search",
            on_submit=_start,
            class_="model-query",
        ),
        _results(session, hub.search) if hub.search else None,
        h.details(h.summary("Mirror and access token"), _settings_form(session), id="hub-settings"),
    )


def _results(session: Session, search: _Search) -> Child:
    if not search.repositories and not search.waiting:
        return empty("Nothing found", f"No GGUF repository has “{search.query}” in its name.")
    return [
        h.ul(
            (_repository(session, search, repo) for repo in search.repositories),
            class_="model-offers",
        ),
        search.waiting and h.p("Searching…", class_="muted", role="status"),
        search.next_page and h.div(button("More results", _more)),
    ]


def _repository(session: Session, search: _Search, repo: store.Repository) -> Html:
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
        variants and h.ul([_variant(session, each) for each in variants], class_="model-offers"),
    )


def _variant(session: Session, variant: store.Variant) -> Html:
    about = f"{format_size(variant.size)} · {variant.path}"
    return adding.offer(
        session, variant.quantization or variant.path, about, variant.source, variant.source
    )


def _settings_form(session: Session) -> Html:
    hub = session.state(_Hub)
    mirror = h.input(name="mirror", type="url", value=_mirror(session), placeholder=store.HUB_URL)
    token = h.input(
        id="hub-token",
        name="token",
        type="password",
        autocomplete="off",
        placeholder="Saved" if hub.settings.token else "hf_…",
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
            hub.settings.token and button("Forget the token", _forget_token, kind="danger"),
            class_="row",
        ),
        on_submit=_configure,
        class_="stack",
    )
