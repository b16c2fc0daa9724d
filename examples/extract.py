"""Turn a sentence into a record. The schema constrains decoding, so the reply has its shape."""

import json

import llamatab

source = (await llamatab.store.available())[0].name
text = "Ada Lovelace was born in London in 1815."
schema = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "city": {"type": "string", "maxLength": 40},
        "year": {"type": "integer", "minimum": 1000, "maximum": 2100},
    },
    "required": ["name", "city", "year"],
    "additionalProperties": False,
}

async with await llamatab.load(source) as model:
    reply = await model.create_chat_completion(
        [{"role": "user", "content": f"Give the name, city and year as JSON.\n\n{text}"}],
        response_format={"type": "json_schema", "json_schema": {"name": "birth", "schema": schema}},
        temperature=0,
    )
print(json.loads(reply["choices"][0]["message"]["content"]))
