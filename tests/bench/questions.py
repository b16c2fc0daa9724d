"""How often a search, or the app's reply, holds a question's known answer.

python -m tests.bench.questions words|meaning|reranked|replies FILE...

A file is in SQuAD's format, or is a list of {title, text, questions: [{question, answer}]}.
"""

import argparse
import asyncio
import json
import time
from pathlib import Path

import llamatab
from tests.bench.session import open_bench
from tests.support import task_models
from tests.support.chat_page import ChatPage
from tests.support.document_files import pdf
from tests.support.hosting import make_site
from tests.support.native import real_size_model

REPLIES = 30
PAGE_LENGTH = 4000


def articles_in(path):
    if isinstance(read := json.loads(path.read_bytes()), list):
        return read
    return [
        {
            "text": "\n\n".join(part["context"] for part in article["paragraphs"]),
            "questions": [
                {"question": each["question"], "answer": each["answers"][0]["text"]}
                for part in article["paragraphs"]
                for each in part["qas"]
                if each["answers"]
            ],
        }
        for article in read["data"]
    ]


async def found(articles, every, embedder=None, reranker=None):
    """Of how many questions a passage of the right article holds the answer: first, and in four."""
    embedder = embedder and await llamatab.load(embedder, embeddings=True)
    reranker = reranker and await llamatab.load(reranker, pooling_type="rank")
    shelf = await llamatab.documents.open("questions", embedder=embedder, reranker=reranker)
    for number, article in enumerate(articles):
        await shelf.add(f"article{number}.txt", article["text"])
    asked = [(f"article{n}.txt", each) for n, a in enumerate(articles) for each in a["questions"]]
    right = []
    for name, each in asked[::every]:
        hits = await shelf.search(each["question"], k=4)
        right.append([hit.name == name and each["answer"] in hit.text for hit in hits])
    await llamatab.documents.delete("questions")
    for model in filter(None, [embedder, reranker]):
        await model.close()
    first, four = (sum(any(each[:k]) for each in right) / len(right) for k in (1, 4))
    return f"of {len(right)} questions, {first:.1%} in the first passage, {four:.1%} in four"


def pages_of(articles):
    """Pages break at any space, as a printer's do."""
    for article in articles:
        text = f"{article.get('title', '')}\n{article['text']}"
        while len(text) > PAGE_LENGTH:
            end = text.rindex(" ", 0, PAGE_LENGTH)
            yield text[:end]
            text = text[end + 1 :]
        yield text


def replies(bench, articles, part):
    """The articles as one attached PDF, SmolLM2-1.7B, no network, and a chat for each question."""
    asked = [each for article in articles for each in article["questions"]]
    settings = {"temperature": 0, "max_tokens": 64}
    host = bench.serve(make_site(bench.folder / "real", real_size_model(), settings=settings))
    app = ChatPage(page := bench.launch().pages[0], host.url)
    app.python("await models.for_chat(session)\nNone")
    page.get_by_text("Ready offline").wait_for(timeout=120_000)
    host.stop()
    file = {"name": "articles.pdf", "mimeType": "", "buffer": pdf(*pages_of(articles))}
    page.get_by_label("Attach files").set_input_files(file)
    page.get_by_text("will be searched").wait_for(timeout=120_000)
    app.python("from app.chat import attachments\nheld = attachments.held(session)")
    right = 0
    for step in (steps := range(REPLIES)[part]):
        each, started = asked[step * len(asked) // REPLIES], time.monotonic()
        app.python("attachments.hold(session, held)")
        app.send(each["question"])
        app.wait_until_idle(300_000)
        reply = app.replies.last.inner_text()
        right += (holds := each["answer"].casefold() in reply.casefold())
        print(f"{step} {holds} {time.monotonic() - started:.0f} s {each} {reply!r}", flush=True)
        app.new_chat()
    return f"{right} of {len(steps)} replies hold the answer"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=["words", "meaning", "reranked", "replies"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1, help="search for every Nth question only")
    parser.add_argument("--part", type=int, nargs=2, default=(0, REPLIES), help="of the replies")
    flags = parser.parse_args()
    if flags.way == "words":
        for path in flags.files:
            print(path.name, asyncio.run(found(articles_in(path), flags.every)))
        return
    with open_bench(quick=False) as bench:
        if flags.way == "replies":
            articles = [article for path in flags.files for article in articles_in(path)]
            print(replies(bench, articles, slice(*flags.part)))
            return
        harness = bench.harness()
        models = {"embedder": harness.host.share(task_models.minilm_embedder())}
        if flags.way == "reranked":
            models["reranker"] = harness.host.share(task_models.minilm_reranker())
        for path in flags.files:
            asked = {"articles": articles_in(path), "every": flags.every}
            print(path.name, harness.call(found, 3600, **asked, **models), flush=True)


if __name__ == "__main__":
    main()
