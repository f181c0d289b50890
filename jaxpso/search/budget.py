"""How few epochs rank the particles correctly."""

import dataclasses
from collections.abc import Iterable

import numpy as np
import pandas as pd

AGREEMENT = 0.8
LEVEL = 0.15  # a curve is level while it stays within this share of its value
LEVEL_EPOCHS = 4


@dataclasses.dataclass(frozen=True)
class EpochBudget:
    """The epochs that each criterion chose.

    Attributes:
        epochs: The epochs that the search used.
        by_rank: The first epoch whose ranking of the particles has a Spearman correlation above 0.8 with
            the last epoch's. None if they were not trained to the end, or all tied there.
        by_volatility: The first epoch from which the scores' coefficient of variation stays level.
        curves: `rank_correlation` and `volatility` by epoch.
    """

    epochs: int
    by_rank: int | None
    by_volatility: int
    curves: pd.DataFrame


def choose(scores_by_epoch: Iterable[np.ndarray], *, to_the_end: bool) -> EpochBudget:
    """Follow a sample of particles epoch by epoch: `to_the_end`, or only until their volatility is level.

    >>> scores = [np.array(one) for one in ([3.0, 2, 1], [1.0, 2, 9], *[[1.0, 2, 3]] * 5)]
    >>> budget = choose(scores, to_the_end=True)
    >>> budget.by_rank, budget.by_volatility
    (2, 3)
    """
    rows, volatility, level = [], [], None
    for scores in scores_by_epoch:
        rows.append(scores)
        finite = scores[np.isfinite(scores)]
        volatility.append(finite.std() / (abs(finite.mean()) or 1) if len(finite) else np.nan)
        recent = np.array(volatility[-LEVEL_EPOCHS:])
        if level is None and len(recent) == LEVEL_EPOCHS and (abs(recent - recent[0]) <= LEVEL * recent[0]).all():
            level = len(rows) - LEVEL_EPOCHS + 1
            if not to_the_end:
                break
    curves = pd.DataFrame({"volatility": volatility}, pd.RangeIndex(1, len(rows) + 1, name="epoch"))
    by_volatility, by_rank = level or len(rows), None
    if to_the_end:
        correlation = pd.DataFrame(np.transpose(rows)).rank().corr().to_numpy()[-1]
        curves.insert(0, "rank_correlation", correlation)
        if np.isfinite(correlation[-1]):  # else all tied in the end
            by_rank = int(np.argmax(correlation > AGREEMENT)) + 1
    return EpochBudget(by_rank or by_volatility, by_rank, by_volatility, curves)
