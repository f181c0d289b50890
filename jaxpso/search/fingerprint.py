"""Short descriptions of data, settings and code, which are the same in every process."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

Settings = dict[str, str]
LONGEST = 40  # characters of a value that is shown as it is
DIGEST, CODE = "#", "the code"


def describe(values: Mapping[str, Any]) -> Settings:
    """Each value as text: itself if it is short and plain, and else its digest.

    >>> describe({"split": (0.5, 0.5), "x": np.ones(3)})  # doctest: +ELLIPSIS
    {'split': '(0.5, 0.5)', 'x': '#...'}
    """
    return {name: repr(value) if _is_plain(value) else digest(value) for name, value in values.items()}


def differences(then: Settings, now: Settings) -> list[str]:
    """What has changed, in words. Code that another JAX or backend traced cannot be compared."""
    found = []
    for name in now | then if then.get("problem") == now.get("problem") else ["problem"]:
        old, new = then.get(name, "none"), now.get(name, "none")
        if name.startswith(CODE):
            found += [CODE] * (name in then and name in now and old != new)
        elif old != new:
            found.append(name if DIGEST in (old[0], new[0]) else f"{name} ({old} then, {new} now)")
    return found


def code(function: Callable[..., Any], *arguments: Any) -> Settings:
    """What a JAX function computes, with every constant that it reads, whatever its source looks like."""
    traced = jax.make_jaxpr(function)(*arguments)
    name = f"{CODE}, traced by jax {jax.__version__} for {jax.default_backend()}"
    return {name: digest([_without_addresses(str(traced)), *_constants(traced)])}


def fields(value: Any) -> dict[str, Any]:
    """An object's attributes, less those that it caches."""
    cached = functools.cached_property
    return {name: one for name, one in vars(value).items() if not isinstance(getattr(type(value), name, None), cached)}


def digest(value: Any) -> str:
    """A hash of containers, arrays, frames, dataclasses and jaxpso's objects. Functions count by their names."""
    hasher = hashlib.sha256()
    for piece in _pieces(value):
        hasher.update(piece.encode(errors="backslashreplace") + b"\0" if isinstance(piece, str) else piece)
    return DIGEST + hasher.hexdigest()[:32]


def _pieces(value: Any) -> Iterator[Any]:
    match value:
        case list() | tuple():
            yield f"[{len(value)}"
            for one in value:
                yield from _pieces(one)
        case Mapping():
            yield from _pieces(list(value.items()))
        case set() | frozenset():
            yield from sorted(map(digest, value))
        case pd.DataFrame():
            yield from _pieces([list(value.columns), pd.util.hash_pandas_object(value).to_numpy()])
        case pd.Series() | pd.Index():
            yield from _pieces([value.name, pd.util.hash_pandas_object(value).to_numpy()])
        case np.generic():
            yield repr(value.item())
        case jax.Array() if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            yield from _pieces(jax.random.key_data(value))
        case np.ndarray() if value.dtype.kind in "OT":
            yield from _pieces(value.tolist())
        case np.ndarray() | jax.Array():
            yield f"{value.dtype}{value.shape}"
            yield np.ravel(np.asarray(value)).view(np.uint8)
        case functools.partial():
            yield from _pieces([value.func, value.args, value.keywords])
        case _ if hasattr(value, "__qualname__"):
            yield value.__qualname__
        case _ if dataclasses.is_dataclass(value):
            yield from _pieces([type(value), *(getattr(value, one.name, None) for one in dataclasses.fields(value))])
        case _ if type(value).__module__.startswith("jaxpso."):
            yield from _pieces([type(value), fields(value)])
        case _:
            yield repr(value) if isinstance(value, str) else _without_addresses(repr(value))


def _constants(traced: Any) -> Iterator[Any]:
    """The arrays in a traced program and in those that it calls, which its text leaves out."""
    yield from (one if isinstance(one, jax.Array) else np.asarray(one) for one in getattr(traced, "consts", ()))
    for equation in traced.eqns:
        yield from (np.asarray(one.val) for one in equation.invars if hasattr(one, "val") and one.aval.shape)
        for inner in jax.tree.leaves(list(equation.params.values())):
            if hasattr(inner, "eqns"):
                yield from _constants(inner)


def _is_plain(value: Any) -> bool:
    parts = value if type(value) is tuple else [value]
    return all(type(one) in (type(None), bool, int, float, str) for one in parts) and len(repr(value)) <= LONGEST


def _without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
