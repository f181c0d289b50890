import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxpso import hashing

shuffle = jax.jit(hashing.shuffle)


@given(st.integers(1, 2048), st.integers(0, 2**32 - 1))
def test_shuffle_is_a_permutation(count, seed):
    places = shuffle(jnp.arange(2048) % count, jnp.int32(count), np.uint32(seed))
    assert sorted(places[:count].tolist()) == list(range(count))


def test_shuffle_mixes_and_changes_with_its_seed():
    first, second = (shuffle(jnp.arange(2048), jnp.int32(2048), hashing.derive(seed)) for seed in (0, 1))
    assert abs(np.corrcoef(first, np.arange(2048))[0, 1]) < 0.1
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.1
    assert np.mean(first == second) < 0.02


def test_words_are_uniform():
    values = hashing.uniform(jnp.asarray(hashing.grid((100, 100))))
    assert scipy.stats.kstest(np.ravel(values), "uniform").pvalue > 0.01


def test_a_coordinate_draws_the_same_in_any_shape():
    np.testing.assert_array_equal(hashing.grid((9, 7))[:4, :3], hashing.grid((4, 3)))
