"""The linear forecast of every target: one mix that all share, or a target's own where that is clearly better."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxpso.series.blend import Loss
from jaxpso.series.dataset import Dataset
from jaxpso.series.linear import mix
from jaxpso.series.linear.mix import Linear, Menu, Recipe
from jaxpso.series.panel import thin
from jaxpso.series.splits import Fold, rolling

SHORT = 1000  # training rows below which a mix is chosen on five folds, not three
MAX_SEPARATE_TARGETS = 16
OWN_MIX = 0.9  # a target's own mix has fewer rows behind it, so it must bring the error down to this share


class Choice(NamedTuple):
    tracks: np.ndarray  # [S], those that it is fitted on
    dated: Recipe
    undated: Recipe


class LinearPath:
    """Linear mixes whose recipes are chosen on rolling folds that end with `last`.

    `apart` says which targets have a mix of their own. None finds that out on the last fold.
    """

    def __init__(self, dataset: Dataset, menu: Menu, last: Fold, loss: Loss, apart: Sequence[bool] | None) -> None:
        panel, count = dataset.panel, len(dataset.schema.targets)
        self._panel, self._menu = panel, menu
        folds = rolling(last, 5 if dataset.length < SHORT else 3, least=panel.horizon + 8)
        visible = dataset.trained | (last.end > dataset.split.valid)

        def choose(tracks: np.ndarray) -> Choice:
            return Choice(tracks, *mix.choose(panel, tracks & visible, menu, folds, loss))

        shared = choose(np.ones(len(panel.target), bool))
        # Errors within a horizon go together, so a period of few horizons can favour any mix by chance.
        horizons = (last.end - last.cut) * len(dataset.frames) / panel.horizon
        needed = min(OWN_MIX, np.exp(-np.sqrt(2 / horizons)))
        tried = [1 < count <= MAX_SEPARATE_TARGETS] * count if apart is None else apart
        self._choices = [choose(panel.target == column) if own else shared for column, own in enumerate(tried)]
        if apart is None and any(tried):
            valid, together = panel.origins(*last), mix.fit(panel, shared.tracks, menu, shared.dated, last.cut)
            for column, alone in enumerate(self.fit(last.cut)):
                origins = thin(valid[((panel.target == column) & visible)[panel.track[valid]]], 1024)
                truth, observed = panel.truth(origins, last.end)
                own, common = (loss((one(panel, origins) - truth)[observed]).sum() for one in (alone, together))
                if not own < needed * common:
                    self._choices[column] = shared
        self.apart = [choice is not shared for choice in self._choices]

    def fit(self, cut: int, *, dated: bool = True) -> tuple[Linear, ...]:
        """A mix for each target, or one for all, fitted on the times before `cut`."""
        distinct = {id(choice): choice for choice in self._choices}
        fitted = {
            key: mix.fit(self._panel, choice.tracks, self._menu, choice.dated if dated else choice.undated, cut)
            for key, choice in distinct.items()
        }
        return tuple(fitted.values() if len(fitted) == 1 else (fitted[id(choice)] for choice in self._choices))

    @property
    def dated(self) -> bool:
        """Whether some mix follows the calendar."""
        return any(choice.dated is not choice.undated for choice in self._choices)
