import jax
import numpy as np
import pytest

from jaxpso.models.convnet import ConvNet
from jaxpso.models.frozen import FrozenConvNet


@pytest.mark.parametrize(("length", "kernel_size", "filters"), [(8, 6, 16), (7, 4, 5), (5, 3, 9), (1, 1, 1), (2, 5, 3)])
def test_it_is_the_network_that_it_froze(length, kernel_size, filters):
    network, hyper = ConvNet(3, 16, 6), {"filters": filters, "kernel_size": kernel_size}
    x = np.random.default_rng(0).normal(size=(1, 8, 2)).astype(np.float32) * (np.arange(8) < length)[:, None]
    expected, variables = first_outputs(network, x, hyper, length)
    frozen = FrozenConvNet(jax.device_get(variables["params"]), hyper, length)
    np.testing.assert_allclose(frozen(x[0, :length]), expected[0], atol=1e-6)


@jax.jit(static_argnums=0)
def first_outputs(network, x, hyper, length):
    return network.init_with_output(jax.random.key(0), x, hyper, length=length)
