"""A user's own Flax model, linen or NNX, as pure functions."""

import dataclasses
import inspect
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import hashing
from jaxpso.codec import Unsaved

REQUIRED = inspect.Parameter.empty
_MODES = {"train": True, "training": True, "is_training": True, "deterministic": False, "use_running_average": False}


def keywords(builder: Any) -> dict[str, Any]:
    """What a module, its class or a function takes by name, with each default or `REQUIRED`."""
    if isinstance(builder, nn.Module):
        found = {field.name: getattr(builder, field.name) for field in dataclasses.fields(builder) if field.init}
    else:
        named = _signature(builder).values()
        found = {one.name: one.default for one in named if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
    return {name: default for name, default in found.items() if name not in ("self", "parent", "name", "rngs")}


def _signature(builder: Any) -> Mapping[str, inspect.Parameter]:
    """NNX's metaclass hides a class's own signature."""
    return inspect.signature(builder.__init__ if inspect.isclass(builder) else builder).parameters


def is_traced(value: Any) -> bool:
    return isinstance(value, numbers.Real | jax.Array) and not isinstance(value, bool)


@dataclasses.dataclass(frozen=True)
class Code:
    """A user's callable, equal only to itself. Code is never saved, so after loading it may be absent."""

    function: Any = dataclasses.field(default=None, metadata={"saved": False})

    def __hash__(self) -> int:
        return id(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self.function is other.function


@dataclasses.dataclass(frozen=True)
class Call:
    """A user's builder, called with static keywords of its own and traced ones from a lane."""

    code: Code
    static: tuple[tuple[str, Any], ...] = ()
    traced: tuple[str, ...] = ()

    @classmethod
    def of(cls, builder: Any, params: Mapping[str, Any], static: Collection[str]) -> "Call":
        """Give `builder` those of `params` that it takes. Numbers are traced, unless they are `static`."""
        names = sorted(keywords(builder).keys() & params.keys())
        traced = tuple(name for name in names if is_traced(params[name]) and name not in static)
        fixed = {name: params[name] for name in names if name not in traced}
        return cls(Code(builder), tuple((n, tuple(v) if isinstance(v, list) else v) for n, v in fixed.items()), traced)

    def __call__(self, hyper: Mapping[str, Any], **more: Any) -> Any:
        builder = self.code.function
        if builder is None:
            raise ValueError("This model's code is not saved with it. Load it with jaxpso.load(path, model=YourModel).")
        build: Callable[..., Any] = builder.clone if isinstance(builder, nn.Module) else builder
        # A function among the parameters is saved as its name, and the builder given to `load` must supply it.
        static = {name: value for name, value in self.static if not isinstance(value, Unsaved)}
        return build(**static, **{name: hyper[name] for name in self.traced}, **more)


@dataclasses.dataclass(frozen=True)
class OwnNetwork:
    """Pure `init` and `apply` for whatever module `build` returns."""

    build: Call

    def init(self, key: jax.Array, x: jax.Array, hyper: Mapping[str, Any]) -> tuple[Any, Any]:
        """First parameters, and other state such as batch statistics."""
        module = self._module(hyper, key)
        if isinstance(module, nn.Module):
            variables = dict(module.init({"params": key, "dropout": key}, x, **_mode(module, train=False)))
            variables.pop("intermediates", None)
            return variables.pop("params"), variables
        return _nnx_state(module)

    def apply(self, params: Any, state: Any, x: jax.Array, hyper: Mapping[str, Any], noise: Any) -> tuple[Any, Any]:
        """The outputs and the next state. A random word [B] for each example, `noise`, means training."""
        if noise is None:
            return self._apply(params, state, x, hyper, np.uint32(0), train=False)
        if jax.tree.leaves(state):
            return self._apply(params, state, x, hyper, noise[0], train=True)

        # A key for each example makes its dropout the same in a micro-batch of any size.
        def one(example: jax.Array, word: jax.Array) -> jax.Array:
            return self._apply(params, state, example[None], hyper, word, train=True)[0][0]

        return jax.vmap(one)(x, noise), state

    def _module(self, hyper: Mapping[str, Any], key: jax.Array) -> Any:
        builder = self.build.code.function
        if builder is None or isinstance(builder, nn.Module) or "rngs" not in _signature(builder):
            return self.build(hyper)
        from flax import nnx

        return self.build(hyper, rngs=nnx.Rngs(key))

    def _apply(self, params: Any, state: Any, x: jax.Array, hyper: Any, seed: Any, *, train: bool) -> tuple[Any, Any]:
        key = hashing.to_key(seed)
        module = self._module(hyper, key)
        if isinstance(module, nn.Module):
            variables, rngs = {"params": params, **state}, {"dropout": key, "params": key}
            y, changed = module.apply(variables, x, rngs=rngs, mutable=list(state), **_mode(module, train=train))
            return y, dict(changed)
        from flax import nnx

        # The module was built only for its structure: XLA drops the weights that it drew.
        for variable, value in zip(_nnx_variables(module), [*params, *state], strict=True):
            variable.set_value(jnp.asarray(value))
        assert isinstance(module, nnx.Module)
        (module.train if train else module.eval)()
        return module(x, **_mode(module, train=train)), _nnx_state(module)[1]  # type: ignore[operator]


def _mode(module: Any, *, train: bool) -> dict[str, Any]:
    """The flags by which this module's call tells training from evaluation."""
    taken = inspect.signature(module.__call__).parameters
    return {name: train == means_training for name, means_training in _MODES.items() if name in taken}


def _nnx_variables(module: Any) -> list[Any]:
    """A module's parameters, then its other variables but for its random streams."""
    from flax import nnx

    if not isinstance(module, nnx.Module):
        raise ValueError(f"model must build a Flax module, linen or NNX, but it gave {type(module).__name__}.")
    nodes = [node for _, node in nnx.iter_graph(module) if isinstance(node, nnx.Variable)]
    kept = [node for node in nodes if not isinstance(node, nnx.RngState) and node.get_value() is not None]
    return sorted(kept, key=lambda node: not isinstance(node, nnx.Param))


def _nnx_state(module: Any) -> tuple[list[Any], list[Any]]:
    from flax import nnx

    variables = _nnx_variables(module)
    count = sum(isinstance(one, nnx.Param) for one in variables)
    values = [one.get_value() for one in variables]
    return values[:count], values[count:]
