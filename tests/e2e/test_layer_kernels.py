"""The recurrent layers and the activations against NumPy, through the real engine."""

import numpy as np
import pytest

from tests.support.kernels import tensor

GEGLU = 1


def delta_net(engine, *inputs, snapshots=1, **options):
    """Gives answers[sequence, token, head, row] and states[age, sequence, head, row, column]."""
    v, state = inputs[2], inputs[5]
    shape = (v.size + snapshots * state.size,)
    tensors = [tensor(np.ascontiguousarray(each)) for each in inputs]
    result = engine.compute("ggml_delta_net", tensors, [str(snapshots)], shape, **options)
    return result[: v.size].reshape(v.shape), result[v.size :].reshape(snapshots, *state.shape)


def delta_case(sequences, tokens, heads, key_heads, size, gate_size=1):
    random = np.random.default_rng(size)

    def values(*shape):
        return random.standard_normal((sequences, *shape), np.float32)

    q, k = (values(tokens, key_heads, size) / np.float32(size**0.5) for _ in range(2))
    gates = -(values(tokens, heads, gate_size) ** 2)
    gates[0, 0, 0] = -200  # forgets everything
    strengths = np.abs(values(tokens, heads, 1)).clip(0, 1)
    return q, k, values(tokens, heads, size), gates, strengths, values(heads, size, size)


def delta_reference(q, k, v, gates, strengths, state):
    q, k = (np.tile(each, (1, 1, v.shape[2] // each.shape[2], 1)) for each in (q, k))
    state, answers, states = state.astype(np.float64), [], []
    for t in range(v.shape[1]):
        state = state * np.exp(gates[:, t, :, None])
        change = (v[:, t] - np.einsum("shrc,shc->shr", state, k[:, t])) * strengths[:, t]
        state = state + change[..., None] * k[:, t, :, None]
        answers.append(np.einsum("shrc,shc->shr", state, q[:, t]) * v.shape[3] ** -0.5)
        states.insert(0, state)
    return np.stack(answers, axis=1), np.stack(states)


@pytest.mark.parametrize(
    ("shape", "snapshots"),
    [((1, 1, 1, 1, 4), 1), ((1, 9, 4, 2, 128), 1), ((3, 5, 6, 3, 12), 3), ((1, 3, 2, 2, 8, 8), 1)],
    ids=["smallest", "Qwen3.5's heads", "sequences and snapshots", "a gate for each column"],
)
def test_the_delta_net_equals_numpy(bare_engine, shape, snapshots):
    case = delta_case(*shape)
    answers, states = delta_net(bare_engine, *case, snapshots=snapshots, ours=len(shape) == 5)
    expected_answers, expected_states = delta_reference(*case)
    np.testing.assert_allclose(answers, expected_answers, atol=1e-5)
    np.testing.assert_allclose(states, expected_states[:snapshots], atol=1e-5)


def test_the_delta_net_has_the_same_bits_in_any_batch(bare_engine):
    *inputs, state = delta_case(1, 7, 4, 2, 32)
    together, [last] = delta_net(bare_engine, *inputs, state)
    for tokens in (slice(0, 1), slice(1, 5), slice(5, 7)):
        part = (each[:, tokens] for each in inputs)
        answers, [state] = delta_net(bare_engine, *part, state, threads=1)
        assert (answers == together[:, tokens]).all()
    assert (state == last).all()


@pytest.mark.parametrize(
    ("sequences", "channels", "tokens", "taps"),
    [(1, 4, 1, 3), (2, 1028, 21, 4), (1, 20, 6, 3), (1, 6, 2, 4), (1, 8, 2, 5)],
)
def test_the_convolution_equals_numpy_in_any_batch(bare_engine, sequences, channels, tokens, taps):
    def convolve(inputs):
        shape = (sequences, inputs.shape[2] - taps + 1, channels)
        tensors = [tensor(inputs.copy()), tensor(weights)]
        ours = channels % 4 == 0 and taps <= 4
        return bare_engine.compute("ggml_ssm_conv", tensors, [], shape, ours=ours)

    random = np.random.default_rng(channels)
    inputs = random.standard_normal((sequences, channels, tokens + taps - 1), np.float32)
    weights = random.standard_normal((channels, taps), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(inputs, taps, axis=2)
    together = convolve(inputs)
    np.testing.assert_allclose(together, np.einsum("sctw,cw->stc", windows, weights), atol=1e-5)
    assert (convolve(inputs[..., -taps:]) == together[:, -1:]).all()


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


FUNCTIONS = {"tanh": np.tanh, "sigmoid": sigmoid, "silu": lambda x: x * sigmoid(x), "gelu": gelu}


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 7), (40, 1001)])
def test_activations_equal_numpy(bare_engine, shape):
    x, up = np.random.default_rng(6).standard_normal((2, *shape), np.float32) * 3
    x.flat[-1], x.flat[0] = 1e15, -1e15
    for name, function in FUNCTIONS.items():
        actual = bare_engine.compute(f"ggml_{name}", [tensor(x)], [], shape)
        np.testing.assert_allclose(actual, function(x.astype(np.float64)), rtol=1e-5, atol=3e-7)
    actual = bare_engine.compute("ggml_glu", [tensor(x), tensor(up)], [GEGLU], shape)
    np.testing.assert_allclose(actual, gelu(x.astype(np.float64)) * up, rtol=1e-5, atol=1e-6)
