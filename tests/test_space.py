import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpso import Choice, Float, Int, Space

SPACE = Space({"a": Float(1e-4, 1e-2, log=True), "b": Int(2, 8), "c": Choice([128, 16, 32]), "pinned": (3, 4)})


@given(st.lists(st.integers(0, 1000).map(lambda n: n / 1000), min_size=3, max_size=3))
def test_positions_decode_within_bounds_and_encode_back(position):
    params = SPACE.params(position)
    assert 1e-4 <= params["a"] <= 1e-2
    assert [type(params[name]) for name in "abc"] == [float, int, int]
    assert params["pinned"] == (3, 4)
    again = SPACE.params(SPACE.encode(params))
    assert again == params | {"a": pytest.approx(params["a"])}


def test_traced_decoding_agrees_with_plain_decoding():
    positions = np.random.default_rng(0).random((200, 3))
    traced = jax.vmap(SPACE.decode)(positions)
    for name in "abc":
        np.testing.assert_allclose(traced[name], [SPACE.params(one)[name] for one in positions], rtol=1e-5)


def test_integers_get_equal_shares_ends_included():
    values = [Space(Int(2, 8)).params([unit]) for unit in (np.arange(700) + 0.5) / 700]
    assert np.bincount(values)[2:].tolist() == [100] * 7
    assert [Space(Int(2, 8)).params([unit]) for unit in (0, 1)] == [2, 8]


def test_a_logarithmic_range_has_the_geometric_mean_in_its_middle():
    assert Space(Float(1e-4, 1e-2, log=True)).params([0.5]) == pytest.approx(1e-3)


@given(st.permutations(["relu", "tanh", "gelu", None]))
def test_a_choice_does_not_depend_on_the_order_listed(values):
    listed, reference = Space(Choice(values)), Space(Choice(["gelu", None, "tanh", "relu"]))
    positions = np.random.default_rng(0).random((40, 4))
    assert [listed.params(one) for one in positions] == [reference.params(one) for one in positions]
    assert {listed.params(one) for one in positions} == set(values)


def test_a_pytree_of_bounded_arrays():
    space = Space({"layer": [Float(-1, 1, shape=(2, 3)), Float([0, 10], [1, 20])]})
    weights, bias = space.params(np.ones(space.size))["layer"]
    assert (space.size, weights.shape, bias.tolist()) == (8, (2, 3), [1, 20])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(2, 1), "Swap the bounds"),
        (lambda: Int(5, 1), "Swap the bounds"),
        (lambda: Float(0, 1, log=True), "positive"),
        (lambda: Float(0, np.inf), "finite"),
        (lambda: Float("0", 1), "finite numbers"),
        (lambda: Int(0.5, 3), "whole"),
        (lambda: Choice([]), "one or more"),
        (lambda: Choice("abc"), "list"),
        (lambda: SPACE.encode({"b": 9}), "outside"),
        (lambda: SPACE.encode({"bb": 3}), "Did you mean 'b'"),
    ],
)
def test_bad_dimensions_name_their_fault(make, message):
    with pytest.raises(ValueError, match=message):
        make()
