"""The linear forecast: a mix of ridge regressions, chosen on rolling folds."""

from jaxpso.series.linear.mix import Linear, Menu
from jaxpso.series.linear.path import LinearPath

__all__ = ["Linear", "LinearPath", "Menu"]
