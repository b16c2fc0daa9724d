"""Decode under a Pydantic model's schema beside free decode, on SmolLM2-1.7B."""

from functools import partial

from tests.bench.contenders import Ours
from tests.bench.rows import Row
from tests.support.native import real_size_model

SET_UP = """
import datetime, time
from typing import Literal
from llamatab.environment import here

await here().require("pydantic")
from pydantic import BaseModel, Field

class Address(BaseModel):
    street: str
    city: str
    postcode: str = Field(pattern=r"^\\d{5}$")

class Person(BaseModel):
    name: str = Field(max_length=60)
    age: int = Field(ge=0, le=120)
    joined: datetime.date
    role: Literal["engineer", "manager", "designer"]
    rating: float = Field(ge=0, le=1)
    skills: list[str]
    address: Address | None

ASKED = [{"role": "user", "content": (
    "Ada Byron, 36, joined on 3 May 2021 as an engineer and is rated 0.9. She knows Python and "
    "maths, and lives at 12 Mill Road, Boston 02115. Describe her in JSON, at length."
)}]

async def speed(model, shaped):
    started = time.perf_counter()
    reply = await model.create_chat_completion(
        ASKED, json_schema=Person if shaped else None, max_tokens=96, temperature=0.7, seed=1,
        ngram_draft=False,
    )
    return reply["usage"]["completion_tokens"] / (time.perf_counter() - started)
"""


def run(bench):
    """By the clock round the whole call, so the grammar's set-up and the validation count."""
    with Ours(bench.harness(), real_size_model("q4_0")) as ours:
        ours.harness.run(SET_UP)

        def speed(shaped):
            return ours.harness.run(f"await speed({ours.name}, {shaped})", timeout=300)

        speed(True)  # This loads jsonschema, compiles the schema and reads the prompt.
        shaped, free = bench.alternate(partial(speed, True), partial(speed, False), times=3)
        work = "Decode under a Pydantic schema, 1.7B Q4_0"
        yield Row(work, "tokens/s", shaped, "free decode", free, at_least=0.9, paired=True)
