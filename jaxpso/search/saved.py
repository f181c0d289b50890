"""Loading a saved result or model."""

from typing import Any

from jaxpso import storage
from jaxpso.models.own import Call, Code, OwnNetwork
from jaxpso.reading import Reading
from jaxpso.search.budget import EpochBudget
from jaxpso.search.result import Result
from jaxpso.series.axis import Step
from jaxpso.series.columns import Covariate
from jaxpso.series.linear import Linear
from jaxpso.series.linear.ridge import Ridge
from jaxpso.series.linear.view import View
from jaxpso.series.panel import Scaling
from jaxpso.series.schema import Schema
from jaxpso.tasks.base import Conclusion
from jaxpso.tasks.custom import Parts
from jaxpso.tasks.forecasting import Forecaster
from jaxpso.tasks.forecasting.examples import Describer
from jaxpso.tasks.forecasting.intervals import Intervals
from jaxpso.tasks.forecasting.learner import ForecastLearner
from jaxpso.tasks.forecasting.predictor import Members, Predictor
from jaxpso.tasks.forecasting.scoring import Backtest
from jaxpso.tasks.supervised import Estimator
from jaxpso.tasks.supervised.inputs import Inputs
from jaxpso.tasks.supervised.learner import SupervisedLearner

# The names and fields of these classes are the saved format. To change one, raise storage.FORMAT and migrate.
CLASSES = (
    *(Result, EpochBudget, Conclusion, Backtest, Forecaster, Intervals),
    *(Schema, Reading, Step, Covariate, Scaling),
    *(Predictor, Linear, View, Ridge, Describer, Members, ForecastLearner),
    *(Estimator, Inputs, SupervisedLearner, Parts, OwnNetwork, Call),
)


def load(path: storage.PathLike, *, model: Any = None) -> Any:
    """Load the result or model that `save` wrote to a folder. No code from the folder is run.

    Code is not saved either, so to predict with a Flax model of your own, pass it again as `model`.
    """
    classes: dict[str, Any] = {cls.__name__: cls for cls in CLASSES}
    return storage.load(path, classes | {"Code": lambda: Code(model)})
