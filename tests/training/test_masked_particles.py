"""A masked particle is the network that it names."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxpso
from jaxpso import hashing
from jaxpso.models.layers import kept, tap_offsets
from jaxpso.tasks.base import Seeds
from jaxpso.training.trainer import Trainer

HORIZON, CHANNELS, EPOCHS, CUT = 3, 2, 2, 70
SERIES = np.random.default_rng(0).normal(size=(100, CHANNELS)).cumsum(0)
SCALED = ((SERIES - SERIES[:CUT].mean(0)) / SERIES[:CUT].std(0)).astype(np.float32)


class Plain(nn.Module):
    filters: int
    kernel_size: int

    @nn.compact
    def __call__(self, x, keep):
        x = nn.relu(nn.Conv(self.filters, (self.kernel_size,), padding="SAME", name="conv")(x))
        x = nn.max_pool(x, (2,), (2,), padding="SAME")
        return nn.Dense(HORIZON, name="head")(x.reshape(len(x), -1) * keep)


def random_config(seed):
    random = np.random.default_rng(seed)
    window = int(random.integers(3, 13))
    return {
        "window": window,
        "filters": int(random.integers(1, 25)),
        "kernel_size": int(random.integers(1, min(window, 8) + 1)),
        "batch_size": int(random.integers(3, 50)),
        "dropout": float(random.uniform(0, 0.5)),
        "learning_rate": float(10 ** random.uniform(-3, -2)),
        "weight_decay": float(10 ** random.uniform(-4, -2)),
    }


CONFIGS = [random_config(seed) for seed in range(5)]


@pytest.fixture(scope="module")
def tile():
    """Particles of random sizes in one envelope and one vmap, before and after training."""
    task = jaxpso.Forecasting(SERIES, horizon=HORIZON, split=(CUT, 30, 0), model="plain", epochs=EPOCHS, patience=None)
    trials = [task.trials(task.complete(config), Seeds.of(i))[0] for i, config in enumerate(CONFIGS)]
    trainer = Trainer(trials[0].learner.with_sizes(np.max([t.learner.sizes for t in trials], 0)), micro_batch=16)
    lanes = jax.tree.map(lambda *leaves: np.stack(leaves), *(trial.lane.as_arrays() for trial in trials))
    first = jax.jit(trainer.start)(task.data(), lanes)
    advance = jax.jit(trainer.advance)
    return task, trainer, lanes, first, advance(task.data(), lanes, first, 10**6), advance


def unmasked(params, config):
    """The true weights, laid out as Flax lays them out."""
    filters, taps = config["filters"], np.argsort(tap_offsets(config["kernel_size"]))
    head = params["head"]["kernel"][: (config["window"] + 1) // 2, :filters]
    return {
        "conv": {
            "kernel": params["conv"]["kernel"][taps, 0, :, :filters],
            "bias": params["conv"]["bias"][:filters],
        },
        "head": {"kernel": head.reshape(-1, HORIZON), "bias": params["head"]["bias"]},
    }


def plain_errors(params, config, origins, noise=None):
    x = SCALED[origins[:, None] - 1 - np.arange(config["window"])]
    shape, rate = (len(x), (config["window"] + 1) // 2, config["filters"]), config["dropout"]
    keep = 1 if noise is None else kept(shape, rate, noise) / (1 - rate)
    forecasts = Plain(config["filters"], config["kernel_size"]).apply({"params": params}, x, keep)
    return forecasts - SCALED[origins[:, None] + np.arange(HORIZON), 0]


def lane_of(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def assert_close(actual, expected, atol):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol, rtol=1e-3), actual, expected)


@pytest.mark.parametrize("index", range(len(CONFIGS)))
def test_outputs_and_gradients_agree(tile, index):
    task, trainer, lanes, _, last, _ = tile
    config, hyper, params = CONFIGS[index], lane_of(lanes.hyper, index), lane_of(last.weights.params, index)
    examples, noise = np.arange(8), hashing.grid((8,))
    origins = task.data().places[examples, 0]

    @jax.jit
    def masked(params):
        batch = trainer.learner.gather(task.data(), hyper, examples)
        gradient = jax.grad(lambda p: trainer.learner.loss(p, (), batch, hyper, noise)[0].sum())(params)
        return trainer.learner.forecast(params, (), batch, hyper)[0] - batch.truth, gradient

    errors, gradient = masked(params)
    assert_close(errors, plain_errors(unmasked(params, config), config, origins), 1e-5)
    expected = jax.grad(lambda p: jnp.sum(plain_errors(p, config, origins, noise) ** 2))(unmasked(params, config))
    assert_close(unmasked(gradient, config), expected, 1e-4)
    for tree in params, gradient:
        counts = [sum(map(np.count_nonzero, jax.tree.leaves(one))) for one in (tree, unmasked(tree, config))]
        assert counts[0] == counts[1]  # the padding is still zero


@pytest.mark.parametrize("index", range(len(CONFIGS)))
def test_a_whole_adam_trajectory_and_its_score_agree(tile, index):
    task, _, lanes, first, last, _ = tile
    config, lane = CONFIGS[index], lane_of(lanes, index)
    origins = np.arange(CUT - HORIZON, config["window"] - 1, -1)
    params = unmasked(lane_of(first.weights.params, index), config)
    optimizer = optax.chain(optax.add_decayed_weights(config["weight_decay"]), optax.adam(config["learning_rate"]))
    state = optimizer.init(params)
    for epoch in map(jnp.int32, range(EPOCHS)):
        places = jnp.arange(len(origins))
        order = origins[hashing.shuffle(places, jnp.int32(len(origins)), hashing.fold(~lane.order, epoch))]
        noise = hashing.fold(hashing.fold(lane.seed, epoch), places)
        for start in range(0, len(origins), config["batch_size"]):
            batch = slice(start, start + config["batch_size"])
            gradient = jax.grad(lambda p, *rest: jnp.mean(plain_errors(p, *rest) ** 2))(
                params, config, order[batch], noise[batch]
            )
            updates, state = optimizer.update(gradient, state, params)
            params = optax.apply_updates(params, updates)
    assert_close(unmasked(lane_of(last.kept[0], index), config), params, 1e-4)
    mae = np.abs(plain_errors(params, config, np.arange(CUT, 101 - HORIZON))).mean() * SERIES[:CUT, 0].std()
    assert task.value(last.record.score[index]) == pytest.approx(mae, rel=1e-3)


def test_training_in_bounded_steps_gives_exactly_the_same_state(tile):
    task, _, lanes, state, last, advance = tile
    calls = 0
    while (state.record.epoch < EPOCHS).any():
        state, calls = advance(task.data(), lanes, state, 3), calls + 1
    assert calls > 3
    jax.tree.map(np.testing.assert_array_equal, state, last)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_trainer_lowers_for_accelerators(tile, platform):
    task, trainer, lanes, first, _, advance = tile
    assert jax.export.export(jax.jit(trainer.start), platforms=[platform])(task.data(), lanes).platforms == (platform,)
    assert jax.export.export(advance, platforms=[platform])(task.data(), lanes, first, 5).platforms == (platform,)
