"""The normal equations of a weighted ridge regression on a window, summed batch by batch.

Axes: B rows, W window, X extras (a constant first), H horizon.
"""

from typing import Any

import numpy as np
import scipy.linalg


class Equations:
    """Sums over rows, from which any penalty and any number of the extras can be solved for."""

    def __init__(self, window: int) -> None:
        self.window, self.rows = window, 0
        self.gram: Any = 0.0  # [W + X, W + X]
        self.moments: Any = 0.0  # [W + X, H]

    def add(self, lags: np.ndarray, extras: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        """Add rows of `lags` [B, W], `extras` [B, X] and `targets` [B, H], with their `weights` [B]."""
        root = np.sqrt(weights, dtype=np.float32)[:, None]
        x = np.concatenate([lags, extras], 1, dtype=np.float32)
        x *= root
        self.gram += (x.T @ x).astype(np.float64)
        self.moments += (x.T @ (targets * root)).astype(np.float64)
        self.rows += len(x)

    def solve(self, count: int, penalty: float) -> np.ndarray:
        """The coefficients [W + count, H] of the lags and the first `count` extras. `penalty` counts in rows."""
        window, width, diagonal = self.window, self.window + count, np.diag(self.gram)
        unit = diagonal[: window + 1].sum() / (window * self.rows)
        # The further back a lag, the less it is expected to matter.
        doubt = np.append(np.arange(1, window + 1) / ((window + 1) / 2), np.ones(count))
        ridged = self.gram[:width, :width].copy()
        # The second term covers the rounding in a float32 Gram matrix.
        ridged.flat[:: width + 1] += penalty * unit * doubt + 1e-5 * diagonal[:width] + 1e-18
        try:
            factor = scipy.linalg.cho_factor(ridged.T, lower=True, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            return self.solve(count, penalty * 10)
        return scipy.linalg.cho_solve(factor, self.moments[:width], check_finite=False).astype(np.float32)
