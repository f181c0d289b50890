"""Which envelope each trial trains in, and how many lanes share a tile.

An accelerator gets the whole swarm in one envelope and one `vmap`. A CPU core gets one particle at
a time, which fits its cache, in envelopes as tight as are worth their compilation. A plan depends on
the work alone, never on a clock or a cache, so the same call always rounds the same way.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from jaxpso.training.learner import Learner, Trial
from jaxpso.training.shapes import ACTIVATIONS
from jaxpso.training.trainer import Trainer

# One CPU core, in seconds. Only the ratios matter to a plan.
COMPILE = 1.5
PASS = 6e-6
MULTIPLY_ADD = 8e-11  # of the forward pass, its share of the backward pass included
WEIGHT = 1e-9

MICRO_BATCHES = (16, 32, 64)
CANDIDATES = 400
BYTES_PER_WEIGHT = 4 * 12  # parameters, moments, gradients and kept copies, in and out


def example_seconds(trainer: Trainer, batch_size: int) -> float:
    """One core's estimated time to train on one example."""
    multiply_adds, weights = trainer.learner.cost()
    each_pass = PASS + weights * WEIGHT / 2 + trainer.micro_batch * multiply_adds * MULTIPLY_ADD
    return (math.ceil(batch_size / trainer.micro_batch) * each_pass + weights * WEIGHT) / batch_size


def seconds(trainer: Trainer, trial: Trial) -> float:
    """One core's estimated time for a trial that does not stop early."""
    lane = trial.lane
    return example_seconds(trainer, lane.batch_size) * lane.epoch_size * lane.epochs


