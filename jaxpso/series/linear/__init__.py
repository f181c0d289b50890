"""The linear forecast: a mix of ridge regressions, chosen on rolling folds."""

from jaxpso.series.linear.mix import Linear, Menu, Recipe, choose, fit

__all__ = ["Linear", "Menu", "Recipe", "choose", "fit"]
