"""A task as a problem for the swarm: positions become trials, and trials become scores."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxpso import checks, hashing
from jaxpso.pso import PSO
from jaxpso.search import budget, cost, fingerprint, saved
from jaxpso.search.loop import FINALISTS
from jaxpso.search.problem import Problem, Scores
from jaxpso.space import Choice, Float, Space, is_dimension
from jaxpso.tasks.base import Conclusion, Params, Seeds, Task
from jaxpso.training import Outcome, Runner, Trial, devices, hosts
from jaxpso.training.trainer import Trainer

FRESH_SEEDS = 3
PLANNED_ITERATIONS = 8  # a constant, so that a longer search compiles no more and begins the same
PLANNED_SAMPLE = 200
RANKED = 300
BUDGET_PARTICLES = 16
DATA = "the data or how it is prepared"
SEARCH, FRESH = 0, 1  # streams of seeds


def task_space(task: Task, overrides: Mapping[str, Any] | None) -> Space:
    """The task's default space with `overrides`, checked at the ends of every dimension."""
    if not isinstance(overrides, Mapping | None):
        raise ValueError(f"space must be a dict from names to dimensions or values, got {overrides!r}.")
    for name in overrides or {}:
        checks.one_of("parameter", name, task.names)
    tree = {**task.space, **(overrides or {})}
    for name, one in tree.items():
        if isinstance(one, Float):
            values = [Space(one).params([unit] * one.size) for unit in (0, 0.37, 1)]
        else:
            values = list(one.values) if isinstance(one, Choice) else [one]
        for value in values:
            try:
                task.complete({name: value})
            except ValueError as error:
                hint = " For a range, use Float, Int or Choice." * isinstance(one, list | tuple | range)
                raise ValueError(f"In space: {error}{hint}") from None
    return Space(tree)


def spread_sample(space: Space) -> np.ndarray:
    """Positions all over the space, from which envelopes are planned. Its corners make them hold everything."""
    random = np.random.default_rng(0).random((PLANNED_SAMPLE, space.size))
    return np.vstack([random, np.zeros(space.size), np.ones(space.size)])


