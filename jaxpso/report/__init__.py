"""Plots and the HTML page, from a result. Matplotlib loads with the first plot."""
