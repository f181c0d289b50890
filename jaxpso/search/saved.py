"""Loading a saved result or model."""

from typing import Any

from jaxpso import storage
from jaxpso.reading import Reading
from jaxpso.search.result import Result
from jaxpso.series.axis import Step
from jaxpso.series.columns import Covariate
from jaxpso.series.linear import Linear
from jaxpso.series.linear.ridge import Ridge
from jaxpso.series.linear.view import View
from jaxpso.series.panel import Scaling
from jaxpso.series.schema import Schema
from jaxpso.tasks.base import Conclusion
from jaxpso.tasks.forecasting import Forecaster
from jaxpso.tasks.forecasting.examples import Describer
from jaxpso.tasks.forecasting.intervals import Intervals
from jaxpso.tasks.forecasting.learner import ForecastLearner
from jaxpso.tasks.forecasting.predictor import Members, Predictor
from jaxpso.tasks.forecasting.scoring import Backtest

# The names and fields of these classes are the saved format. To change one, raise storage.FORMAT and migrate.
CLASSES = (
    *(Result, Conclusion, Backtest, Forecaster, Intervals),
    *(Schema, Reading, Step, Covariate, Scaling),
    *(Predictor, Linear, View, Ridge, Describer, Members, ForecastLearner),
)


def load(path: storage.PathLike) -> Any:
    """Load the result or model that `save` wrote to a folder. No code from the folder is run."""
    return storage.load(path, CLASSES)
