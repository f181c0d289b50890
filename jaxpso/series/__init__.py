"""From a table to arrays: the time axis, scaling, windows and baselines."""
