"""Loading a saved result or model."""

from typing import Any

import numpy as np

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
from jaxpso.tasks.supervised.image_learner import ImageLearner
from jaxpso.tasks.supervised.inputs import Inputs
from jaxpso.tasks.supervised.learner import SupervisedLearner
from jaxpso.tasks.supervised.pixels import Pixels

# The names and fields of these classes are the saved format. To change one, raise storage.FORMAT and migrate.
CLASSES = (
    *(Result, EpochBudget, Conclusion, Backtest, Forecaster, Intervals),
    *(Schema, Reading, Step, Covariate, Scaling),
    *(Predictor, Linear, View, Ridge, Describer, Members, ForecastLearner),
    *(Estimator, Inputs, Pixels, SupervisedLearner, ImageLearner, Parts, OwnNetwork, Call),
)


def load(path: storage.PathLike, *, model: Any = None) -> Any:
    """Load the result or model that `save` wrote to a folder. No code from the folder is run.

    Code is not saved either, so to predict with a Flax model of your own, pass it again as `model`.
    """
    classes: dict[str, Any] = {cls.__name__: cls for cls in CLASSES}
    saved = storage.load(path, classes | {"Code": lambda: Code(model)})
    if model is not None:
        _check_same(saved.model if isinstance(saved, Result) else saved)
    return saved


def _check_same(trained: Any) -> None:
    if getattr(trained, "probe", None) is None:
        raise ValueError("This was not trained with a model of your own. Load it without model.")
    advice = "Pass the same module, with the same settings, as when it was trained."
    try:
        outputs = trained.sample()
    except Exception as error:  # a user's code may raise anything
        raise ValueError(f"The saved weights do not fit this model ({type(error).__name__}). {advice}") from error
    if not np.allclose(outputs, trained.probe, rtol=1e-2, atol=1e-2):
        raise ValueError(f"This model gives other outputs than the saved one did. {advice}")
