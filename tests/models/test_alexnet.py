"""A masked AlexNet is the plain Flax network that it names."""

import flax.linen as nn
import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpso import Space
from jaxpso.models.alexnet import POOL_AFTER
from jaxpso.models.layers import resize
from jaxpso.tasks.custom import Parts
from jaxpso.tasks.supervised.architecture import Architecture
from jaxpso.tasks.supervised.image_learner import ImageLearner, envelope


class Plain(nn.Module):
    params: dict
    units: int

    @nn.compact
    def __call__(self, x):
        own = self.params
        for layer in range(1, 6):
            kernel, padding = (own[f"kernel_size_{layer}"],) * 2, own[f"padding_{layer}"].upper()
            x = nn.relu(nn.Conv(own[f"maps_{layer}"], kernel, padding=padding, name=f"conv{layer}")(x))
            if pool := POOL_AFTER.get(layer):
                function = nn.max_pool if own[f"pool_type_{pool}"] == "max" else nn.avg_pool
                x = function(x, (own[f"pool_size_{pool}"],) * 2, (2, 2))
        for layer in 1, 2:
            x = nn.relu(nn.DenseGeneral(self.units, tuple(range(1, x.ndim)), name=f"dense{layer}")(x))
        return nn.Dense(3, name="head")(x)


def architecture(shape, width=1 / 32, **limits):
    return Architecture(shape, 3, width, limits)


def decoded(family, position):
    return family.fitted(Space({name: pair[0] for name, pair in family.defaults.items()}).params(position))


def plain_shapes(family, params):
    x = jax.ShapeDtypeStruct((1, *family.shape), np.float32)
    return jax.eval_shape(Plain(params, family.units).init, jax.random.key(0), x)["params"]


def renamed(plain):
    convolutions = {f"{kind}{i}": plain[f"conv{i}"][kind] for i in range(1, 6) for kind in ("kernel", "bias")}
    return convolutions | {name: plain[name] for name in ("dense1", "dense2", "head")}


def learner_for(family, configs):
    sizes = np.max([envelope(family.numbers(params)) for params in configs], 0)
    return ImageLearner((), Parts(), family.shape, 3, True, "accuracy", True, family.units, ()).with_sizes(sizes)


def hyper_for(family, params):
    ones = np.ones(family.shape[2], np.float32)
    return family.numbers(params) | {"dropout": 0.0, "center": 0 * ones, "scale": ones}


def check(family, learner, configs, batch):
    random = np.random.default_rng(0)
    x, pull = (random.normal(size=(batch, *shape)).astype(np.float32) for shape in (family.shape, (3,)))

    def with_gradient(forward):
        return jax.jit(
            jax.value_and_grad(lambda *given: (jnp.sum(forward(*given) * pull), forward(*given)), has_aux=True)
        )

    masked = with_gradient(lambda weights, hyper: learner.forward(weights, (), x, hyper)[0])
    like = jax.eval_shape(learner._network().init, jax.random.key(0), x, hyper_for(family, configs[0]))["params"]
    for params in configs:
        weights = jax.tree.map(
            lambda one: (0.02 + random.normal(0, 1.5, one.shape) / np.prod(one.shape[:-1] or 50) ** 0.5).astype("f"),
            plain_shapes(family, params),
        )
        plain = with_gradient(lambda weights, params=params: Plain(params, family.units).apply({"params": weights}, x))
        (_, expected), gradient = plain(weights)
        (_, outputs), masked_gradient = masked(resize(renamed(weights), like), hyper_for(family, params))
        np.testing.assert_allclose(outputs, expected, rtol=1e-3, atol=1e-4)
        assert np.abs(gradient["conv1"]["kernel"]).max() > 0
        for found, wanted in zip(
            *map(jax.tree.leaves, (masked_gradient, resize(renamed(gradient), like))), strict=True
        ):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize(("shape", "batch"), [((32, 32, 3), 2), ((11, 18, 1), 16)])
def test_particles_in_one_envelope_equal_their_plain_networks(shape, batch):
    family = architecture(shape)
    configs = [decoded(family, position) for position in np.random.default_rng(1).random((4, 21))]
    check(family, learner_for(family, configs), configs, batch)


def test_a_particle_in_its_own_envelope_equals_its_plain_network():
    family = architecture((28, 23, 3))
    standard = {name: pair[1] for name, pair in family.defaults.items()}
    params = standard | {"kernel_size_1": 4, "padding_2": "valid", "kernel_size_3": 6, "pool_type_2": "average"}
    check(family, learner_for(family, [family.fitted(params)]), [family.fitted(params)], 16)


POSITIONS = st.lists(st.floats(0, 1), min_size=21, max_size=21)


@hypothesis.settings(max_examples=25)
@hypothesis.given(POSITIONS, st.integers(1, 40), st.integers(1, 40))
def test_every_position_is_a_network_of_the_size_stated(position, height, width):
    family = architecture((height, width, 3))
    params = decoded(family, position)
    sizes = [leaf.size for leaf in jax.tree.leaves(plain_shapes(family, params))]
    assert min(sizes) > 0
    assert family.size(params)["parameters"] == sum(sizes)
    assert family.fitted(params) == params


def test_the_standard_network_has_the_flops_worked_out_by_hand():
    family = Architecture((32, 32, 3), 10, 1, {})
    convolutions = 32**2 * 25 * 3 * 96 + 15**2 * 25 * 96 * 256 + 7**2 * 9 * 384 * (256 + 384 + 256)
    standard = {name: pair[1] for name, pair in family.defaults.items()}
    assert len(standard) == 21
    assert family.size(standard)["flops"] == 2 * (convolutions + 1024 * (9 * 256 + 1024 + 10))


@hypothesis.given(POSITIONS, st.floats(4e4, 1e7), st.integers(2000, 30_000))
def test_limits_hold_and_leave_a_small_network_alone(position, flops, parameters):
    family = architecture((32, 32, 3), flops=flops, parameters=parameters)
    params = decoded(family, position)
    before, after = family.size(params), family.size(family.limited(params, family.defaults))
    assert after["flops"] <= flops
    assert after["parameters"] <= parameters
    assert (family.limited(params, family.defaults) == params) == (
        before["flops"] <= flops and before["parameters"] <= parameters
    )
