"""Forecasting the next steps of one or many series."""

from jaxpso.tasks.forecasting.model import Forecaster
from jaxpso.tasks.forecasting.task import Forecasting

__all__ = ["Forecaster", "Forecasting"]
