"""The time axis: the step between rows, the grid that it makes, and the times that come next.

Times are counted in ticks, whole steps from an origin. Steps shorter than a day follow elapsed time; days,
months and opening hours follow the clock on the wall, so that a clock change does not shift them.
"""

from jaxpso.series.axis.grid import on_grid
from jaxpso.series.axis.several import following, off_grid
from jaxpso.series.axis.step import Step, infer_step

__all__ = ["Step", "following", "infer_step", "off_grid", "on_grid"]
