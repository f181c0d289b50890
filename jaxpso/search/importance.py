"""How much each parameter mattered, judged from the trials."""

import numpy as np
import pandas as pd

KNOTS = 4
PENALTY = 1.0
MAX_TRIALS = 20_000


def importance(params: pd.DataFrame, fitness: np.ndarray) -> pd.Series:
    """Each varied parameter's share of the explained variation in the ranks of `fitness`, largest first.

    One curve for each parameter is fitted, all together, so a parameter gets no credit for merely having
    moved with another as the swarm converged. Ranks keep a few diverged trials from deciding the answer.

    >>> x = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["idle", "busy"])
    >>> importance(x, (x["busy"] - 0.5).abs().to_numpy()).round(1).to_dict()
    {'busy': 1.0, 'idle': 0.0}
    """
    params, fitness = params[:MAX_TRIALS], fitness[:MAX_TRIALS]
    bases = {name: basis for name, column in params.items() if (basis := _basis(column)).shape[1] > 1}
    if not bases:
        return pd.Series([], name="importance", dtype=float)
    x = np.hstack(list(bases.values()))
    ranks = pd.Series(fitness).rank(pct=True).to_numpy()
    weights = np.linalg.solve(x.T @ x + PENALTY * np.eye(x.shape[1]), x.T @ (ranks - ranks.mean()))
    parts = np.split(weights, np.cumsum([basis.shape[1] for basis in bases.values()])[:-1])
    effects = pd.Series([np.var(basis @ part) for basis, part in zip(bases.values(), parts, strict=True)], list(bases))
    return (effects / (effects.sum() or 1)).sort_values(ascending=False).rename("importance")


def _basis(column: pd.Series) -> np.ndarray:
    """Centred columns [trials, any] that can draw any smooth curve over the parameter."""
    if column.dtype.kind in "iuf" and column.nunique() > KNOTS:
        place = column.rank(pct=True).to_numpy()[:, None] * (KNOTS - 1)
        basis = np.maximum(1 - np.abs(place - np.arange(KNOTS)), 0)
    else:
        basis = pd.get_dummies(column.map(repr)).to_numpy(float)
    return basis - basis.mean(0)
