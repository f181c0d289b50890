"""Regression and classification on tables and sequences."""

from jaxpso.tasks.supervised.model import Estimator
from jaxpso.tasks.supervised.task import Classification, Regression, Supervised

__all__ = ["Classification", "Estimator", "Regression", "Supervised"]
