"""Tune convolutional networks by particle swarm optimisation."""
