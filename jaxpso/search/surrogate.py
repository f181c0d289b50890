"""A cheap guess at any position's fitness, from the trials so far."""

import numpy as np
import scipy.spatial
import scipy.special
import scipy.stats

MOST_TRIALS = 400
REACH = 0.6  # of the cube's diagonal
NOISE = 0.1


def guess(tried: np.ndarray, fitness: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """A Gaussian process's mean at `positions` [any, D], fitted to the last of those `tried` [trials, D].

    It models ranks, so that a diverged trial cannot bend it. Only the order of the guesses has a meaning.

    >>> tried = np.linspace(0, 1, 9)[:, None]
    >>> int(guess(tried, abs(tried[:, 0] - 0.3), np.array([[0.05], [0.3], [0.8]])).argmin())
    1
    """
    tried, fitness = tried[-MOST_TRIALS:], fitness[-MOST_TRIALS:]

    def matern(others: np.ndarray) -> np.ndarray:
        distance = scipy.spatial.distance.cdist(others, tried) * (3 / max(tried.shape[1], 1)) ** 0.5 / REACH
        return (1 + distance) * np.exp(-distance)

    scores = scipy.special.ndtri(scipy.stats.rankdata(fitness) / (len(fitness) + 1))
    return matern(positions) @ np.linalg.solve(matern(tried) + NOISE * np.eye(len(tried)), scores)
