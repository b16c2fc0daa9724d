"""Decode one token at a time, and see how sure the model was of each."""

import llamatab

source = (await llamatab.store.available())[0].name
confidences = []


def watch(input_ids, scores):
    import numpy as np  # loaded by the time a processor runs

    confidences.append(1 / np.exp(scores - scores.max()).sum())
    return scores


async with await llamatab.load(source) as model:
    tokens = await model.tokenize("One, two, three,")
    for _ in range(8):
        token = await model.forward_tokens_and_sample(
            tokens, logits_processor=[watch], temperature=0
        )
        print(f"{model.detokenize([token])!r:12} {confidences[-1]:4.0%}")
        tokens = [token]
