"""A stand-in for `Model` that says what it is told to, for the logic of conversations."""

import asyncio


class ScriptedModel:
    """A token is a word. A script lists deltas, words, errors to raise and events to wait on."""

    name = "scripted"
    device = "cpu"

    def __init__(self, *scripts, n_ctx=1000):
        self.n_ctx = n_ctx
        self.scripts = list(scripts)
        self.requests = []
        self.open_streams = 0

    async def count_tokens(self, messages, **options):
        return sum(len(str(message["content"]).split()) + 2 for message in messages)

    async def create_chat_completion(self, messages, stream, **options):
        self.requests.append((messages, options))
        return self._stream(messages, self.scripts.pop(0) if self.scripts else ["Fine", "."])

    async def _stream(self, messages, script):
        self.open_streams += 1
        try:
            for step in script:
                await asyncio.sleep(0)
                if isinstance(step, Exception):
                    raise step
                if isinstance(step, asyncio.Event):
                    await step.wait()
                else:
                    delta = {"content": step} if isinstance(step, str) else step
                    yield {"choices": [{"delta": delta, "finish_reason": None}]}
            prompt = await self.count_tokens(messages)
            yield {
                "choices": [{"delta": {}, "finish_reason": "stop"}],
                "usage": {"total_tokens": prompt + len(script)},
                "timings": {
                    "prompt_n": prompt,
                    "cache_n": 1,
                    "prompt_ms": 100.0,
                    "predicted_n": len(script),
                    "predicted_ms": 500.0,
                },
            }
        finally:
            self.open_streams -= 1


async def text_of(reply):
    return "".join([text async for text in reply])
