"""What the engines' tests ask of the tiny model that exists as both GGUF and MLC. Runs in a tab."""

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a sea"}]
GREEDY = {"temperature": 0, "max_tokens": 6}


class Watcher:
    """A processor that changes nothing, and notes what it is given."""

    def __init__(self):
        self.ids, self.scores, self.accepted = [], [], []

    def __call__(self, input_ids, scores):
        assert (input_ids.dtype.name, scores.dtype.name) == ("int32", "float32")
        self.ids.append(input_ids.tolist())
        self.scores.append(scores.tolist())

    def accept(self, token):
        self.accepted.append(token)


def text(reply):
    choice = reply["choices"][0]
    return choice["message"]["content"] if "message" in choice else choice["text"]


def piece(chunk):
    return "".join(choice["delta"].get("content") or "" for choice in chunk["choices"])


async def greedy(model, **options):
    return text(await model.create_chat_completion(CHAT, **GREEDY | options))


def farthest(left, right):
    return max(abs(a - b) for a, b in zip(left, right, strict=True))


async def reference(source, **options):
    import llamatab

    watcher = Watcher()
    async with await llamatab.load(source, device="cpu", **options) as model:
        reply = await greedy(model, logits_processor=[watcher])
        pieces = [model.vocab[token] for token in watcher.accepted]
    assert len(set(pieces)) > 3 and reply == "".join(pieces) and reply.isascii(), pieces
    return {
        "text": reply,
        "pieces": pieces,
        "tokens": watcher.accepted,
        "prompt": watcher.ids[0],
        "logits": watcher.scores[0],
    }
