"""A forecasting task's linear forecasts and examples, for one way of cutting time."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso.series.dataset import Dataset
from jaxpso.series.linear import Linear
from jaxpso.series.panel import thin, typical
from jaxpso.series.splits import Fold
from jaxpso.tasks.forecasting import examples
from jaxpso.tasks.forecasting.examples import Describer
from jaxpso.tasks.forecasting.learner import Data
from jaxpso.tasks.forecasting.predictor import Predictor

STORED_NUMBERS = 2**26  # linear forecasts and context, kept so that no trial has to compute them
CONTEXT_NUMBERS = 40
MOST_WAVES = 2


def describe(dataset: Dataset, mixes: tuple[Linear, ...], window: int | None) -> Describer:
    """Measure, on the training rows, the sizes that keep the networks' numbers near 1."""
    panel = dataset.panel
    longest = max(min(dataset.length // 3, (window or 513) - 1), 1)
    usual = max(panel.horizon, dataset.season, 12)
    spans = tuple(min(span, longest) for span in (usual, 2, 8, 4 * usual))
    harmonics = tuple(min(count, MOST_WAVES) for count in dataset.harmonics)
    origins = thin(panel.origins(0, dataset.split.train), 2048)
    training = panel.values[panel.clock < dataset.split.train]
    spread = typical(panel.spread(origins, spans[0], 0)) or 1.0
    describer = Describer(
        1.0, spread, spans, (float(training.min()), float(training.max())), harmonics, len(dataset.schema.targets)
    )
    if not mixes:  # a plain network takes standardised values
        return dataclasses.replace(describer, unit=float(training.std()) or 1.0)
    truth, observed = panel.truth(origins, dataset.split.train)
    error = typical(np.abs(Predictor(mixes, describer).base(panel, origins) - truth)[observed])
    return dataclasses.replace(describer, unit=float(max(3 * error, spread / 10, 1e-6)))


class Part(NamedTuple):
    """One fold's examples. Training examples come first, those with the most history leading."""

    fold: Fold
    predictor: Predictor
    start: int
    ages: np.ndarray
    valid: np.ndarray  # origins, in an order whose every prefix is a fair sample

    def train_count(self, window: Any) -> Any:
        """The examples whose history fills `window`, or all of them if too few do."""
        xp = jnp if isinstance(window, jax.Array) else np
        count = len(self.ages) - xp.searchsorted(self.ages[::-1], window)
        return count + (count == 0) * len(self.ages)


@dataclasses.dataclass(frozen=True)
class Stage:
    """The examples of some folds, and the arrays that they point into."""

    parts: tuple[Part, ...]
    data: Data

    @classmethod
    def build(cls, dataset: Dataset, folds: Sequence[Fold], predictors: Sequence[Predictor], room: int) -> "Stage":
        """`room` is the number of folds to leave room for, so that every stage has the same shapes."""
        panel = dataset.panel
        stored = panel.horizon + CONTEXT_NUMBERS + panel.horizon * panel.known.shape[1] if predictors[0].linear else 3
        capacity = min(len(panel.values) * room, 1 << (STORED_NUMBERS // stored).bit_length() - 1)
        parts, places, facts, start = [], [], [], 0
        for fold, predictor in zip(folds, predictors, strict=True):
            valid = thin(dataset.scorable(*fold), max(capacity // room // 4, 2048))
            valid = np.random.default_rng(0).permutation(valid)
            train = thin(panel.origins(0, fold.cut, whole=True), max(capacity // room - len(valid), 2048))
            train = train[np.argsort(-panel.age(train), kind="stable")]
            origins = np.concatenate([train, valid])
            places += [examples.places(panel, train, fold.cut), examples.places(panel, valid, fold.end)]
            facts.append(predictor.facts(panel, origins, predictor.base(panel, origins)))
            parts.append(Part(fold, predictor, start, panel.age(train), valid))
            start += len(origins)
        return cls(tuple(parts), examples.pack(panel, predictors[0].describer.unit, places, facts, capacity))
