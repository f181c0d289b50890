"""The AlexNets that a search may name for one kind of image: their space, their repair and their size."""

import dataclasses
import functools
import math
from collections.abc import Collection
from typing import Any

from jaxpso import checks
from jaxpso.models import alexnet
from jaxpso.models.alexnet import CONVOLUTIONS, MAPS, NUMBERS, POOL_AFTER
from jaxpso.space import Choice, Int
from jaxpso.tasks.base import Defaults, Params

KERNEL_SIZES = (5, 5, 3, 3, 3)
FEATURE_MAPS = (96, 256, 384, 384, 256)
POOL_SIZE, UNITS = 3, 1024
WORDS = {"padding": ("same", "valid"), "pool_type": ("max", "average")}
LARGEST = {"kernel_size": 15, "pool_size": 8, "maps": 4096}
SHRINKING = 0.98


@dataclasses.dataclass(frozen=True)
class Architecture:
    """AlexNets for images of `shape` [height, width, channels].

    Attributes:
        width: Scales the standard network's maps and dense layers.
        limits: The most "parameters" or "flops" that the search may use.
    """

    shape: tuple[int, ...]
    outputs: int
    width: float
    limits: dict[str, float]

    def __post_init__(self) -> None:
        self._check(self._smallest, "the smallest network")

    @property
    def units(self) -> int:
        return max(round(UNITS * self.width), 1)

    @functools.cached_property
    def defaults(self) -> Defaults:
        """Each parameter's range, and its value in the standard network."""
        names: Defaults = {}
        for layer, kernel_size, standard in zip(CONVOLUTIONS, KERNEL_SIZES, FEATURE_MAPS, strict=True):
            least, maps, most = (max(round(standard * self.width * share), 1) for share in (0.25, 1, 1.5))
            names[f"kernel_size_{layer}"] = (Int(1, 7), kernel_size)
            names[f"padding_{layer}"] = (Choice(WORDS["padding"]), "same")
            names[f"maps_{layer}"] = (Int(least, most), maps)
            if pool := POOL_AFTER.get(layer):
                names[f"pool_size_{pool}"] = (Int(2, 4), POOL_SIZE)
                names[f"pool_type_{pool}"] = (Choice(WORDS["pool_type"]), "max")
        return names

    def check(self, name: str, value: Any) -> Any:
        kind = name[:-2]
        return checks.one_of(name, value, WORDS[kind]) if kind in WORDS else checks.whole(name, value, 1, LARGEST[kind])

    def numbers(self, params: Params) -> Params:
        """The architecture in `params`, with its words as numbers."""
        return {n: WORDS[n[:-2]].index(params[n]) if n[:-2] in WORDS else params[n] for n in NUMBERS}

    def fitted(self, params: Params) -> Params:
        """A valid network: a kernel larger than its input is padded, and such a pool is cut to fit."""
        params = dict(params)

        def block(layer: int) -> alexnet.Block:
            return list(alexnet.blocks(self.shape[:2], self.numbers(params)))[layer - 1]

        for layer in CONVOLUTIONS:
            if min(block(layer).convolved) < 1:
                params[f"padding_{layer}"] = "same"
            if pool := POOL_AFTER.get(layer):
                params[f"pool_size_{pool}"] = min(params[f"pool_size_{pool}"], *block(layer).convolved)
        return params

    def limited(self, params: Params, free: Collection[str]) -> Params:
        """A network within the limits. Its `free` maps are scaled down together, and then all that is free."""
        share, smaller, maps = 1.0, params, [name for name in MAPS if name in free]
        while self._excess(smaller) and any(smaller[name] > 1 for name in maps):
            share *= SHRINKING
            smaller = params | {name: math.ceil(params[name] * share) for name in maps}
        if self._excess(smaller):
            smaller = self.fitted(params | {name: one for name, one in self._smallest.items() if name in free})
        self._check(smaller, "the smallest network in this space")
        return smaller

    def size(self, params: Params) -> dict[str, int]:
        """The weights, and the FLOPs for one image: two for each multiply-add of a convolution or dense layer."""
        numbers = self.numbers(params)
        walk = list(alexnet.blocks(self.shape[:2], numbers))
        multiply_adds, weights = alexnet.count(self.shape, walk, numbers, self.units, self.outputs)
        return {"parameters": weights, "flops": 2 * multiply_adds}

    def _excess(self, params: Params) -> str | None:
        """The first limit that a network exceeds."""
        return next((name for name, limit in self.limits.items() if self.size(params)[name] > limit), None)

    def _check(self, params: Params, what: str) -> None:
        if name := self._excess(params):
            found = f"{what} has {self.size(params)[name]:,}"
            raise ValueError(f"max_{name} is {self.limits[name]:,.0f}, but {found}. Raise the limit, or lower width.")

    @functools.cached_property
    def _smallest(self) -> Params:
        least = {"kernel_size": 1, "maps": 1, "pool_size": 4}
        return self.fitted({name: least.get(name[:-2], value) for name, (_, value) in self.defaults.items()})
