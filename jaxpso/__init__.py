"""Tune convolutional networks by particle swarm optimisation, with the whole swarm training at once."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that the command line and `jaxpso.PSO` do not wait for Flax and pandas.
_HOMES = {
    "Choice": "space",
    "Classification": "tasks.supervised",
    "Dropout": "models",
    "Float": "space",
    "Forecasting": "tasks.forecasting",
    "Int": "space",
    "MaskedConv": "models",
    "MaskedDense": "models",
    "PSO": "pso",
    "Regression": "tasks.supervised",
    "Result": "search.result",
    "Space": "space",
    "bench": "benchmark.sweep",
    "dropout": "models",
    "estimate": "search.estimate",
    "evaluate": "search.direct",
    "fit": "search.direct",
    "fit_by_swarm": "search.weights",
    "load": "search.saved",
    "minimize": "search.pure",
    "objective": "search.objective",
    "optimize": "search.optimize",
    "read_series": "reading",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from jaxpso.benchmark.sweep import bench as bench
    from jaxpso.models import Dropout as Dropout
    from jaxpso.models import MaskedConv as MaskedConv
    from jaxpso.models import MaskedDense as MaskedDense
    from jaxpso.models import dropout as dropout
    from jaxpso.pso import PSO as PSO
    from jaxpso.reading import read_series as read_series
    from jaxpso.search.direct import evaluate as evaluate
    from jaxpso.search.direct import fit as fit
    from jaxpso.search.estimate import estimate as estimate
    from jaxpso.search.objective import objective as objective
    from jaxpso.search.optimize import optimize as optimize
    from jaxpso.search.pure import minimize as minimize
    from jaxpso.search.result import Result as Result
    from jaxpso.search.saved import load as load
    from jaxpso.search.weights import fit_by_swarm as fit_by_swarm
    from jaxpso.space import Choice as Choice
    from jaxpso.space import Float as Float
    from jaxpso.space import Int as Int
    from jaxpso.space import Space as Space
    from jaxpso.tasks.forecasting import Forecasting as Forecasting
    from jaxpso.tasks.supervised import Classification as Classification
    from jaxpso.tasks.supervised import Regression as Regression


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxpso' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"jaxpso.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
