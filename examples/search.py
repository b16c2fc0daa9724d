"""Rank documents by how close their embeddings lie to a query's."""

import math

import llamatab

# A chat model will do for a first try. One trained for embeddings ranks far better.
source = (await llamatab.store.available())[0].name
query = "Cats and kittens like to sleep."
documents = [
    "The central bank raised interest rates.",
    "A kitten naps in the sun.",
    "Compile the program with optimisation on.",
]

async with await llamatab.load(source, embeddings=True, pooling_type="mean") as model:
    reply = await model.create_embedding([query, *documents])

wanted, *vectors = (item["embedding"] for item in reply["data"])
cosines = [math.sumprod(wanted, v) / math.hypot(*wanted) / math.hypot(*v) for v in vectors]
for cosine, document in sorted(zip(cosines, documents, strict=True), reverse=True):
    print(f"{cosine:.2f} {document}")
