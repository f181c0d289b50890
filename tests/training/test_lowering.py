"""Every compiled program lowers for accelerators, which needs no accelerator."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import jaxpso
from jaxpso.search import pure
from jaxpso.tasks.base import Seeds
from jaxpso.tasks.forecasting.predictor import _forecast
from jaxpso.tasks.supervised.model import _forward
from jaxpso.training import Plan

NOISE = np.random.default_rng(0).normal(size=(200, 16, 3))
SERIES, LABELS = np.sin(np.arange(200) * np.pi / 3)[:, None] + 0.1 * NOISE[:, 0], np.arange(200) % 2
PIXELS = np.random.default_rng(0).integers(256, size=(200, 16, 16, 3), dtype=np.uint8)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(1)(nn.BatchNorm(not train)(nn.Conv(4, (3,))(x)).mean(1))


TASKS = {
    **{
        model: lambda model=model: jaxpso.Forecasting(SERIES, window=12, horizon=2, folds=1, model=model)
        for model in ("conv1d", "conv2d", "conv2d_sensors", "plain")
    },
    "table": lambda: jaxpso.Regression(NOISE[:, 0], NOISE[:, 1, 0]),
    "sequences": lambda: jaxpso.Classification(NOISE, LABELS),
    "images": lambda: jaxpso.Classification(PIXELS, LABELS),
    "own": lambda: jaxpso.Regression(NOISE, NOISE[:, 1, 0], model=Normalised),
}


def lowered(function, *arguments):
    text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
    assert "callback" not in text
    return text


@pytest.mark.parametrize("name", TASKS)
def test_training_and_prediction_lower(name, monkeypatch):
    monkeypatch.setattr("jaxpso.models.planes.SPECTRAL_BATCH", np.inf)  # as on an accelerator
    task = TASKS[name]()
    trial = task.trials(task.complete({}), Seeds.of(0))[0]
    (trainer,) = Plan.make([trial], count=1, tiled=False).trainers
    lanes = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), trial.lane.as_arrays())

    def train_and_predict(data, lanes):
        kept = trainer.advance(data, lanes, trainer.start(data, lanes), 5).kept
        weights, hyper = jax.tree.map(lambda leaf: leaf[0], (kept, lanes.hyper))
        if isinstance(task, jaxpso.Forecasting):
            return _forecast(trainer.learner, hyper, weights, data)
        return _forward(trainer.learner, weights, hyper, data.x[:4])

    sharded = jax.pmap(train_and_predict, devices=jax.local_devices()[:1])
    assert "while" in lowered(sharded, *jax.tree.map(lambda leaf: leaf[None], (task.data(), lanes)))


@pytest.mark.parametrize("pso", [jaxpso.PSO(), jaxpso.PSO.for_functions()])
def test_the_swarm_and_a_functions_values_lower(pso):
    def step(key):
        swarm, space = pso.init(key, particles=4, dimensions=1), jaxpso.Space(jaxpso.Float(0, 1))
        seeds = pure.particle_seeds(swarm.seed, 0, 4)
        return pso.tell(swarm, pure.values(lambda x, key: x + jax.random.normal(key), space, pso.ask(swarm), seeds))

    assert "stablehlo" in lowered(lambda key: tuple(step(key)), jax.random.key(0))
