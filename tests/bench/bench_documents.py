"""How indexing grows with the text, and what a search costs beside decoding."""

import itertools
import random
import re
import time
from statistics import median

import llamatab
from tests.bench.contenders import PROSE, Ours
from tests.bench.rows import Row
from tests.support.native import real_size_model

FILE_SIZE = 100_000


def made_up_text(size):
    """Words with the frequencies of a language, by Zipf's law. The commonest are English."""
    chance = random.Random(size)
    english = re.findall("[a-z]+", PROSE.lower())
    syllables = [a + b for a in "bcdfghklmnprstvw" for b in "aeiou"]
    words = sorted(dict.fromkeys(english), key=english.count, reverse=True)
    words += ["".join(chance.choices(syllables, k=chance.randint(2, 5))) for _ in range(80_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    sentences = [
        " ".join(chance.choices(words, cum_weights=weights, k=14))
        + chance.choice([". "] * 5 + [".\n\n"])
        for _ in range(size // 60)
    ]
    return "".join(sentences)[:size], chance.sample(sentences[: size // 200], 30)


async def index_and_search(address, questions):
    from pyodide.http import pyfetch

    text = await (await pyfetch(address)).string()
    files = [text[at : at + FILE_SIZE].encode() for at in range(0, len(text), FILE_SIZE)]
    started = time.perf_counter()
    shelf = await llamatab.documents.open("benchmark")
    for number, data in enumerate(files):
        await shelf.add(f"{number}.txt", data)
    indexing, searches = time.perf_counter() - started, []
    for question in questions:
        started = time.perf_counter()
        hits = await shelf.search(question)
        searches.append(1000 * (time.perf_counter() - started))
        assert any(question.strip() in hit.text for hit in hits)
    await llamatab.documents.delete("benchmark")
    return indexing, median(searches)


def run(bench):
    harness = bench.harness()

    def contender(size):
        text, questions = made_up_text(size)
        (path := bench.folder / f"{size}.txt").write_text(text)
        address = harness.host.share(path)
        return lambda: harness.call(index_and_search, 300, address=address, questions=questions)

    small, large = contender(10**6), contender(10**7)
    small()  # Loads the libraries.
    with Ours(harness, real_size_model()) as model:
        ten, one, speeds = bench.alternate(large, small, lambda: model.decode(16))
    indexing, searching = zip(*ten, strict=True)
    yield Row("Indexing 10 MB", "s", indexing, "1 MB", [each[0] for each in one], at_most=12)
    token = [1000 / speed for speed in speeds]
    yield Row("A search in 10 MB", "ms", searching, "a token of 1.7B, Q4_0", token, at_most=2)
