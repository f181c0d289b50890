"""From a user's file, frame or array to a clean table in time order."""

from jaxpso.reading.options import Reading, Table
from jaxpso.reading.table import load_table, read_series

__all__ = ["Reading", "Table", "load_table", "read_series"]
