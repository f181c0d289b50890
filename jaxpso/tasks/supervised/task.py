"""What regression and classification share: examples with targets, split at random."""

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
from jaxpso.tasks.supervised.learner import Data, SupervisedLearner
from jaxpso.tasks.supervised.model import Estimator
from jaxpso.tasks.supervised.pixels import Pixels
from jaxpso.training import Lane, Runner, Trial
from jaxpso.training.learner import Hyper
from jaxpso.training.shapes import bucketed, round_up

SIZES = {2: ("units", "layers"), 3: ("filters", "kernel_size", "blocks")}  # by the axes of x
PADDED_BYTES = 2**24  # up to this size, examples are padded so that like data shares compiled programs


class Supervised(Task):
    """Examples with targets.

    Args:
        x: A table (a DataFrame or [examples, columns]), sequences [examples, steps, channels], or any
            array with a row for each example if `model` is given.
        y: Each example's target.
        test: A test set of your own, as `(x, y)`, in place of `split`'s third part. No model ever trains on it.
        model: Your own Flax module, its class, or a function that builds it. None takes dense layers
            for a table and a Conv1d network for sequences.
        split: Training, validation and test parts, as fractions or counts.
        shuffle: Whether the parts are drawn at random, the same for every seed, or taken in order.
        standardize: Whether to standardise `x`. None does, unless it is signed integers for a `model` of your
            own, which may be token ids.
        epochs, patience: As for `Forecasting`.
        final_epochs: The most epochs for the best parameters, which always stop early. None takes 100.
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
        test: Any = None,
        model: Any = None,
        split: Sequence[float] = (0.7, 0.15, 0.15),
        shuffle: bool = True,
        standardize: bool | None = None,
        epochs: int | str = 8,
        patience: int | None = 2,
        final_epochs: int | None = None,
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
        x, frame, labelled = _examples(x, y)
        self._names = (
            tuple(frame.columns) if isinstance(y, pd.DataFrame) or frame.shape[1] > 1 else (getattr(y, "name", None),)
        )
        parts, targets = splits.check(split), self._targets(frame.iloc[labelled])
        if test is not None:
            if not isinstance(test, tuple | list) or len(test) != 2:
                raise ValueError(f"test must be a pair (x, y), got {type(test).__name__}.")
            test_x, test_frame, test_labelled = _examples(*test)
            named = set(test_frame.columns) == set(frame.columns)
            test_targets = self._targets((test_frame[frame.columns] if named else test_frame).iloc[test_labelled])
            if test_targets.shape[1:] != targets.shape[1:]:
                raise ValueError(f"y has {frame.shape[1]} columns, and the test set's has {test_frame.shape[1]}.")
            parts, targets = (*parts[:2], 0), np.concatenate([targets, test_targets])
        self.split = splits.divide(parts, np.ones(len(labelled)))
        if not 1 < self.split.train < self.split.valid:
            raise ValueError(f"{len(labelled)} examples with a target are too few for split={tuple(split)}. Give more.")
        self._usable = self.split.test  # the examples that the final model may learn from
        order = (self._shuffled(targets[: len(labelled)]) if shuffle else np.arange(len(labelled)))[: self._usable]
        training = np.sort(labelled[order[: self.split.train]])
        if standardize is None:
            standardize = model is None or isinstance(x, pd.DataFrame) or x.dtype.kind != "i"
        self.inputs, notes = self._encoding(
            x.iloc[training] if isinstance(x, pd.DataFrame) else x[training], standardize
        )
        self._x = self.inputs(x)[labelled[order]]
        self._y = np.concatenate([targets[order], targets[len(labelled) :]])
        if test is not None:
            self._x = np.concatenate([self._x, self.inputs(test_x)[test_labelled]])
            self.split = self.split._replace(test=len(self._x))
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
    def _targets(self, y: pd.DataFrame) -> np.ndarray:
        """The targets as numbers. It is called for the examples, and then for a given test set."""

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

    def _encoding(self, training: Any, standardize: bool) -> tuple[Inputs | Pixels, list[str]]:
        """How inputs are encoded, and notes on what that leaves out."""
        return Inputs.fit(training, standardize=standardize)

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
        large = self._x.nbytes > PADDED_BYTES
        x, y = (self._x, y) if large else (bucketed(self._x), bucketed(y))
        return Data(x, y, self._center.astype(np.float32), self._scale.astype(np.float32))

    def data(self) -> Data:
        return self._data

    def trials(self, params: Params, seeds: Seeds, *, bounded: bool = False) -> list[Trial]:
        (learner, hyper), (train, valid, _) = self._learner(params), self.split
        lane = Lane(
            hyper=hyper,
            seed=seeds.seed,
            order=seeds.order,
            batch_size=params["batch_size"],
            train_start=0,
            train_count=train,
            epoch_size=train,
            valid_start=train,
            valid_count=valid - train,
            epochs=self.epochs,
            patience=self.patience,
        )
        return [self.custom.measured(Trial(learner, lane), self.data)]

    def _learner(self, params: Params) -> tuple[SupervisedLearner, Hyper]:
        parts, hyper = self.hyper(params)
        names = () if parts.network else SIZES.get(self._x.ndim, ())
        sizes = tuple(round_up(params[name], 16 if name in ("units", "filters") else 1) for name in names)
        squared, classes = "mse" if self.metric == "rmse" else self.metric, self.classes is not None
        return SupervisedLearner(
            sizes, parts, self._x.shape[1:], len(self._center), classes, squared, self.maximize
        ), hyper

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

    def conclude(
        self, runner: Runner, ranked: Sequence[Params], baseline: Params | None, seed: int, *, eligible: bool = False
    ) -> Conclusion:
        configs = {"tuned": ranked[0]} | ({"untuned": baseline} if baseline else {})
        trials = [self.in_full(self.trials(params, Seeds.of(seed))[0]) for params in configs.values()]
        outcomes = runner.train(trials, keep=True, essential=1)
        if not np.isfinite(outcomes[0].score):
            raise ValueError(NO_WINNER)
        models = {
            n: self.estimator(t, o.weights)
            for n, t, o in zip(configs, trials, outcomes, strict=True)
            if np.isfinite(o.score)
        }

        train, valid, test = self.split
        held = slice(valid, test) if test > valid else slice(train, valid)
        outputs = {name: model.outputs(self._x[held]) for name, model in models.items()}
        outputs |= {name: everywhere[held] for name, everywhere in self._baselines().items()}
        rows = {
            name: self._scores(one, self._y[held]) | self._own_score(one, self._y[held]) | self._size(configs.get(name))
            for name, one in outputs.items()
        }

        learner, lane = trials[0]
        lane = lane._replace(
            train_count=self._usable, epoch_size=self._usable, epochs=outcomes[0].kept_epoch, patience=0
        )
        (again,) = runner.train([Trial(learner, lane)], keep=True)
        return Conclusion(
            model=self.estimator(trials[0], again.weights) if again.sound else models["tuned"],
            scores=pd.DataFrame.from_dict(rows, orient="index"),
            tested=test > valid,
            remarks=() if again.sound else (UNFINISHED,),
            holdout=self._holdout(outputs["tuned"], self._y[held]),
            curves=self.curves(dict(zip(configs, outcomes, strict=True))),
        )

    def _size(self, params: Params | None) -> dict[str, int]:
        """Further columns of the scores, for a network's parameters or for a baseline."""
        return {}

    def _holdout(self, outputs: np.ndarray, y: np.ndarray) -> pd.DataFrame | None:
        return None

    def _own_score(self, outputs: np.ndarray, y: np.ndarray) -> dict[str, float]:
        own = self.custom.metric
        return {self.metric: float(terms(own, outputs, y).mean())} if own else {}


def _examples(x: Any, y: Any) -> tuple[pd.DataFrame | np.ndarray, pd.DataFrame, np.ndarray]:
    """The inputs, the targets, and which examples have one."""
    indexed = isinstance(x, pd.DataFrame | pd.Series) and isinstance(y, pd.DataFrame | pd.Series)
    if indexed and not x.index.equals(y.index) and x.index.sort_values().equals(y.index.sort_values()):
        raise ValueError("x and y have the same index in different orders. Pass y.loc[x.index], or arrays.")
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = np.char.decode(y) if (y := np.asarray(y)).dtype.kind == "S" else y
    x, frame = gathered(x), pd.DataFrame(y)
    if len(x) != len(frame):
        raise ValueError(f"x has {len(x):,} examples and y has {len(frame):,}. Give one target for each.")
    return x, frame, np.flatnonzero(frame.notna().all(axis=1))
