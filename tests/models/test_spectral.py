"""The convolution by spectra is XLA's own, whole or in tiles."""

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np

from jaxpso.models import spectral


@hypothesis.settings(max_examples=6)
@hypothesis.example(75, 41, 4, False)
@hypothesis.example(3, 90, 7, False)
@hypothesis.example(50, 39, 15, True)
@hypothesis.example(40, 1, 1, False)
@hypothesis.given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 7), st.booleans())
def test_outputs_and_gradients_are_those_of_a_direct_convolution(height, width, taps, valid):
    padding = (0, 0) if valid and taps <= min(height, width) else ((taps - 1) // 2, taps // 2)
    random = np.random.default_rng(0)
    given = [random.normal(size=shape).astype("f") for shape in ((height, width, 2, 3), (taps, taps, 2, 4), 4)]

    def direct(x, kernel, bias):
        layout = "HWCN", "HWIO", "HWCN"
        y = jax.lax.conv_general_dilated(x, kernel, (1, 1), (padding,) * 2, dimension_numbers=layout)
        return y + bias[None, None, :, None]

    def with_gradients(convolve):
        y, pull = jax.vjp(convolve, *given)
        return y, *pull(y)

    found = jax.jit(lambda: with_gradients(lambda *arrays: spectral.convolve(*arrays, padding)))()
    for one, wanted in zip(found, jax.jit(lambda: with_gradients(direct))(), strict=True):
        np.testing.assert_allclose(one, wanted, atol=1e-4 * np.abs(wanted).max())
