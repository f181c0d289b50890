"""Prediction intervals from the sizes of held-out errors."""

import dataclasses

import numpy as np

from jaxpso import checks

LEVELS = np.linspace(0, 1, 201)
OWN_ERRORS = 200  # with this many errors, a step's own quantiles count as much as the pooled ones


@dataclasses.dataclass(frozen=True)
class Intervals:
    """Quantiles [targets, levels, H] of the absolute error, for an origin of typical roughness."""

    quantiles: np.ndarray

    @classmethod
    def calibrate(cls, errors: np.ndarray, roughness: np.ndarray, target: np.ndarray, targets: int) -> "Intervals":
        """Calibrate on scaled `errors` [B, H], NaN where there is no truth. `target` [B] is each row's column."""
        sizes = np.abs(errors) / _stretch(roughness)
        own = (sizes[target == column] for column in range(targets))
        return cls(np.stack([_quantiles(part if len(part) else sizes) for part in own]).astype(np.float32))

    def half_width(self, level: float, roughness: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Half the scaled width [B, H] of the interval that holds `level` percent of outcomes."""
        place = check_level(level) / 100 * (len(LEVELS) - 1)
        below, part = int(place), place % 1
        widths = (1 - part) * self.quantiles[:, below] + part * self.quantiles[:, below + 1]
        return widths[target] * _stretch(roughness)


def check_level(level: float) -> float:
    return checks.number("level, in percent,", level, 1, 99.9)


def _stretch(roughness: np.ndarray) -> np.ndarray:
    """Errors grow with the recent roughness, though less than in proportion."""
    return roughness[:, None] ** 0.75


def _quantiles(sizes: np.ndarray) -> np.ndarray:
    horizon, seen = sizes.shape[1], np.isfinite(sizes)
    counts, steps = seen.sum(0), np.arange(1, sizes.shape[1] + 1)
    # Neighbouring origins share their errors, so there are fewer independent ones than it seems.
    independent = max(counts.sum() / horizon**1.2, 1)
    levels = np.minimum(LEVELS * (1 + 1 / independent), 1)
    beyond = np.maximum(LEVELS * (1 + 1 / independent), 1)

    # A step with few errors leans on the one before it, grown as a random walk's would be.
    scale = np.zeros(horizon)
    for step, (total, count) in enumerate(zip(np.nansum(sizes, 0), counts, strict=True)):
        guess = scale[step - 1] * np.sqrt(steps[step] / step) if step else np.nanmean(sizes)
        scale[step] = (total + 2 * guess) / (count + 2)
    scale = np.maximum(scale, 1e-30)
    quantiles = np.quantile((sizes / scale)[seen], levels)[:, None] * scale
    for step in np.flatnonzero(counts).tolist():
        trust = counts[step] / (counts[step] + OWN_ERRORS)
        quantiles[:, step] += trust * (np.quantile(sizes[seen[:, step], step], levels) - quantiles[:, step])
    return quantiles * beyond[:, None]
