"""The forecasting task: its options, its search space and its trials."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import checks
from jaxpso.reading import Reading
from jaxpso.reading.options import several
from jaxpso.series import periods, splits
from jaxpso.series.dataset import LEAST_EXAMPLES, Dataset
from jaxpso.series.linear import LinearPath, Menu
from jaxpso.series.splits import Fold
from jaxpso.space import Choice, Int
from jaxpso.tasks.base import CONVOLUTION, Conclusion, Defaults, Params, Seeds, Task
from jaxpso.tasks.custom import Custom
from jaxpso.tasks.forecasting.conclusion import conclude
from jaxpso.tasks.forecasting.learner import MODELS, OPTIONS, Data, ForecastLearner, fold_window
from jaxpso.tasks.forecasting.model import is_array
from jaxpso.tasks.forecasting.predictor import Predictor
from jaxpso.tasks.forecasting.stage import Part, Stage, describe
from jaxpso.training import Lane, Runner, Trial

MAX_HORIZON = 10_000
MAX_WINDOW = 20_000
LINEAR_WINDOW = 720
NETWORK_WINDOW = 336
SEARCH_EXAMPLES = 2048  # in an epoch of the search
SEARCH_VALIDATION = 1024


class Forecasting(Task):
    """Forecast the next `horizon` steps of one or many series.

    >>> task = Forecasting(np.sin(np.arange(500) / 5), horizon=3, window=24)
    >>> task.untuned["window"], task.space["filters"]
    (24, Int(low=16, high=128, log=False))

    Args:
        data: An array [rows] or [rows, channels], a Series, a DataFrame or a path.
        target: The column or columns to forecast.
        time: The column or columns that hold the time.
        horizon: The number of steps to forecast.
        window: The rows of history that a forecast reads. None searches windows that suit the data.
        split: Training, validation and test parts, in time order, as fractions or row counts.
        epochs: The most epochs in a trial. "auto" and "volatility" find how few rank the particles correctly.
        patience: Epochs without a better validation score that stop a trial. None never stops early.
        metric: The score to search on: "mae", "mse", "rmse", or a function of (forecasts, truth) [batch, horizon]
            in the data's units.
        model: "conv1d" corrects a linear forecast. "conv2d" does so from a window folded by its season, and
            "conv2d_sensors" from a grid of time and columns. "plain" is a Conv1d network and nothing else.
            Your own Flax model maps standardised [batch, window, channels] to [batch, horizon].
        id: The column that tells several series apart.
        known: Covariates that are known in the future, which `predict` then asks for.
        covariates: Columns whose past the model may read. None takes every other useful column.
        calendar: Whether to follow the time of day, week and year.
        log: Whether a positive series may be modelled in logarithms, and counts held above zero.
        folds: Rolling validation periods. None takes three where one would be too short to trust.
        ensemble: The most networks in the final model.
        epoch_size: The most examples in an epoch of the search. None takes them all.
        final_epochs: The most epochs for the best parameters, which always stop early. None takes 100, or
            as many as show a network a million examples.
        loss, optimizer, static, maximize: As for `Regression`.
        dayfirst, decimal, missing, sheet: How to read a file: see `read_series`.
    """

    def __init__(
        self,
        data: Any,
        *,
        target: Any = None,
        time: Any = None,
        horizon: int = 1,
        window: int | None = None,
        split: Sequence[float] = (0.7, 0.15, 0.15),
        epochs: int | str = 8,
        patience: int | None = 2,
        metric: Any = "mae",
        model: Any = "conv1d",
        id: Any = None,
        known: Any = (),
        covariates: Any = None,
        calendar: bool = True,
        log: bool = True,
        folds: int | None = None,
        ensemble: int = 6,
        epoch_size: int | None = SEARCH_EXAMPLES,
        final_epochs: int | None = None,
        loss: Any = None,
        optimizer: Any = None,
        static: Sequence[str] = (),
        maximize: bool | None = None,
        dayfirst: bool | None = None,
        decimal: str | None = None,
        missing: Any = None,
        sheet: Any = None,
    ) -> None:
        custom = Custom(model, optimizer, loss, metric, static)
        super().__init__(
            custom, metric=metric, maximize=maximize, epochs=epochs, patience=patience, final_epochs=final_epochs
        )
        self.horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
        self.window = None if window is None else checks.whole("window", window, 1, MAX_WINDOW)
        self.model = "own" if custom.model is not None else checks.one_of("model", model, MODELS)
        self.ensemble = checks.whole("ensemble", ensemble, 1, 64)
        self.epoch_size = 2**30 if epoch_size is None else checks.whole("epoch_size", epoch_size, 1)
        self.from_array, self._split, self._log = is_array(data), splits.check(split), bool(log)
        self.dataset = Dataset.load(
            data,
            Reading(target, time, id, dayfirst, decimal, missing, sheet),
            horizon=self.horizon,
            window=self.window or 2,
            split=self._split,
            covariates=None if covariates is None else several(covariates),
            known=several(known),
            calendar=bool(calendar),
            log=self._log,
        )
        self.notes = self.dataset.notes
        self._check_model()
        random = np.random.default_rng(0)
        self.check_functions(*1 + random.random((2, 8, self.horizon), np.float32))
        self.folds = self._folds(folds)
        self.set_defaults(self._own_defaults(), decay=not self.plain)

    @property
    def plain(self) -> bool:
        """Whether the network forecasts alone, with no linear forecast to correct."""
        return self.model in ("plain", "own")

    @property
    def _squared(self) -> bool:
        return self.metric in ("mse", "rmse")

    def loss(self, errors: np.ndarray) -> np.ndarray:
        """The metric's terms, from signed errors."""
        return np.square(errors) if self._squared else np.abs(errors)

    def check(self, name: str, value: Any) -> Any:
        if name == "window":
            return self.dataset.check_window(checks.whole(name, value, 1, MAX_WINDOW), self._split)
        if name in OPTIONS and name in self.untuned:
            return checks.one_of(name, value, OPTIONS[name])
        return super().check(name, value)

    def complete(self, params: Mapping[str, Any]) -> Params:
        params = super().complete(params)
        if "kernel_size" in self.untuned:
            params["kernel_size"] = min(params["kernel_size"], params["window"])
        return params

    def data(self) -> Data:
        return self.stage.data

    def trials(self, params: Params, seeds: Seeds, *, bounded: bool = False) -> list[Trial]:
        return [self.trial(params, seeds, part, bounded=bounded) for part in self.stage.parts]

    def trial(self, params: Params, seeds: Seeds, part: Part, *, bounded: bool = False) -> Trial:
        """The trial of `params` on one fold."""
        parts, hyper = self.hyper(params)
        sizes, reading = fold_window(params, self.model, 1 + self.dataset.panel.past.shape[1], self.dataset.season)
        masked, fixed = ((), tuple(sizes)) if parts.network else (tuple(sizes), ())
        learner = ForecastLearner(masked, parts, self.model, self.horizon, self._squared, self.maximize, fixed)
        count = part.train_count(params["window"])
        lane = Lane(
            hyper=hyper | reading,
            seed=seeds.seed,
            order=seeds.order,
            batch_size=params["batch_size"],
            train_start=part.start,
            train_count=count,
            epoch_size=(jnp if isinstance(count, jax.Array) else np).minimum(count, self.epoch_size)
            if bounded
            else count,
            valid_start=part.start + len(part.ages),
            valid_count=min(len(part.valid), max(self.epoch_size // 2, SEARCH_VALIDATION))
            if bounded
            else len(part.valid),
            epochs=self.epochs,
            patience=self.patience,
        )
        return self.custom.measured(Trial(learner, lane), self.data)

    def value(self, score: Any) -> Any:
        unit = self.stage.parts[0].predictor.describer.unit * float(
            self.dataset.panel.scaling.scale[self.dataset.trained].mean()
        )
        return self.in_units(score, unit)

    def conclude(
        self, runner: Runner, ranked: Sequence[Params], baseline: Params | None, seed: int, *, eligible: bool = False
    ) -> Conclusion:
        return conclude(self, runner, ranked, baseline, seed, eligible)

    def linear_path(self, last: Fold, apart: Sequence[bool] | None = None) -> LinearPath:
        """The linear mixes chosen on the folds that end with `last`."""
        dataset = self.dataset
        longest = min(self.window or max(self._longest(last.cut), 2), LINEAR_WINDOW + 1)
        # One row more than a season holds the change over a whole season.
        windows = {min(window + 1, longest) for window in periods.windows(dataset.cycles, self.horizon, longest)}
        menu = Menu(tuple(sorted(windows)), dataset.season, dataset.harmonics, self._log, robust=not self._squared)
        return LinearPath(dataset, menu, last, self.loss, apart)

    @functools.cached_property
    def linear(self) -> LinearPath:
        """The linear mixes, chosen without the test rows."""
        return self.linear_path(self.folds[-1])

    @functools.cached_property
    def stage(self) -> Stage:
        """The examples of the search."""
        mixes = [() if self.plain else self.linear.fit(fold.cut) for fold in self.folds]
        describer = describe(self.dataset, mixes[-1], self.window)
        return Stage.build(self.dataset, self.folds, [Predictor(one, describer) for one in mixes], len(self.folds))

    def _longest(self, cut: int) -> int:
        """The longest window that leaves a typical series enough examples before time `cut`."""
        rows = self.dataset.length + cut - self.dataset.split.train
        spare = rows - self.horizon - LEAST_EXAMPLES
        return max(min(max(rows // 3, self.dataset.season + 1), spare), 1)

    def _check_model(self) -> None:
        dataset = self.dataset
        if self.model == "conv2d" and dataset.season == 1:
            raise ValueError("model='conv2d' folds the window by its season, and this data shows none. Use 'conv1d'.")
        if self.model == "conv2d_sensors" and not dataset.schema.past:
            raise ValueError("model='conv2d_sensors' needs covariates beside the target. Use 'conv1d'.")
        if self.plain and dataset.schema.known:
            raise ValueError("This model reads only the window, so it cannot use known. Use model='conv1d'.")

    def _folds(self, count: int | None) -> list[Fold]:
        dataset = self.dataset
        last = Fold(dataset.split.train, dataset.split.valid)
        valid = len(dataset.scorable(*last))
        if not valid or not len(dataset.panel.origins(0, last.cut, whole=True)):
            part = "training" if valid else "validation"
            raise ValueError(f"The {part} rows have too few values of the target. Fill them in, or change split.")
        short = valid < max(100, 10 * min(self.horizon, 48)) and not self.plain
        wanted = (3 if short else 1) if count is None else checks.whole("folds", count, 1, 20)
        folds = splits.rolling(last, wanted, least=(self.window or 2) + self.horizon + LEAST_EXAMPLES)
        folds = [f for f in folds if len(dataset.scorable(*f)) and len(dataset.panel.origins(0, f.cut, whole=True))]
        if count is not None and len(folds) < count:
            raise ValueError(f"The training rows hold only {len(folds)} of the {count} folds. Ask for fewer.")
        return folds

    def _own_defaults(self) -> Defaults:
        dataset = self.dataset
        longest = min(self._longest(self.folds[0].cut), max(NETWORK_WINDOW, dataset.season))
        windows = (self.window,) if self.window else periods.windows(dataset.cycles, self.horizon, longest)
        windows = tuple(window for window in windows if window >= min(12, windows[-1]))
        wanted = max(2 * self.horizon, 2 * dataset.season if dataset.season <= 60 else 0, 12)
        automatic = min(windows, key=lambda window: abs(np.log(window / wanted)))
        if self.model == "own":
            return {"window": (automatic, automatic)}
        names = {**CONVOLUTION, "window": (Choice(windows) if len(windows) > 1 else automatic, automatic)}
        if not self.plain:
            positive = self._log and (dataset.panel.scaling.lowest[dataset.trained] > 0).all()
            own_loss = "mse" if self._squared else "mae"
            names |= {
                "loss": (own_loss if self.custom.loss else Choice([own_loss, "huber"]), own_loss),
                "scaling": (Choice(OPTIONS["scaling"][: 2 + positive]), "series"),
                "pooling": (Choice(OPTIONS["pooling"]), "max"),
                "blocks": (Int(1, 2), 1),
            }
            if dataset.schema.past and self.model != "conv2d_sensors":
                names["covariates"] = (Choice([False, True]), True)
        return names
