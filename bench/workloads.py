"""The speed workloads, which ship with the package for `jaxpso bench`."""

from jaxpso.benchmark.workloads import EPOCHS, TRAINING_SHARE, WORKLOADS

__all__ = ["EPOCHS", "TRAINING_SHARE", "WORKLOADS"]
