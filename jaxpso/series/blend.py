"""Choose how much of each candidate forecast goes into a mean."""

from collections.abc import Callable

import numpy as np

Loss = Callable[[np.ndarray], np.ndarray]
MAX_TERMS = 16_384


def greedy(errors: np.ndarray, loss: Loss, *, rounds: int, bags: int = 1) -> np.ndarray:
    """Shares [candidates] that sum to 1, from each candidate's signed `errors` [candidates, terms].

    Each round adds, with replacement, the candidate that most helps the mean, so members differ in
    their errors. With several bags, each sees a random third of the candidates, which keeps one lucky
    candidate from taking everything. This is Caruana and others' ensemble selection.

    >>> greedy(np.array([[1.0, 1.0], [-1.0, -1.0], [5.0, 5.0]]), np.abs, rounds=2)
    array([0.5, 0.5, 0. ])
    """
    random = np.random.default_rng(0)
    if errors.shape[1] > MAX_TERMS:
        errors = errors[:, random.choice(errors.shape[1], MAX_TERMS, replace=False)]
    parts = min(bags, 3, len(errors))
    counts = np.zeros(len(errors))
    for _ in range(-(-bags // 3)):
        for bag in np.array_split(random.permutation(len(errors)), parts):
            held, total = errors[bag], np.zeros_like(errors[0])
            for _ in range(rounds):
                best = loss(held + total).mean(1).argmin()
                total = total + held[best]
                counts[bag[best]] += 1
    return counts / counts.sum()