@dataclasses.dataclass(frozen=True)
class Plan:
    """The programs that a job may compile.

    Attributes:
        trainers: The envelopes, each with its micro-batch.
        tiled: One lane to a tile, as suits a CPU. Otherwise the lanes on a device share one `vmap`.
        exact: Give every trial its own envelope, because any padding would cost more than compiling.
    """

    trainers: tuple[Trainer, ...]
    tiled: bool
    exact: bool = False

    @classmethod
    def make(cls, sample: Sequence[Trial], *, count: int, tiled: bool) -> "Plan":
        """Plan for `count` trials that resemble `sample`."""
        families = defaultdict(list)
        for trial in sample:
            families[_family(trial.learner)].append(trial)
        trainers = []
        for trials in families.values():
            widest = _holding([trial.learner for trial in trials])
            micro = _micro_batch(min(trial.lane.batch_size for trial in trials))
            trainer = Trainer(widest, widest.whole_batch or micro)
            trainers.append(trainer if tiled else dataclasses.replace(trainer, valid_batch=512, unroll=1))
        if not tiled:
            return cls(tuple(trainers), tiled)
        widest_only = cls(tuple(trainers), tiled)
        if np.median([widest_only._padding(trial) for trial in sample]) > 2 * COMPILE:
            return dataclasses.replace(widest_only, exact=True)
        for widest_trainer, trials in zip(widest_only.trainers, families.values(), strict=True):
            trainers += _specialise(widest_trainer, trials, count / len(sample))
        return cls(tuple(trainers), tiled)

    def extended(self, trials: Sequence[Trial]) -> "Plan":
        """The plan with its own envelope for each trial whose padding would cost more than compiling."""
        own = [_exact(trial) for trial in trials if self.tiled and self._padding(trial) > 2 * COMPILE]
        return dataclasses.replace(self, trainers=(*self.trainers, *own))

    def assign(self, trial: Trial) -> Trainer:
        """The cheapest envelope that holds a trial."""
        if self.exact:
            return _exact(trial)
        holding = [trainer for trainer in self.trainers if _holds(trainer.learner, trial.learner)]
        if not holding:
            wider = Trial(self.widest(trial.learner), trial.lane._replace(batch_size=1))
            return Plan.make([wider], count=0, tiled=self.tiled).trainers[0]
        return min(holding, key=lambda trainer: example_seconds(trainer, trial.lane.batch_size))

    def widest(self, learner: Learner) -> Learner:
        """The envelope that holds `learner`, and all of its kind that were planned for."""
        return _holding([learner, *(one.learner for one in self.trainers if _family(one.learner) == _family(learner))])

    def tile(self, trainer: Trainer, lanes: int, memory: float) -> int:
        """Lanes in a tile, for a device with `lanes` to train and `memory` bytes to spend."""
        if self.tiled:
            return 1
        learner = trainer.learner
        each = learner.cost()[1] * BYTES_PER_WEIGHT + 4 * learner.activations() * trainer.valid_batch
        parts = math.ceil(lanes / max(memory // each, 1))
        return math.ceil(lanes / parts)

    def _padding(self, trial: Trial) -> float:
        """The seconds that a trial would save in its own envelope."""
        return seconds(self.assign(trial), trial) - seconds(_exact(trial), trial)


def _micro_batch(batch_size: int) -> int:
    return max(size for size in MICRO_BATCHES if size <= max(batch_size, MICRO_BATCHES[0]))


def _exact(trial: Trial) -> Trainer:
    """A trial's own trainer, with the largest micro-batch that holds few activations and leaves least padding."""
    most = max(ACTIVATIONS / trial.learner.activations(), MICRO_BATCHES[0])
    sizes = [size for size in MICRO_BATCHES if size <= most]
    micro = min(reversed(sizes), key=lambda size: -trial.lane.batch_size % size)
    return Trainer(trial.learner, trial.learner.whole_batch or micro, valid_batch=sizes[-1])


def _family(learner: Learner) -> Learner:
    return learner.with_sizes(())


def _holding(learners: Sequence[Learner]) -> Learner:
    return learners[0].with_sizes(np.max([learner.sizes for learner in learners], axis=0))


def _holds(outer: Learner, inner: Learner) -> bool:
    return _family(outer) == _family(inner) and all(np.greater_equal(outer.sizes, inner.sizes))


def _specialise(widest: Trainer, trials: Sequence[Trial], repeats: float) -> list[Trainer]:
    """Add, one at a time, the tighter envelope that saves most, while it saves more than it costs to compile."""
    now = np.array([seconds(widest, trial) for trial in trials]) * repeats
    if now.sum() < 2 * COMPILE:
        return []
    # Each candidate is tight in a few sizes, where it copies some trial, and the widest in the rest.
    sizes, random = np.array([trial.learner.sizes for trial in trials]), np.random.default_rng(0)
    shape = CANDIDATES, sizes.shape[1]
    tight = random.random(shape) < random.random((CANDIDATES, 1))
    drawn = np.where(tight, np.take_along_axis(sizes, random.integers(len(sizes), size=shape), 0), sizes.max(0))
    micros = [widest.micro_batch] if widest.learner.whole_batch else MICRO_BATCHES
    envelopes = dict.fromkeys(map(tuple, [*drawn, *sizes[:CANDIDATES]]))
    candidates = [Trainer(widest.learner.with_sizes(one), micro) for one in envelopes for micro in micros]

    examples = np.array([trial.lane.epoch_size * trial.lane.epochs for trial in trials]) * repeats
    batch_sizes, batch_of = np.unique([trial.lane.batch_size for trial in trials], return_inverse=True)
    costs = np.array([[example_seconds(one, size) for size in batch_sizes.tolist()] for one in candidates])
    fits = np.array([(sizes <= one.learner.sizes).all(1) for one in candidates])
    costs = np.where(fits, costs[:, batch_of] * examples, np.inf)

    chosen = []
    while (savings := np.maximum(now - costs, 0).sum(1)).max() > COMPILE:
        chosen.append(candidates[savings.argmax()])
        now = np.minimum(now, costs[savings.argmax()])
    return chosen
