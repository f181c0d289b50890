"""The regression task."""

import numpy as np
import pandas as pd

from jaxpso.tasks.supervised.task import Supervised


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
