import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpso.models import Dropout, MaskedConv, MaskedDense
from jaxpso.models.layers import tap_offsets

KEY = jax.random.key(0)


@pytest.mark.parametrize("seed", range(3))
def test_a_masked_conv2d_is_flaxs_in_outputs_and_input_gradients(seed):
    random = np.random.default_rng(seed)
    height, width, channels, features, *kernel = random.integers(1, 6, 6).tolist()
    x = random.normal(size=(2, height, width, channels)).astype(np.float32)
    layer = MaskedConv(8, (5, 5))
    sizes = {"features": features, "kernel_size": kernel, "channels": (channels,), "extent": (height, width)}

    def pad(x):
        return jnp.pad(x, [(0, 0), (0, 6 - height), (0, 6 - width), (0, 7 - channels)])

    variables = layer.init(KEY, pad(x), **sizes)
    rows, columns = (np.argsort(tap_offsets(size)) for size in kernel)
    weights = variables["params"]["kernel"][rows][:, columns, :channels, :features]
    plain = nn.Conv(features, kernel).bind({"params": {"kernel": weights, "bias": jnp.zeros(features)}})

    y = np.array(layer.apply(variables, pad(x), **sizes))
    np.testing.assert_allclose(y[:, :height, :width, :features], plain(x), atol=1e-5)
    y[:, :height, :width, :features] = 0
    assert not y.any()
    masked_gradient = jax.grad(lambda x: jnp.sum(layer.apply(variables, pad(x), **sizes) ** 2))(x)
    np.testing.assert_allclose(masked_gradient, jax.grad(lambda x: jnp.sum(plain(x) ** 2))(x), atol=1e-4)


def test_first_weights_have_the_true_fan_in_whatever_the_envelope():
    def kernel(inputs, features):
        return MaskedDense(features).init(KEY, jnp.ones((1, inputs)), inputs=(100,), features=200)["params"]["kernel"]

    tight, wide = kernel(100, 200), kernel(400, 256)
    np.testing.assert_allclose(wide[:100, :200], tight, rtol=1e-6)
    assert np.count_nonzero(wide) == tight.size
    flaxs = nn.Dense(200).init(KEY, jnp.ones((1, 100)))["params"]["kernel"]
    np.testing.assert_allclose([tight.std(), tight.max()], [flaxs.std(), flaxs.max()], rtol=0.02)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5])
def test_dropout_takes_a_traced_rate_and_keeps_the_mean(rate):
    drop = jax.jit(lambda rate: Dropout(rate, False).apply({}, jnp.ones((400, 20, 10)), rngs={"dropout": KEY}))
    y = np.array(drop(rate)).reshape(400, -1)
    assert np.mean(y == 0) == pytest.approx(rate, abs=0.01)
    assert y.mean() == pytest.approx(1, abs=0.02)
    if rate:
        assert np.abs(np.corrcoef(y.T) - np.eye(200)).mean() < 0.06
