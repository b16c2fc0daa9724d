"""What the app adds to the library: streaming into the page, and start-up."""

from functools import partial

from tests.bench.rows import Row
from tests.bench.session import watch_for

QUESTION = "Write a long guide to keeping llamas, with headings and lists."
ANSWER = "## Part\n\nSome **bold** words and `code`, and then a list:\n\n- one\n- two\n\n" * 6

# The same prompt and options as the reply on screen, with nothing drawn or stored.
BARE_REPLY = """
chat = session.conversation
ids = [message.id for message in chat.path]
messages = [m.to_openai() for m in chat.path[ids.index(chat.window.start or ids[0]) : -1]]
options = chat.settings["options"] | {{"max_chunk_delay": {delay}}}
async for chunk in await session.model.create_chat_completion(messages, stream=True, **options):
    pass
chunk["timings"]["predicted_per_second"]
"""
# Waits inside Python, since polling from Playwright would take time from the engine.
REPLY_IN_PAGE = """
await turns.regenerate(session, session.conversation.leaf)
session.conversation.path[-1].meta["timings"]["predicted_per_second"]
"""
STORE_CHATS = """
for number in range(1000):
    chat = session.history.new()
    for turn in range(3):
        chat.add("user", f"Question {{turn}} of chat {{number}}")
        chat.add("assistant", {answer!r})
    await chat.save()
"""

BARE_PAGE = """<link rel="icon" href="data:,"><script>
window.booted = new Promise((resolve) => {
  new Worker("worker.js", { type: "module" }).onmessage = () => resolve(performance.now());
});
</script>"""
BARE_WORKER = """
import { loadPyodide } from "/runtime/pyodide/pyodide.mjs";
await loadPyodide();
postMessage("booted");
"""


def run(bench):
    yield from streaming(bench)
    bench.close_browsers()
    yield from start_up(bench)


def streaming(bench):
    app = bench.app()
    for work, turns in (("in a new chat", 0), ("after 500 messages", 250)):
        if turns:
            app.fill_chat(["Tell me more.", ANSWER] * turns)
            app.messages.nth(2 * turns - 1).wait_for(timeout=120_000)
        app.configure(load={"n_ctx": 1024})
        app.ask(QUESTION, max_tokens=96 if bench.quick else 192, ignore_eos=True, ngram_draft=False)
        delay = app.python("live.chunk_delay(session)")
        replies = [REPLY_IN_PAGE, BARE_REPLY.format(delay=delay)]
        ours, bare = bench.alternate(*(partial(app.python, r) for r in replies), times=10)
        title, peer = f"Decode in the page, {work}", "the API with the same max_chunk_delay"
        yield Row(title, "tokens/s", ours, peer, bare, at_least=0.95, paired=True)


def start_up(bench):
    folder = bench.folder / "bare"
    folder.mkdir()
    (folder / "index.html").write_text(BARE_PAGE)
    (folder / "worker.js").write_text(BARE_WORKER)
    bare_url = bench.server.share(folder)
    empty, full = bench.app(), bench.app()
    full.python(STORE_CHATS.format(answer=ANSWER))

    def visit(page, url, promise):
        page.goto(url)
        milliseconds = page.evaluate(promise)
        page.goto("about:blank")
        page.wait_for_timeout(500)  # The old worker takes a moment to end.
        return milliseconds

    for app in (empty, full):
        watch_for(app.page, "#chats li")
        app.page.goto("about:blank")
    contenders = [
        partial(visit, empty.page, bare_url, "booted"),
        partial(visit, empty.page, bench.server.url, "appeared"),
        partial(visit, full.page, bench.server.url, "appeared"),
    ]
    for warm_up in contenders:
        warm_up()
    bare, nothing, thousand = bench.alternate(*contenders, times=7)
    for work, ours, peer_name, peer, most in (
        ("Warm start until history is usable", nothing, "bare Pyodide", bare, 1.5),
        ("Warm start with 1,000 chats", thousand, "no chats", nothing, 1.2),
    ):
        yield Row(work, "ms", ours, peer_name, peer, at_most=most, paired=True)