class Tuning(Problem):
    """Scores positions by training them.

    Args:
        repeats: Trainings of each position, whose scores are averaged.
        halving: Drop the worse half of the particles after a quarter of the epochs, and again after half.
    """

    pso = PSO.for_tasks()

    def __init__(
        self,
        task: Task,
        space: Any,
        *,
        particles: int,
        seed: int,
        repeats: int,
        halving: bool,
        device_list: Any,
    ) -> None:
        self.task, self.space, self.particles = task, task_space(task, space), particles
        self.seed, self.repeats, self.halving, self.devices = seed, repeats, halving, devices.resolve(device_list)
        self.metric, self.maximize, self.notes = task.metric, task.maximize, task.notes
        self._halt: Callable[[], bool] = lambda: False

    @functools.cached_property
    def sample(self) -> list[list[Trial]]:
        """The trials of positions all over the space, and of the untuned model."""
        configs = [self.params(position) for position in spread_sample(self.space)]
        configs.append(self.task.baseline(configs[0]))
        return [self.task.trials(params, Seeds.of(0), bounded=True) for params in configs]

    @functools.cached_property
    def runner(self) -> Runner:
        count = self.particles * self.repeats * len(self.sample[0]) * PLANNED_ITERATIONS
        sample = [trial for folds in self.sample for trial in folds]
        return Runner(self.task.data(), sample, count=count, devices=self.devices, should_stop=self._halt)

    def settings(self) -> dict[str, str]:
        task, custom = self.task, self.task.custom
        held = {name.lstrip("_"): value for name, value in fingerprint.fields(task).items()}
        del held["custom"]  # it counts by its parts, below
        held.pop("notes", None)
        own = {"model": custom.model, "optimizer": custom.optimizer, "loss": custom.loss, "metric": custom.metric}
        keywords = [name for kind in type(task).__mro__[:-2] for name in inspect.signature(kind).parameters]
        options = {name: held.pop(name) for name in keywords if name in held}
        options |= {name: value for name, value in own.items() if value is not None} | {"static": custom.static}
        settings = fingerprint.describe({"problem": type(task).__name__, **options, DATA: held})
        if any(value is not None for value in own.values()):
            learner, lane = task.trials(self.params(np.full(self.space.size, 0.5)), Seeds.of(0))[0]
            trainer, lanes = (
                Trainer(learner, learner.whole_batch or 2),
                jax.tree.map(lambda leaf: leaf[None], lane.as_arrays()),
            )
            settings |= fingerprint.code(lambda d, x: trainer.advance(d, x, trainer.start(d, x), 1), task.data(), lanes)
        return settings

    def reload(self, path: Any) -> Any:
        return saved.load(path, model=self.task.custom.model)

    def trainings(self, iterations: int) -> int:
        """All that come before the final training: the search's, the finalists' and those that choose the epochs."""
        beside = (FINALISTS + 1) * FRESH_SEEDS + BUDGET_PARTICLES * bool(self.task.epoch_rule)
        return self.particles * self.repeats * iterations + beside

    def start(self) -> list[Any]:
        return [{name: one for name, one in params.items() if self._holds(name, one)} for params in self.task.start]

    def _holds(self, name: str, value: Any) -> bool:
        try:
            self.space.encode({name: value})
        except ValueError:
            return False
        return is_dimension(self.space.tree[name]) or np.array_equal(self.space.tree[name], value)

    def notice(self, iterations: int) -> str | None:
        return cost.notice(self, iterations)

    def prepare(self) -> None:
        self.runner  # noqa: B018 - the data and the plan are made now
        if self.task.epoch_rule:
            self.epoch_budget = budget.choose(self._scores_by_epoch(), to_the_end=self.task.epoch_rule == "auto")

    def _scores_by_epoch(self) -> Iterator[np.ndarray]:
        groups, outcomes = self.sample[:BUDGET_PARTICLES], None
        for epoch in range(1, self.task.epochs + 1):
            trials = [Trial(one, lane._replace(epochs=epoch, patience=0)) for folds in groups for one, lane in folds]
            outcomes = self.runner.train(trials, keep=True, resume=outcomes, essential=len(trials) * (epoch == 1))
            if not all(outcome.finished for outcome in outcomes):
                return
            # Scores are errors or negated metrics, so the lowest is the best either way.
            yield np.reshape([outcome.score for outcome in outcomes], (len(groups), -1)).mean(1)

    def params(self, position: np.ndarray) -> Params:
        free = [name for name, one in self.space.tree.items() if is_dimension(one)]
        return self.task.within_limits(self.task.complete(self.space.params(position)), free)

    def columns(self, positions: np.ndarray) -> dict[str, Any]:
        rows = [self.params(position) for position in positions]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def stop_when(self, halt: Callable[[], bool]) -> None:
        self._halt = halt

    def score(self, positions: np.ndarray, iteration: int) -> Scores:
        # An iteration's trials share an order of the examples, to steady their comparison. One order for the
        # whole search would let the swarm fit that order's luck.
        seeds = [
            [
                Seeds(
                    hashing.derive(self.seed, SEARCH, iteration, particle, repeat),
                    hashing.derive(self.seed, iteration, repeat),
                )
                for repeat in range(self.repeats)
            ]
            for particle in range(len(positions))
        ]
        return self._train(positions, seeds, halving=self.halving, first=iteration == 0)

    def rescore(self, positions: np.ndarray, round: int) -> np.ndarray:
        seeds = [Seeds.of(self.seed, FRESH, round, repeat) for repeat in range(FRESH_SEEDS)]
        scores = self._train(positions, [seeds] * len(positions))
        return np.where(scores.status == "interrupted", np.nan, scores.value)

    def conclude(self, ranked: np.ndarray) -> Conclusion:
        configs = [self.params(position) for position in ranked[:RANKED]]
        baseline, default = self.task.baseline(configs[0]), self.task.space
        overridden = [name for name, one in self.space.tree.items() if name not in default or one is not default[name]]
        eligible = all(self._holds(name, baseline[name]) for name in overridden)
        return self.task.conclude(self.runner, configs, baseline, self.seed, eligible=eligible)

    def _train(
        self, positions: np.ndarray, seeds: Sequence[Sequence[Seeds]], *, halving: bool = False, first: bool = False
    ) -> Scores:
        """The `first` iteration scores at least one particle, however short the time."""
        groups = [
            [trial for one in own for trial in self.task.trials(params, one, bounded=True)]
            for params, own in zip(map(self.params, positions), seeds, strict=True)
        ]
        epochs = self.epoch_budget.epochs if self.epoch_budget else self.task.epochs
        rungs = sorted({epochs // 4, epochs // 2, epochs} - {0}) if halving else [epochs]
        outcomes: dict[int, list[Outcome]] = {}
        alive, width = list(range(len(groups))), len(groups[0])
        for rung in rungs:
            if outcomes:
                if any(hosts.each(self._halt)):
                    break
                alive = sorted(alive, key=lambda i: _mean_score(outcomes[i]))[: (len(alive) + 1) // 2]
            trials = [Trial(learner, lane._replace(epochs=rung)) for i in alive for learner, lane in groups[i]]
            earlier = [outcome for i in alive for outcome in outcomes.get(i, ())]
            keep = rung < epochs and self.runner.can_keep(trials)
            ended = self.runner.train(trials, keep=keep, resume=earlier, essential=width * first)
            outcomes |= {i: ended[place * width :][:width] for place, i in enumerate(alive)}

        score = np.array([_mean_score(own) for own in outcomes.values()])
        finished = np.array([all(outcome.finished for outcome in own) for own in outcomes.values()])
        pruned = ~np.isin(np.arange(len(groups)), alive)
        status = np.select([~finished, np.isinf(score), pruned], ["interrupted", "diverged", "pruned"], "ok")
        spent = np.array([sum(outcome.epochs for outcome in own) for own in outcomes.values()])
        return Scores(self.task.value(score), status, spent)


def _mean_score(outcomes: Sequence[Outcome]) -> float:
    return float(np.mean([outcome.score for outcome in outcomes]))
