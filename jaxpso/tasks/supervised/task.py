"""The regression and classification tasks."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.series import splits
from jaxpso.space import Int
from jaxpso.tasks.base import CONVOLUTION, NO_WINNER, UNFINISHED, Conclusion, Defaults, Params, Seeds, Task
from jaxpso.tasks.custom import Custom, terms
from jaxpso.tasks.supervised.inputs import Inputs, gathered
from jaxpso.tasks.supervised.learner import Data, SupervisedLearner, measure
from jaxpso.tasks.supervised.model import Estimator
from jaxpso.training import Lane, Runner, Trial
from jaxpso.training.shapes import bucketed, round_up


class Supervised(Task):
    """What regression and classification share.

    Args:
        x: A table (a DataFrame or [examples, columns]), sequences [examples, steps, channels], or any
            array with a row for each example if `model` is given.
        y: Each example's target.
        model: Your own Flax module, its class, or a function that builds it. None takes dense layers
            for a table and a Conv1d network for sequences.
        split: Training, validation and test parts, as fractions or counts.
        shuffle: Whether the parts are drawn at random, the same for every seed, or taken in order.
        standardize: Whether to standardise `x`. None does, unless it is signed integers for a `model` of your
            own, which may be token ids.
        epochs, patience, final_epochs: As for `Forecasting`.
        metric: The name of the score to search on, or a function of (outputs, targets) in the data's units.
        maximize: Whether a higher value of your own metric is better. None finds out, by trying it on
            perfect outputs.
        loss: A function of (outputs, targets). A regression's are standardised.
        optimizer: A function that returns an Optax optimiser, such as `optax.adamw`.
        static: The model's or the optimiser's parameters that change shapes, and so cannot be traced.
    """

    classes: np.ndarray | None = None

    def __init__(
        self,
        x: Any,
        y: Any,
        *,
        model: Any = None,
        split: Sequence[float] = (0.7, 0.15, 0.15),
        shuffle: bool = True,
        standardize: bool | None = None,
        epochs: int | str = 8,
        patience: int | None = 2,
        final_epochs: int = 100,
        metric: Any = None,
        maximize: bool | None = None,
        loss: Any = None,
        optimizer: Any = None,
        static: Sequence[str] = (),
    ) -> None:
        if isinstance(model, str):
            raise ValueError(f"model must be a Flax module or None, got {model!r}.")
        custom = Custom(model, optimizer, loss, metric, static)
        super().__init__(
            custom, metric=metric, maximize=maximize, epochs=epochs, patience=patience, final_epochs=final_epochs
        )
        indexed = isinstance(x, pd.DataFrame | pd.Series) and isinstance(y, pd.DataFrame | pd.Series)
        if indexed and not x.index.equals(y.index) and x.index.sort_values().equals(y.index.sort_values()):
            raise ValueError("x and y have the same index in different orders. Pass y.loc[x.index], or arrays.")
        x, frame = gathered(x), pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y))
        if len(x) != len(frame):
            raise ValueError(f"x has {len(x):,} examples and y has {len(frame):,}. Give one target for each.")
        self._names = (
            tuple(frame.columns) if isinstance(y, pd.DataFrame) or frame.shape[1] > 1 else (getattr(y, "name", None),)
        )
        labelled = np.flatnonzero(frame.notna().all(axis=1))
        targets = self._targets(frame.iloc[labelled])
        self.split = splits.divide(splits.check(split), np.ones(len(labelled)))
        if not 1 < self.split.train < self.split.valid:
            raise ValueError(f"{len(labelled)} examples with a target are too few for split={tuple(split)}. Give more.")
        order = (self._shuffled(targets) if shuffle else np.arange(len(targets)))[: self.split.test]
        training = np.sort(labelled[order[: self.split.train]])
        if standardize is None:
            standardize = model is None or isinstance(x, pd.DataFrame) or x.dtype.kind != "i"
        self.inputs, notes = Inputs.fit(
            x.iloc[training] if isinstance(x, pd.DataFrame) else x[training], standardize=standardize
        )
        self._x, self._y = self.inputs(x)[labelled[order]], targets[order]
        self._center, self._scale = self._scaling(self._y[: self.split.train])
        if len(labelled) < len(frame):
            notes.append(f"Left out {len(frame) - len(labelled):,} examples with no target.")
        self.notes = tuple(notes)
        random, outputs = np.random.default_rng(0), len(self._center)
        guesses, truth = 1 + random.random((2, 8, outputs), np.float32)
        if self.classes is None:
            self.check_functions(guesses, truth)
        else:
            labels = np.arange(8, dtype=np.int32) % outputs
            self.check_functions(
                guesses, labels, perfect=10 * (labels[:, None] == np.arange(outputs)).astype(np.float32)
            )
        self.set_defaults(self._own_defaults())

    @abc.abstractmethod
    def _targets(self, y: pd.DataFrame) -> np.ndarray: ...

    @abc.abstractmethod
    def _shuffled(self, y: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def _scaling(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The center and scale [outputs] of the network's outputs."""

    @abc.abstractmethod
    def _baselines(self) -> dict[str, np.ndarray]:
        """The outputs of simple models for every example, fitted on the training rows."""

    @abc.abstractmethod
    def _scores(self, outputs: np.ndarray, y: np.ndarray) -> dict[str, float]: ...

    def _own_defaults(self) -> Defaults:
        if self.custom.model is not None:
            return {}
        if self._x.ndim > 3:
            raise ValueError(f"There is no built-in network for examples of shape {self._x.shape[1:]}. Pass a model.")
        if self._x.ndim == 3:
            return {**CONVOLUTION, "blocks": (Int(1, 2), 1)}
        return {"units": (Int(16, 256, log=True), 64), "layers": (Int(1, 3), 2), "dropout": CONVOLUTION["dropout"]}

    @functools.cached_property
    def _data(self) -> Data:
        y = self._y if self.classes is not None else ((self._y - self._center) / self._scale).astype(np.float32)
        return Data(bucketed(self._x), bucketed(y), self._center.astype(np.float32), self._scale.astype(np.float32))

    def data(self) -> Data:
        return self._data

    def trials(self, params: Params, seeds: Seeds, *, bounded: bool = False) -> list[Trial]:
        parts, hyper = self.hyper(params)
        names = (
            () if parts.network else ("units", "layers") if self._x.ndim == 2 else ("filters", "kernel_size", "blocks")
        )
        sizes = tuple(round_up(params[name], 16 if name in ("units", "filters") else 1) for name in names)
        squared = "mse" if self.metric == "rmse" else self.metric
        learner = SupervisedLearner(
            sizes, parts, self._x.shape[1:], len(self._center), self.classes is not None, squared, self.maximize
        )
        train, valid, _ = self.split
        lane = Lane(
            hyper,
            seeds.seed,
            seeds.order,
            params["batch_size"],
            0,
            train,
            train,
            train,
            valid - train,
            self.epochs,
            self.patience,
        )
        return [self.custom.measured(Trial(learner, lane), self.data)]

    def value(self, score: Any) -> Any:
        return self.in_units(score, float(self._scale.mean()))

    def estimator(self, trial: Trial, weights: Any) -> Estimator:
        """The model of a trial, given its parameters and other state."""
        assert isinstance(trial.learner, SupervisedLearner)
        hyper = trial.lane.as_arrays().hyper
        weights = trial.learner.adopt(weights, self.data(), hyper)
        model = Estimator(
            self.inputs,
            trial.learner,
            hyper,
            weights,
            self.classes,
            self._names,
            self._center,
            self._scale,
            self._x[:0],
        )
        if self.custom.model is None:
            return model
        model = dataclasses.replace(model, examples=self._x[:2].copy())
        return dataclasses.replace(model, probe=model.sample())

    def conclude(self, runner: Runner, ranked: Sequence[Params], seed: int) -> Conclusion:
        configs = {"tuned": ranked[0], "untuned": self.baseline(ranked[0])}
        trials = [self.in_full(self.trials(params, Seeds.of(seed))[0]) for params in configs.values()]
        outcomes = runner.train(trials, keep=True, essential=1)
        if not np.isfinite(outcomes[0].score):
            raise ValueError(NO_WINNER)
        models = {
            n: self.estimator(t, o.state.kept)
            for n, t, o in zip(configs, trials, outcomes, strict=True)
            if np.isfinite(o.score)
        }

        train, valid, test = self.split
        held = slice(valid, test) if test > valid else slice(train, valid)
        outputs = {name: model.outputs(self._x[held]) for name, model in models.items()}
        outputs |= {name: everywhere[held] for name, everywhere in self._baselines().items()}
        rows = {
            name: self._scores(one, self._y[held]) | self._own_score(one, self._y[held])
            for name, one in outputs.items()
        }

        learner, lane = trials[0]
        lane = lane._replace(train_count=test, epoch_size=test, epochs=outcomes[0].kept_epoch, patience=0)
        (again,) = runner.train([Trial(learner, lane)], keep=True)
        return Conclusion(
            model=self.estimator(trials[0], again.state.kept) if again.sound else models["tuned"],
            scores=pd.DataFrame(rows).T,
            tested=test > valid,
            remarks=() if again.sound else (UNFINISHED,),
            holdout=self._holdout(outputs["tuned"], self._y[held]),
            curves=self.curves(dict(zip(configs, outcomes, strict=True))),
        )

    def _holdout(self, outputs: np.ndarray, y: np.ndarray) -> pd.DataFrame | None:
        return None

    def _own_score(self, outputs: np.ndarray, y: np.ndarray) -> dict[str, float]:
        own = self.custom.metric
        return {self.metric: float(terms(own, outputs, y).mean())} if own else {}


