"""Decoding with drafts from the reply's own context, beside decoding without, on 1.7B."""

from functools import partial

from tests.bench.rows import Row
from tests.support.browser import shared_model
from tests.support.native import real_size_model

LETTER = """Dear Ms Okafor,

Thank you for your letter of 3 March. We have looked into the delay to your order, and we are \
sorry that the shelves did not arrive on the day that we promised. The lorry was held at the port \
for a week, and nobody thought to tell you. Your order will now be delivered on Friday morning, \
and we will not charge you for the delivery. If that day is not convenient, please call me \
and I will find another.

Yours sincerely,
Tom Lindqvist"""
EDIT = f"{LETTER}\n\nRepeat the letter above word for word, but change Friday to Monday."
REWORD = f"Improve the wording of this letter. Reply with the whole letter.\n\n{LETTER}"
WRITE = "Write a short story about a fox who keeps a lighthouse."


async def reply(source, question, tokens, drafts):
    model = await shared_model(source, device="cpu")
    messages = [{"role": "user", "content": question}]
    options = {} if drafts else {"ngram_draft": False}
    done = await model.create_chat_completion(messages, temperature=0, max_tokens=tokens, **options)
    return done["choices"][0]["message"]["content"], done["timings"]


def run(bench):
    harness = bench.harness()
    ask = partial(harness.call, reply, 600, source=bench.server.share(real_size_model()))
    ask(question=EDIT, tokens=24, drafts=True)  # the browser compiles hot code meanwhile
    # It takes many rounds to tell a loss of 3% from the machine's noise.
    for work, question, tokens, least, times in [
        ("Changing a word in a pasted letter", EDIT, 128, 1.5, 1),
        ("Rewording that letter", REWORD, 64, None, 1),
        ("Writing a story", WRITE, 96, 0.97, 7),
    ]:
        calls = [partial(ask, question=question, tokens=tokens, drafts=on) for on in (True, False)]
        drafted, plain = bench.alternate(*calls, times=times)
        assert len({text for text, _ in drafted + plain}) == 1, "The replies differ."
        timings = drafted[0][1]
        work += f", {timings.get('draft_n_accepted', 0)} of {timings.get('draft_n', 0)} drafts kept"
        ours, peer = ([t["predicted_per_second"] for _, t in runs] for runs in (drafted, plain))
        yield Row(work, "tokens/s", ours, "ngram_draft=False", peer, at_least=least, paired=True)
