"""Dimensions, and the map between the unit cube and the parameters that they describe."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import checks


@dataclasses.dataclass(frozen=True)
class Float:
    """A real number from `low` to `high`, or an array of them if `shape` or the bounds have a shape.

    >>> Float(1e-4, 1e-2, log=True)
    Float(low=0.0001, high=0.01, log=True)
    """

    low: Any
    high: Any
    log: bool = False
    shape: tuple[int, ...] = dataclasses.field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        low, high = np.asarray(self.low), np.asarray(self.high)
        if not all(bound.dtype.kind in "iuf" and np.isfinite(bound).all() for bound in (low, high)):
            raise ValueError(f"Bounds must be finite numbers, got {self!r}.")
        if (low > high).any():
            raise ValueError(f"low must not exceed high, got {self!r}. Swap the bounds.")
        if self.log and (low <= 0).any():
            raise ValueError(f"A logarithmic range needs positive bounds, got {self!r}.")
        object.__setattr__(self, "shape", np.broadcast_shapes(self.shape, low.shape, high.shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _ends(self) -> tuple[Any, Any]:
        return np.asarray(self.low, float), np.asarray(self.high, float)

    def _stretch(self, unit: Any, xp: Any) -> Any:
        low, high = (xp.asarray(np.log(end) if self.log else end, unit.dtype) for end in self._ends())
        value = low + unit.reshape(self.shape) * (high - low)
        return xp.exp(value) if self.log else value

    def decode(self, unit: Any, xp: Any) -> Any:
        return xp.clip(self._stretch(unit, xp), *(xp.asarray(end, unit.dtype) for end in self._ends()))

    def encode(self, value: Any) -> np.ndarray:
        value = np.broadcast_to(np.asarray(value, float), self.shape)
        if self.log:  # zero, which turns a weight decay off, is as near to the low end as can be
            value = np.where(value == 0, self.low, value)
        if not np.all((np.asarray(self.low) <= value) & (value <= np.asarray(self.high))):
            raise ValueError(f"{value} lies outside {self!r}. Widen the bounds, or change the value.")
        low, high, value = (np.log(x) if self.log else x for x in (*self._ends(), value))
        return np.ravel((value - low) / np.where(high > low, high - low, 1))


@dataclasses.dataclass(frozen=True)
class Int(Float):
    """A whole number from `low` to `high`. Each, the ends included, gets an equal share of the range."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(np.mod(self.low, 1)) or np.any(np.mod(self.high, 1)):
            raise ValueError(f"Int needs whole bounds, got {self!r}. Use Float for fractions.")

    def _ends(self) -> tuple[Any, Any]:
        low, high = super()._ends()
        return low - 0.5, high + 0.5

    def decode(self, unit: Any, xp: Any) -> Any:
        value = xp.floor(self._stretch(unit, xp) + 0.5)
        return xp.clip(value, xp.asarray(self.low), xp.asarray(self.high)).astype(int)


@dataclasses.dataclass(frozen=True)
class Choice:
    """One of `values`. The order in which they are listed makes no difference.

    Numbers are sorted along one coordinate, and so is a pair. Three or more other values have no
    order: each gets a coordinate, and the largest coordinate wins.

    >>> Choice([64, 16, 32])
    Choice(values=(16, 32, 64))
    """

    values: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.values, str) or not np.iterable(self.values) or not len(self.values):
            raise ValueError(f"Choice needs a list of one or more values, got {self.values!r}.")
        values = [value.item() if isinstance(value, np.generic) else value for value in self.values]
        ordered = sorted(set(values)) if self.numeric else sorted(values, key=_label)
        object.__setattr__(self, "values", tuple(ordered))

    @property
    def numeric(self) -> bool:
        return all(isinstance(value, numbers.Real) for value in self.values)

    @property
    def size(self) -> int:
        return 1 if self.numeric or len(self.values) <= 2 else len(self.values)

    def decode(self, unit: Any, xp: Any) -> Any:
        count = len(self.values)
        index = xp.argmax(unit) if self.size > 1 else xp.clip((unit[0] * count).astype(int), 0, count - 1)
        if xp is np:
            return self.values[index]
        if not self.numeric:
            raise ValueError(
                f"JAX cannot trace {self!r}. Choose among numbers and use them as indices, "
                "or drive the swarm yourself with ask, tell and Space.params."
            )
        return jnp.asarray(self.values)[index]

    def encode(self, value: Any) -> np.ndarray:
        if value not in self.values:
            raise ValueError(f"{value!r} is not in {self!r}. Add it, or change the value.")
        index = self.values.index(value)
        if self.size > 1:
            return 0.25 + 0.5 * np.eye(self.size)[index]
        return np.array([(index + 0.5) / len(self.values)])


def _label(value: Any) -> str:
    """A sort key that is the same in every process, which a function's address is not."""
    return getattr(value, "__qualname__", None) or repr(value)


def is_dimension(value: Any) -> bool:
    return isinstance(value, Float | Choice)


class Space:
    """A pytree of dimensions and pinned values, laid along the coordinates of the unit cube.

    >>> space = Space({"rate": Float(0, 2), "layers": Int(1, 4), "bias": True})
    >>> space.size, space.params(np.array([1.0, 0.25]))
    (2, {'bias': True, 'layers': 4, 'rate': 0.5})
    """

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        paths, structure = jax.tree.flatten_with_path(tree, is_leaf=_is_pinned_or_dimension)
        self._structure: Any = structure
        self.names = [jax.tree_util.keystr(path, simple=True, separator=".") or "x" for path, _ in paths]
        self.leaves = [leaf for _, leaf in paths]
        ends = np.cumsum([0] + [leaf.size if is_dimension(leaf) else 0 for leaf in self.leaves]).tolist()
        self.slices = [slice(*pair) for pair in itertools.pairwise(ends)]
        self.size = checks.whole("The number of coordinates", ends[-1], 0, 1_000_000)

    def _values(self, position: Any, xp: Any) -> list[Any]:
        pairs = zip(self.leaves, self.slices, strict=True)
        return [leaf.decode(position[part], xp) if is_dimension(leaf) else leaf for leaf, part in pairs]

    def decode(self, position: Any) -> Any:
        """The parameters at a position [size], as JAX arrays. Works under `jit` and `vmap`."""
        return self._structure.unflatten(self._values(jnp.asarray(position), jnp))

    def params(self, position: Any) -> Any:
        """The parameters at a position [size], as plain Python values and NumPy arrays."""
        values = self._values(np.asarray(position, float), np)
        plain = [v.item() if isinstance(v, np.ndarray | np.generic) and not v.ndim else v for v in values]
        return self._structure.unflatten(plain)

    def encode(self, params: Any) -> np.ndarray:
        """The position [size] of `params`. Names that a dict leaves out are NaN."""
        if isinstance(self.tree, dict) and isinstance(params, dict):
            for name in params:
                checks.one_of("parameter", name, self.tree)
            params = {name: params.get(name, part) for name, part in self.tree.items()}
        position = np.full(self.size, np.nan)
        values = self._structure.flatten_up_to(params)
        for leaf, part, value in zip(self.leaves, self.slices, values, strict=True):
            if is_dimension(leaf) and not is_dimension(value):
                position[part] = leaf.encode(value)
        return position


def _is_pinned_or_dimension(node: Any) -> bool:
    """Whatever holds no dimension is one pinned value, even if it is a tuple or None."""
    return is_dimension(node) or not any(map(is_dimension, jax.tree.leaves(node)))
