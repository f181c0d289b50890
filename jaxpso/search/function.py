"""A JAX function as a problem for the swarm."""

import functools
import inspect
from typing import Any

import jax
import numpy as np

from jaxpso import hashing, storage
from jaxpso.search import fingerprint, pure
from jaxpso.search.problem import Problem, Scores
from jaxpso.search.result import Result
from jaxpso.space import Space, is_dimension
from jaxpso.training import devices

FRESH_KEYS = 16


class FunctionProblem(Problem):
    """Scores positions by `f(params, key)`, the whole swarm in one `vmap` on each device."""

    def __init__(
        self, f: pure.Function, space: Any, *, maximize: bool, seed: int, repeats: int, device_list: Any
    ) -> None:
        self.space = space if isinstance(space, Space) else Space(space)
        if not self.space.size:
            raise ValueError("A function needs a space with a dimension in it, such as space={'x': Float(-1, 1)}.")
        try:
            inspect.signature(f).bind(None, None)
        except TypeError:
            raise ValueError(
                "The function must take two arguments, f(params, key), even if it ignores the key."
            ) from None
        self.maximize, self._seed, self._repeats = maximize, seed, repeats
        self._batch = functools.partial(pure.values, f, self.space)
        self._values = devices.sharded(self._batch, devices.resolve(device_list))

    def settings(self) -> dict[str, str]:
        one = np.zeros((1, self.space.size), np.float32), np.zeros(1, np.uint32)
        return fingerprint.describe({"problem": "function"}) | fingerprint.code(self._batch, *one)

    def reload(self, path: Any) -> Any:
        return storage.load(path, {"Result": Result})

    def columns(self, positions: np.ndarray) -> dict[str, Any]:
        space, columns = self.space, {}
        for name, leaf, part in zip(space.names, space.leaves, space.slices, strict=True):
            if is_dimension(leaf) and getattr(leaf, "shape", ()) == ():
                columns[name] = np.asarray(jax.vmap(Space(leaf).decode)(positions[:, part]))
        return columns

    def score(self, positions: np.ndarray, iteration: int) -> Scores:
        indices = np.arange(len(positions) * self._repeats)
        value = self._mean(positions, hashing.fold(hashing.derive(self._seed, 0, iteration), indices))
        return Scores(value, np.where(np.isfinite(value), "ok", "diverged"))

    def rescore(self, positions: np.ndarray, round: int) -> np.ndarray:
        seeds = hashing.fold(hashing.derive(self._seed, 1, round), np.arange(FRESH_KEYS))
        return self._mean(positions, np.tile(seeds, len(positions)))

    def _mean(self, positions: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        repeats = len(seeds) // len(positions)
        return self._values(positions.repeat(repeats, 0), seeds).reshape(-1, repeats).mean(1, np.float64)