class Regression(Supervised):
    """Predict one or several numbers for each example. The metrics are "mae", "mse" and "rmse".

    See `Supervised` for the arguments.

    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> Regression(x, x[:, 0] * x[:, 1]).untuned["units"]
    64
    """

    def _targets(self, y: pd.DataFrame) -> np.ndarray:
        numbers = y.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)
        if not np.isfinite(numbers).all():
            row, column = np.argwhere(~np.isfinite(numbers))[0]
            raise ValueError(
                f"y holds {y.iloc[row, column]!r} in row {y.index[row]}. Correct it, or use Classification."
            )
        return numbers

    def _shuffled(self, y: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(y))

    def _scaling(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y.mean(0), np.where(y.std(0) > 0, y.std(0), 1)

    def _baselines(self) -> dict[str, np.ndarray]:
        x, train = self._x.reshape(len(self._x), -1), self.split.train
        baselines = {"mean": np.broadcast_to(self._center, self._y.shape)}
        if x.shape[1] <= 2048:
            x = x - x[:train].mean(0, np.float64)
            gram = x[:train].T @ x[:train] + np.eye(x.shape[1])
            baselines["linear"] = x @ np.linalg.solve(gram, x[:train].T @ self._y[:train]) + self._center
        return baselines

    def _scores(self, outputs: np.ndarray, y: np.ndarray) -> dict[str, float]:
        mse = np.square(outputs - y).mean()
        return {"mae": np.abs(outputs - y).mean(), "mse": mse, "rmse": np.sqrt(mse)}


class Classification(Supervised):
    """Predict each example's label, which may be text. The metrics are "accuracy" and "log_loss".

    The split is stratified. See `Supervised` for the arguments.
    """

    METRICS = ("accuracy", "log_loss")

    def _targets(self, y: pd.DataFrame) -> np.ndarray:
        if y.shape[1] != 1:
            raise ValueError(
                f"y must hold one label for each example, got {y.shape[1]} columns. Undo any one-hot coding."
            )
        codes, labels = pd.factorize(y.iloc[:, 0], sort=True)
        if not 2 <= len(labels) <= max(len(y) // 2, 2):
            raise ValueError(f"y has {len(labels):,} classes in {len(y):,} examples. For numbers, use Regression.")
        self.classes = np.asarray(labels)
        return codes.astype(np.int32)

    def _shuffled(self, y: np.ndarray) -> np.ndarray:
        """An order in which every stretch holds each class in proportion, and the first holds them all."""
        order = np.random.default_rng(0).permutation(len(y))
        place = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy() / np.bincount(y)[y[order]]
        return order[np.argsort(place, kind="stable")]

    def _scaling(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(np.asarray(self.classes))
        return np.zeros(count), np.ones(count)

    def _baselines(self) -> dict[str, np.ndarray]:
        counts = np.bincount(self._y[: self.split.train], minlength=len(self._center)) + 0.5
        return {"commonest class": np.broadcast_to(np.log(counts), (len(self._y), len(counts)))}

    def _scores(self, outputs: np.ndarray, y: np.ndarray) -> dict[str, float]:
        return {name: float(measure(name, outputs, y).mean()) for name in self.METRICS}

    def _holdout(self, outputs: np.ndarray, y: np.ndarray) -> pd.DataFrame:
        counts = np.zeros((outputs.shape[1],) * 2, int)
        np.add.at(counts, (y, outputs.argmax(1)), 1)
        return pd.DataFrame(counts, pd.Index(self.classes, name="actual"), pd.Index(self.classes, name="predicted"))
