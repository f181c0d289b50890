"""Tune convolutional networks by particle swarm optimisation, with the whole swarm training at once."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that the command line and `jaxpso.PSO` do not wait for Flax and pandas.
_HOMES = {
    "Choice": "space",
    "Float": "space",
    "Forecasting": "tasks.forecasting",
    "Int": "space",
    "PSO": "pso",
    "Result": "search.result",
    "Space": "space",
    "evaluate": "search.direct",
    "fit": "search.direct",
    "load": "search.saved",
    "optimize": "search.optimize",
    "read_series": "reading",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from jaxpso.pso import PSO as PSO
    from jaxpso.reading import read_series as read_series
    from jaxpso.search.direct import evaluate as evaluate
    from jaxpso.search.direct import fit as fit
    from jaxpso.search.optimize import optimize as optimize
    from jaxpso.search.result import Result as Result
    from jaxpso.search.saved import load as load
    from jaxpso.space import Choice as Choice
    from jaxpso.space import Float as Float
    from jaxpso.space import Int as Int
    from jaxpso.space import Space as Space
    from jaxpso.tasks.forecasting import Forecasting as Forecasting


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxpso' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"jaxpso.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
