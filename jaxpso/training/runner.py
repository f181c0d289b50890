"""Run a list of trials: group them into tiles by the plan, and advance each tile to its end."""

import dataclasses
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxpso.training import devices as placing
from jaxpso.training import hosts
from jaxpso.training.learner import Lane, Trial
from jaxpso.training.plan import BYTES_PER_WEIGHT, Plan, example_seconds, seconds
from jaxpso.training.trainer import State, Trainer, active

KEPT_BYTES = 2**31
SECONDS_PER_CALL = 0.5  # between chances to stop
ACCELERATOR_STEPS = 50  # in a tile's first call; the clock sets the rest, and changes no result


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How one trial ended.

    Attributes:
        score: The kept epoch's validation error; infinite if no epoch had a finite one.
        epochs: Epochs trained.
        kept_epoch: The epoch whose weights were kept.
        finished: False if the runner was told to stop first.
        state: The lane's state on the host, if it was asked for.
        weights: With the state, the kept epoch's parameters by layer, and its other state.
    """

    score: float = math.inf
    epochs: int = 0
    kept_epoch: int = 0
    finished: bool = False
    state: Any = None
    weights: Any = None

    @property
    def sound(self) -> bool:
        """Whether a trial whose state was kept ran to its end, with finite weights."""
        return self.finished and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.weights))

    def rewound(self) -> "Outcome":
        """An unfinished trial that resumes from this one's kept epoch, with the optimiser's last state."""
        weights, record, (params, state) = self.state
        weights = weights._replace(params=params, average=None if weights.average is None else params, state=state)
        record = record._replace(epoch=record.kept_epoch, stopped=np.False_)
        return Outcome(state=State(weights, record, self.state.kept))


class Runner:
    """Trains trials on one set of data.

    Args:
        data: The arrays that the learners gather from.
        sample: Trials like those to come, from which the envelopes are planned.
        count: About how many trials will come.
        devices: The devices to shard over.
        tiled: Overrides the choice between a CPU's plan and an accelerator's.
        should_stop: Asked about twice a second. Each process has its own answer.
    """

    def __init__(
        self,
        data: Any,
        sample: Sequence[Trial],
        *,
        count: int,
        devices: Any = None,
        tiled: bool | None = None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.devices = placing.resolve(devices)
        self.workers = placing.workers(self.devices)
        tiled = self.devices[0].platform == "cpu" if tiled is None else tiled
        self.plan = Plan.make(sample, count=count, tiled=tiled)
        self.data = placing.replicate(data, self.devices)
        self.should_stop = should_stop
        self._widest: dict[Trainer, int] = {}  # lanes on a device, where more have run out of memory

    def use(self, data: Any) -> None:
        """Train on other data from now on. Data of the same shapes reuses the programs."""
        self.data = placing.replicate(data, self.devices)

    def specialise(self, trials: Sequence[Trial]) -> None:
        """Give these trials, and any like them from now on, envelopes of their own where that repays compiling."""
        self.plan = self.plan.extended(trials)

    def can_keep(self, trials: Sequence[Trial]) -> bool:
        """Whether the states of these trials are few enough to hold on the host."""
        return sum(self.plan.assign(trial).learner.cost()[1] for trial in trials) * BYTES_PER_WEIGHT < KEPT_BYTES

    def train(
        self,
        trials: Sequence[Trial],
        *,
        keep: bool = False,
        resume: Sequence[Outcome] | None = None,
        essential: int = 0,
    ) -> list[Outcome]:
        """Train every trial to its end, or until `should_stop`.

        `keep` returns the states, and `resume` goes on from kept ones; without them, training starts again and
        comes to the same. The first `essential` trials do not stop before they have a score. Each process trains
        its share, and gets every outcome.
        """
        earlier, trainers = list(resume or [Outcome()] * len(trials)), list(map(self.plan.assign, trials))
        costs = list(map(seconds, trainers, trials))

        def train_share(share: list[int]) -> list[Outcome]:
            outcomes, abandoned = earlier.copy(), threading.Event()

            def run(trainer: Trainer, width: int, members: list[int]) -> None:
                def stopping(scored: bool) -> bool:
                    return abandoned.is_set() or ((scored or min(part) >= essential) and self.should_stop())

                while members:
                    width = min(width, self._widest.get(trainer, width))
                    part = members[: width * len(self.devices)]
                    states = [earlier[i].state for i in part] if earlier[part[0]].state else None
                    try:
                        ended = self._run(trainer, width, [trials[i].lane for i in part], states, keep, stopping)
                    except Exception as error:
                        self._widest[trainer] = placing.halved(width, error)
                        continue
                    members = members[len(part) :]
                    for index, outcome in zip(part, ended, strict=False):
                        outcomes[index] = outcome

            with ThreadPoolExecutor(self.workers) as pool:
                try:
                    tiles = self._tiles([(trainers[i], costs[i], i) for i in share])
                    for job in [pool.submit(run, *tile) for tile in tiles]:
                        job.result()
                finally:
                    abandoned.set()
            return [outcomes[i] for i in share]

        return hosts.divide(costs, train_share)

    def _tiles(self, share: Sequence[tuple[Trainer, float, int]]) -> list[tuple[Trainer, int, list[int]]]:
        """Each dispatch's trainer, lanes on a device, and trials, from each trial's trainer, cost and index."""
        groups = defaultdict(list)
        for trainer, cost, index in share:
            groups[trainer].append((cost, index))
        ranked = []
        for trainer, members in groups.items():
            members.sort(reverse=True)
            # Where the groups' sizes vary from call to call, powers of two bound the number of programs.
            lanes = len(members) if len(groups) == 1 else 1 << (len(members) - 1).bit_length()
            width = self.plan.tile(trainer, math.ceil(lanes / len(self.devices)), placing.memory(self.devices))
            for first in range(0, len(members), width * len(self.devices)):
                part = members[first : first + width * len(self.devices)]
                ranked.append(((first > 0, -part[0][0]), (trainer, width, [index for _, index in part])))
        # Each program's first tile leads, so that threads compile side by side; then the longest go first.
        return [tile for _, tile in sorted(ranked, key=lambda pair: pair[0])]

    def _run(
        self,
        trainer: Trainer,
        width: int,
        members: list[Lane],
        states: list[State] | None,
        keep: bool,
        stopping: Callable[[bool], bool],
    ) -> list[Outcome]:
        if stopping(False):
            return []
        count = len(self.devices)
        idle = count * width - len(members)

        def deal(*leaves: Any) -> np.ndarray:
            """Deal lanes, sorted by cost, round the devices: [devices, width, ...]."""
            stacked = np.stack(leaves)
            return stacked.reshape(width, count, *stacked.shape[1:]).swapaxes(0, 1)

        padded = [*members, *[members[0]._replace(epochs=0)] * idle]
        lanes = jax.tree.map(deal, *(lane.as_arrays() for lane in padded))
        program = placing.program(trainer, self.devices, self.data, lanes)
        state = jax.tree.map(deal, *states, *states[:1] * idle) if states else program.start(self.data, lanes)
        steps = self._steps(trainer, members[0])
        while True:
            began = time.monotonic()
            state = program.advance(self.data, lanes, state, np.full(count, steps, np.int32))
            record = jax.tree.map(np.array, state.record)
            running = active(lanes, record)
            if not running.any() or stopping(np.isfinite(record.score[running]).all()):
                break
            steps = math.ceil(steps * SECONDS_PER_CALL / max(time.monotonic() - began, SECONDS_PER_CALL / 8))
        state = jax.tree.map(np.array, state) if keep else None
        return [_outcome(trainer, record, running, state, divmod(i, count)[::-1]) for i in range(len(members))]

    def _steps(self, trainer: Trainer, lane: Lane) -> int:
        if not self.plan.tiled:
            return ACCELERATOR_STEPS
        return math.ceil(SECONDS_PER_CALL / (example_seconds(trainer, lane.batch_size) * lane.batch_size))


def _outcome(
    trainer: Trainer, record: Any, running: np.ndarray, state: State | None, place: tuple[int, ...]
) -> Outcome:
    state = jax.tree.map(lambda leaf: leaf[place], state)
    return Outcome(
        score=float(record.score[place]),
        epochs=int(record.epoch[place]),
        kept_epoch=int(record.kept_epoch[place]),
        finished=not running[place],
        state=state,
        weights=state and (trainer.learner.layers(state.kept[0]), state.kept[1]),
    )
