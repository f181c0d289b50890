"""Choose, fit and apply a mix of ridge regressions."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from jaxpso.series import blend
from jaxpso.series.linear.ridge import PENALTIES, Inputs, Ridge, Setting, covariate_lags, fit_ridges
from jaxpso.series.linear.view import Seen, View
from jaxpso.series.panel import Panel, batches, thin, typical
from jaxpso.series.splits import Fold

CHOOSING_ROWS = 6_000
FITTING_ROWS = 50_000
SCORED_TERMS = 16_384  # origins times steps, in each fold
CHUNK_TERMS = 2**22
THREADS = 4
THREADED_ROWS = 2**23  # in all threads together, since each holds its own view of the panel
TAMED = 10  # times the usual error, to which a harder term is scaled down
ERAS, ERA_ROWS, WANDERING = 8, 125, 0.3
NEAR = 1.5  # a candidate with more than this many times the least error is left out


class Lens(NamedTuple):
    """A view before it is fitted: see `View.fit`."""

    log: bool
    harmonics: tuple[int, ...] | None


Recipe = dict[Lens, dict[Setting, float]]  # each candidate's share


@dataclasses.dataclass(frozen=True)
class Menu:
    """What the mix may draw on."""

    windows: tuple[int, ...]
    season: int
    harmonics: tuple[int, ...]
    log: bool
    robust: bool

    def candidates(self, panel: Panel, tracks: np.ndarray, end: int) -> dict[Lens, list[Setting]]:
        # A wandering series seems to return to its mean in any finite sample, and then does not.
        steady = _wandering(panel, tracks, end) < WANDERING
        extras = ["drift", *["level"] * steady, *["covariates" if steady else "changes"] * bool(panel.past.shape[1])]
        settings = [Setting(w, extra, p) for w in self.windows for extra in extras for p in PENALTIES]
        logs = [False] + [True] * bool(self.log and (panel.scaling.lowest[tracks] > 0).all())
        removed: list[tuple[int, ...] | None] = [None]
        removed += [()] * bool(panel.known.shape[1]) + [self.harmonics] * any(self.harmonics)
        candidates = {Lens(log, harmonics): list(settings) for log in logs for harmonics in removed}
        naive = {1, self.season if self.season <= max(self.windows) else 1}
        candidates[Lens(False, None)] += [Setting(window, "repeat") for window in sorted(naive)]
        return candidates

    def covariate_lags(self, panel: Panel) -> int:
        return covariate_lags(panel.past.shape[1], max(self.windows))


@dataclasses.dataclass(frozen=True)
class Linear:
    """A weighted mean of ridge regressions, one for each view."""

    views: tuple[View, ...]
    ridges: tuple[Ridge, ...]
    shares: tuple[float, ...]
    season: int
    covariate_lags: int

    @property
    def window(self) -> int:
        """The most rows that it reads."""
        return max(self.covariate_lags, *(len(ridge.lags) for ridge in self.ridges))

    def __call__(self, panel: Panel, origins: np.ndarray) -> np.ndarray:
        """Scaled forecasts [B, H]."""
        forecasts = np.zeros((len(origins), panel.horizon))
        for view, ridge, share in zip(self.views, self.ridges, self.shares, strict=True) if len(origins) else ():
            seen, lags = view.of(panel), self.covariate_lags * (len(ridge.extras) > 2)
            parts = batches(origins, CHUNK_TERMS // (len(ridge.lags) + panel.horizon))
            own = [seen.restore(ridge(Inputs.at(seen, at, len(ridge.lags), self.season, lags)), at) for at in parts]
            forecasts = forecasts + share * panel.xp.concatenate(own)
        return forecasts


def choose(
    panel: Panel, tracks: np.ndarray, menu: Menu, folds: Sequence[Fold], loss: blend.Loss
) -> tuple[Recipe, Recipe]:
    """The best mix for `tracks` (a mask) over the folds, and the best that needs no calendar."""
    end = max(fold.end for fold in folds)
    candidates = menu.candidates(panel, tracks, end)

    def errors(lens: Lens, fold: Fold) -> np.ndarray:
        origins = _own(panel, tracks, panel.origins(fold.cut, fold.end))
        origins = thin(origins, max(SCORED_TERMS // panel.horizon, 256))
        if not len(origins):
            return np.zeros((len(candidates[lens]), 0), np.float32)
        seen, ridges = _fit_lens(panel, tracks, menu, lens, candidates[lens], fold.cut, CHOOSING_ROWS)
        inputs = Inputs.at(seen, origins, max(menu.windows), menu.season, menu.covariate_lags(panel))
        truth, observed = panel.truth(origins, end)
        terms = thin(np.flatnonzero(observed), SCORED_TERMS)
        signed = [(seen.restore(ridges[one](inputs), origins) - truth).ravel()[terms] for one in candidates[lens]]
        return np.nan_to_num(np.clip(signed, -1e12, 1e12), nan=1e12).astype(np.float32)

    parts = iter(_side_by_side(panel, errors, [(lens, fold) for lens in candidates for fold in folds]))
    table = np.concatenate([np.concatenate([next(parts) for _ in folds], 1) for _ in candidates])
    # What every candidate gets wildly wrong, such as a sudden shift, must not decide between them.
    difficulty = np.median(np.abs(table), 0)
    table /= np.maximum(difficulty / (TAMED * typical(difficulty) + 1e-30), 1)
    names = [(lens, setting) for lens, settings in candidates.items() for setting in settings]
    undated = np.array([not lens.harmonics for lens, _ in names])
    recipe = _blend(names, table, np.ones(len(names), bool), loss)
    return recipe, _blend(names, table, undated, loss) if any(lens.harmonics for lens in recipe) else recipe


def fit(panel: Panel, tracks: np.ndarray, menu: Menu, recipe: Recipe, cut: float) -> Linear:
    """Fit a recipe on the rows of `tracks` before time `cut`."""

    def one(lens: Lens, shares: dict[Setting, float]) -> tuple[View, Ridge, float]:
        seen, ridges = _fit_lens(panel, tracks, menu, lens, list(shares), cut, FITTING_ROWS)
        return seen.view, Ridge.mean([ridges[s] for s in shares], list(shares.values())), sum(shares.values())

    views, ridges, shares = zip(*_side_by_side(panel, one, recipe.items()), strict=True)
    reads_covariates = any(len(ridge.extras) > 2 for ridge in ridges)
    return Linear(views, ridges, shares, menu.season, menu.covariate_lags(panel) * reads_covariates)


def _wandering(panel: Panel, tracks: np.ndarray, end: int) -> float:
    """The share of the variance of a typical track's level that lies between its eras; 0 if the tracks are short."""
    shares = []
    for track in thin(np.flatnonzero(tracks), 32):
        rows = slice(panel.starts[track], panel.starts[track + 1])
        values = np.clip(panel.values[rows][panel.clock[rows] < end], -10, 10)
        if len(values) >= ERAS * ERA_ROWS:
            # A cycle shorter than the horizon says nothing about the level, and would hide its wandering.
            span = min(panel.horizon, len(values) // (10 * ERAS))
            levels = values[len(values) % span :].reshape(-1, span).mean(1)
            shares.append(np.var([era.mean() for era in np.array_split(levels, ERAS)]) / (levels.var() or 1))
    return float(np.median(shares)) if shares else 0.0


def _own(panel: Panel, tracks: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return origins[tracks[panel.track[origins]]]


def _fit_lens(
    panel: Panel, tracks: np.ndarray, menu: Menu, lens: Lens, settings: list[Setting], cut: float, most: int
) -> tuple[Seen, dict[Setting, Ridge]]:
    seen = View.fit(panel, _own(panel, tracks, panel.origins(0, cut)), *lens).of(panel)
    whole = _own(panel, tracks, panel.origins(0, cut, whole=True))
    if not len(whole):
        return seen, dict.fromkeys(settings, Ridge.repeating(1, panel.horizon))
    return seen, dict(
        fit_ridges(seen, whole, cut, settings, menu.season, menu.covariate_lags(panel), most, robust=menu.robust)
    )


def _blend(names: list[tuple[Lens, Setting]], table: np.ndarray, allowed: np.ndarray, loss: blend.Loss) -> Recipe:
    if not table.size:
        return {Lens(False, None): {Setting(1, "repeat"): 1.0}}
    scores = np.where(allowed, loss(table).mean(1), np.inf)
    # Candidates that differ only in their penalty are near-copies, so only the best of them stands.
    best: dict[Any, int] = {}
    for index in np.argsort(scores, kind="stable"):
        if scores[index] <= NEAR * scores.min():
            best.setdefault((names[index][0], *names[index][1][:2]), index)
    standing = list(best.values())
    recipe: Recipe = defaultdict(dict)
    for index, share in zip(standing, blend.greedy(table[standing], loss, rounds=5, bags=9), strict=True):
        if share:
            recipe[names[index][0]][names[index][1]] = float(share)
    return dict(recipe)


def _side_by_side(panel: Panel, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
    """Matrices this small are several times faster with one BLAS thread each than with BLAS's own pool."""
    threads = min(THREADED_ROWS // len(panel.values), THREADS)
    with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads or 1) as pool:
        return list(pool.map(lambda arguments: function(*arguments), calls))


_blas = functools.cache(threadpoolctl.ThreadpoolController)
