"""Regression and classification on tables, sequences and images."""

from jaxpso.tasks.supervised.classification import Classification
from jaxpso.tasks.supervised.model import Estimator
from jaxpso.tasks.supervised.regression import Regression
from jaxpso.tasks.supervised.task import Supervised

__all__ = ["Classification", "Estimator", "Regression", "Supervised"]
