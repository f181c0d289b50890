"""Training many networks at once, on any device. Nothing here knows what is being learned."""

from jaxpso.training.learner import Lane, Learner, Trial
from jaxpso.training.plan import Plan
from jaxpso.training.runner import Outcome, Runner

__all__ = ["Lane", "Learner", "Outcome", "Plan", "Runner", "Trial"]
