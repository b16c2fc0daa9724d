import llamatab
from tests.support import task_models
from tests.support.document_files import FACTS, every_kind, markdown, zipped


async def add_files(archive):
    added = await (await llamatab.documents.open("kinds")).add("all.zip", archive)
    return added.problems


async def find_and_delete():
    hits = await (await llamatab.documents.open("kinds")).search("Who keeps the lighthouse?", k=9)
    await llamatab.documents.delete("kinds")
    return sorted([hit.name, hit.page or hit.heading] for hit in hits)


def test_every_kind_is_read_in_the_tab_and_outlives_it(harness):
    assert harness.call(add_files, archive=zipped(every_kind())) == []
    harness.restart()
    assert harness.call(find_and_delete) == sorted(
        [f"all.zip/{name}", 2 if "pdf" in name else "Lighthouse"] for name in every_kind()
    )


async def search_by_meaning(text, embedder, reranker):
    async def best(shelf, query):
        return [hit.heading for hit in await shelf.search(query, k=1)]

    unworded, misleading = (
        "price of the boat trip",
        "Which person lives by the coast and tends a light?",
    )
    async with (
        await llamatab.load(embedder, embeddings=True) as embedder,
        await llamatab.load(reranker, pooling_type="rank") as reranker,
    ):
        shelf = await llamatab.documents.open("meaning", embedder=embedder)
        await shelf.add("port.md", text)
        await shelf.add("long.txt", "7;" * 700)  # More tokens than either model reads.
        assert await best(await llamatab.documents.open("meaning"), unworded) == []
        assert await best(shelf, unworded) == ["Ferry"]

        asked, embed = [], embedder.create_embedding
        embedder.create_embedding = lambda text: asked.append(text) or embed(text)
        both = await llamatab.documents.open("meaning", embedder=embedder, reranker=reranker)
        assert await best(both, misleading) == ["Lighthouse"]
        assert asked == [misleading]  # The passages' vectors were stored.
        await both.remove("long.txt")
        (hit,) = await both.search("How much is a ferry ticket?", k=1)
        direct = await reranker.rerank("How much is a ferry ticket?", [f"Ferry\n{hit.text}"])
        assert abs(hit.score - direct["results"][0]["relevance_score"]) < 1e-3
    await llamatab.documents.delete("meaning")


def test_real_models_search_by_meaning_and_rerank(harness, server):
    harness.call(
        search_by_meaning,
        text=markdown(FACTS),
        embedder=server.share(task_models.minilm_embedder()),
        reranker=server.share(task_models.minilm_reranker()),
    )
