"""scikit-learn estimators whose `fit` is a search. They need scikit-learn, which the extra `all` installs."""

import numbers
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from jaxpso.search.optimize import optimize
from jaxpso.tasks.base import Task
from jaxpso.tasks.forecasting import Forecasting
from jaxpso.tasks.supervised import Classification, Regression

SPLIT = (0.8, 0.2, 0.0)  # no test rows, since scikit-learn holds out its own
MOST_HORIZONS = 1000


class _Swarm(BaseEstimator):
    """What the estimators share. After `fit`, `result_` is the search's `Result` and `model_` its model.

    Args:
        space, particles, iterations, timeout: As for `jaxpso.optimize`.
        random_state: The search's seed.
        model, epochs, final_epochs, metric, split: As for the task. None takes the task's default.
        task_options: Any other keywords of the task.
        search_options: Any other keywords of `jaxpso.optimize`.
    """

    def __init__(
        self,
        *,
        space: Any = None,
        particles: int = 12,
        iterations: int = 15,
        timeout: float | None = None,
        random_state: Any = 0,
        model: Any = None,
        epochs: int | str | None = None,
        final_epochs: int | None = None,
        metric: Any = None,
        split: Any = SPLIT,
        task_options: Mapping[str, Any] | None = None,
        search_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.space, self.particles, self.iterations, self.timeout = space, particles, iterations, timeout
        self.random_state, self.model, self.epochs, self.final_epochs = random_state, model, epochs, final_epochs
        self.metric, self.split, self.task_options, self.search_options = metric, split, task_options, search_options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _search(self, kind: type[Task], *data: Any, **own: Any) -> Self:
        given = {name: getattr(self, name) for name in ("model", "epochs", "final_epochs", "metric", "split")}
        options = own | {name: value for name, value in given.items() if value is not None}
        seed = self.random_state
        self.result_ = optimize(
            kind(*data, **options | dict(self.task_options or {})),
            space=self.space,
            particles=self.particles,
            iterations=self.iterations,
            timeout=self.timeout,
            seed=int(seed) if isinstance(seed, numbers.Integral) else check_random_state(seed).randint(2**31 - 1),
            **{"progress": False, **(self.search_options or {})},
        )
        self.model_, self.best_params_ = self.result_.model, self.result_.best_params
        return self

    def _inputs(self, X: Any, *, reset: bool, least: int = 1) -> Any:
        """A frame stays as it is, so that it may hold text. Anything else becomes an array of numbers."""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        checks = {"allow_nd": True, "ensure_all_finite": "allow-nan", "ensure_min_samples": least}
        return validate_data(self, X, reset=reset, **checks)

    def _targets(self, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return check_array(y, dtype=dtype, ensure_2d=False, input_name="y")


class SwarmRegressor(RegressorMixin, _Swarm):
    """A network for one or several numbers, tuned by a swarm. See `jaxpso.Regression` and docs/serving.md."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Search, and train the winner on every example."""
        X, y = self._inputs(X, reset=True, least=3), self._targets(y, float)
        self._target_shape = y.shape[1:]
        return self._search(Regression, X, y)

    def predict(self, X: Any) -> np.ndarray:
        """Each example's targets, shaped as `y` was."""
        X = self._inputs(X, reset=False)
        return np.asarray(self.model_.predict(X)).reshape(-1, *self._target_shape)


class SwarmClassifier(ClassifierMixin, _Swarm):
    """A network for labels, tuned by a swarm. See `jaxpso.Classification` and docs/serving.md."""

    def fit(self, X: Any, y: Any) -> Self:
        """Search, and train the winner on every example."""
        X, y = self._inputs(X, reset=True, least=3), column_or_1d(self._targets(y, None), warn=True)
        check_classification_targets(y)
        self._search(Classification, X, y)
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each example's probability of each of `classes_`."""
        X = self._inputs(X, reset=False)
        return np.asarray(self.model_.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each example's most likely label."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class SwarmForecaster(RegressorMixin, _Swarm):
    """A forecaster tuned by a swarm: `y` is a series, and `X` what is known in advance about each of its rows.

    `horizon` and `window` are those of `jaxpso.Forecasting`. See docs/serving.md for the other arguments.
    """

    def __init__(
        self,
        *,
        horizon: int = 1,
        window: int | None = None,
        space: Any = None,
        particles: int = 12,
        iterations: int = 15,
        timeout: float | None = None,
        random_state: Any = 0,
        model: Any = None,
        epochs: int | str | None = None,
        final_epochs: int | None = None,
        metric: Any = None,
        split: Any = SPLIT,
        task_options: Mapping[str, Any] | None = None,
        search_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.horizon, self.window = horizon, window
        self.space, self.particles, self.iterations, self.timeout = space, particles, iterations, timeout
        self.random_state, self.model, self.epochs, self.final_epochs = random_state, model, epochs, final_epochs
        self.metric, self.split, self.task_options, self.search_options = metric, split, task_options, search_options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the series `y`, whose rows are in time order. `fit(y)` is short for `fit(None, y)`."""
        X, y = (None, X) if y is None else (X, y)
        times = next((one for one in map(_times, (y, X)) if one is not None), None)
        values = check_array(y, dtype=float, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y")
        targets, self._target_shape = pd.DataFrame(values).add_prefix("y"), values.shape[1:]
        known = pd.DataFrame(index=targets.index) if X is None else self._known(X, reset=True)
        if len(known) != len(targets):
            raise ValueError(f"X has {len(known):,} rows and y has {len(targets):,}. Give a row of X for each value.")
        table = targets.join(known)
        return self._search(
            Forecasting,
            table if times is None else table.set_axis(times),
            target=list(targets),
            known=list(known),
            time=() if times is None else None,
            horizon=self.horizon,
            window=self.window,
        )

    def predict(self, X: Any = None) -> np.ndarray:
        """Forecast each row of `X`, or else the next `horizon` steps.

        Rows with times may lie anywhere after the training rows. Others are taken to follow them at once.
        Beyond the horizon, the forecasts so far stand in for the history. A skipped step takes the nearest row.
        """
        check_is_fitted(self)
        model = self.model_
        if X is None:
            if model.schema.known:
                raise ValueError("This forecaster was fitted with columns in X. Give X for the rows to forecast.")
            return np.asarray(model.predict()).reshape(-1, *self._target_shape)
        known, history = self._known(X, reset=False), model.history[None]
        untargeted = model.futures.get(None, history[:0]).reindex(columns=known.columns)  # rows after the last y
        times = _times(X) if _times(history) is not None else None
        if times is None:
            times = model.schema.step.after(history.index.append(untargeted.index), len(known))
        elif not (times.min() > history.index[-1] and times.is_unique):
            raise ValueError(
                f"X must hold distinct times after the last training row, {history.index[-1]}; it starts at "
                f"{times.min()}. To cross-validate, use TimeSeriesSplit."
            )
        known, start = known.set_axis(times).sort_index(), len(history)
        if len(earlier := untargeted[untargeted.index < known.index[0]]):
            known = pd.concat([earlier, known])
        for _ in range(MOST_HORIZONS):
            future = known.reindex(model.schema.step.after(history.index, model.horizon), method="nearest")
            future[list(model.schema.targets)] = pd.DataFrame(model.predict(history, future=future))
            history = pd.concat([history, future])
            if history.index[-1] >= known.index[-1]:
                steps = history.index[start:].get_indexer(times, method="nearest")
                if len(set(steps)) < len(steps):
                    raise ValueError(f"X has several rows in one step of the training data, {model.schema.step}.")
                forecasts = history.iloc[start + steps][list(model.schema.targets)]
                return forecasts.to_numpy().reshape(-1, *self._target_shape)
        raise ValueError(f"X reaches more than {MOST_HORIZONS:,} horizons ahead. Raise horizon, or give fewer rows.")

    def _known(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """The columns of `X`, named by position, which may be none at all."""
        if not hasattr(X, "columns"):
            X = check_array(X, ensure_all_finite="allow-nan", ensure_min_features=0)
        validate_data(self, X, reset=reset, skip_check_array=True)
        columns = [X[name].to_numpy() for name in X.columns] if hasattr(X, "columns") else X.T
        return pd.DataFrame({f"x{place}": column for place, column in enumerate(columns)}, pd.RangeIndex(len(X)))


def _times(data: Any) -> pd.DatetimeIndex | None:
    index = getattr(data, "index", None)
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    return index if isinstance(index, pd.DatetimeIndex) else None
