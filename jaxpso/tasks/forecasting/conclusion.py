"""From the search's best parameters to a tested forecaster.

1. The finalists and the untuned network are trained in full on the training rows.
2. The validation rows say how much of each finalist's correction to take.
3. That model and the baselines are scored on the test rows.
4. The linear mix and the networks learn from every row.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxpso.series import blend
from jaxpso.series.panel import thin
from jaxpso.series.splits import Fold
from jaxpso.tasks.base import NO_WINNER, UNFINISHED, Conclusion, Params, Seeds
from jaxpso.tasks.forecasting.intervals import Intervals
from jaxpso.tasks.forecasting.learner import own_terms
from jaxpso.tasks.forecasting.model import Forecaster
from jaxpso.tasks.forecasting.predictor import Members, Predictor
from jaxpso.tasks.forecasting.scoring import Scorer, naive
from jaxpso.tasks.forecasting.stage import Part, Stage
from jaxpso.training import Outcome, Runner, Trial

if TYPE_CHECKING:
    from jaxpso.tasks.forecasting.task import Forecasting

FINAL_EXAMPLES = 32_768  # in an epoch; each epoch draws afresh from every row
FINAL_TOTAL = 2**20  # examples in all epochs, unless final_epochs is given
REFIT_TOTAL = 2**18  # the most further examples, from every row
FINAL_VALIDATION = 4096
SCORED_TERMS = 2**23
NETWORK_EXAMPLES = 100  # with fewer, a network can only learn noise
NETWORK_HORIZONS = 30  # end to end in the training rows; with fewer, it learns those episodes by heart
LUCK = 0.01  # the share of the validation error that choosing on it gains by chance


@dataclasses.dataclass(frozen=True)
class Network:
    """A network trained on one fold."""

    params: Params
    seeds: Seeds
    trial: Trial
    outcome: Outcome


def conclude(
    task: "Forecasting", runner: Runner, ranked: Sequence[Params], baseline: Params | None, seed: int, eligible: bool
) -> Conclusion:
    dataset, panel, parts = task.dataset, task.dataset.panel, task.stage.parts
    places = 1 if task.plain or _too_short(task) else task.ensemble
    # Short trials favour what learns fast, so the untuned network, which is trained anyway, takes one of the places.
    joins = eligible and places > 1
    best = _different(ranked, places)[: places - joins]
    configs = {f"finalist {place + 1}" if place else "tuned": params for place, params in enumerate(best)}
    configs |= {"untuned": baseline} if baseline else {}
    trained = dict(zip(configs, _train(task, runner, list(configs.values()), seed), strict=True))
    curves = task.curves({name: folds[-1].outcome for name, folds in trained.items()})
    usable = {name: folds for name, folds in trained.items() if all(np.isfinite(one.outcome.score) for one in folds)}
    untuned = usable.get("untuned", []) if joins else usable.pop("untuned", [])
    networks = list(usable.values())
    if task.plain and not networks:
        raise ValueError(NO_WINNER)

    held_out = [
        _predictor(task, runner, part.predictor, [folds[i] for folds in networks]) for i, part in enumerate(parts)
    ]
    validation = [
        _Sample(task, predictor, thin(np.sort(part.valid), FINAL_VALIDATION), part.fold.end)
        for predictor, part in zip(held_out, parts, strict=True)
    ]
    shares = np.ones(1) if task.plain else _shares(task, validation, len(networks))

    origins, end = dataset.scorable(dataset.split.valid, dataset.split.test), dataset.split.test
    if not (tested := bool(len(origins))):
        origins, end = np.sort(parts[-1].valid), dataset.split.valid
    test = _Sample(task, held_out[-1], thin(origins, SCORED_TERMS // task.horizon), end)
    scorer = Scorer(dataset, test.origins, end, {task.metric: task.custom.metric} if task.custom.metric else {})
    linear = Predictor(parts[-1].predictor.linear or task.linear.fit(dataset.split.train), held_out[-1].describer)
    alone = dataclasses.replace(_predictor(task, runner, parts[-1].predictor, untuned[-1:]), shares=(1.0,))
    tuned = test.forecast(shares)
    scores = scorer.table(
        {
            "tuned": tuned,
            "untuned": test.by(alone) if untuned else None,
            "last value": naive(panel, test.origins, 1),
            "seasonal naive": naive(panel, test.origins, dataset.season),
            "linear": linear(panel, test.origins) if task.plain else test.forecast(0 * shares),
        }
    )

    intervals, backtest = _calibrate(task, [*validation, *[test] * tested], shares), scorer.backtest(tuned)
    del test, scorer, tuned  # the largest arrays, which the refit has no room for

    chosen = [folds[-1] for folds, share in zip(networks, shares, strict=True) if share]
    predictor, undated, remarks = _refit(task, runner, chosen, shares[shares > 0])
    history = {
        id: _tail(frame, dataset.schema.targets, max(predictor.window, undated.window if undated else 2, 8))
        for id, frame in dataset.frames.items()
    }
    model = Forecaster(dataset.schema, predictor, undated, intervals, history, dataset.futures, task.from_array)
    if task.model == "own":
        model = dataclasses.replace(model, probe=model.sample())
    return Conclusion(model, scores, tested, (_composition(task, shares), *remarks), backtest, curves)


class _Sample:
    """A stack's forecasts at some held-out origins, to be combined in any shares."""

    def __init__(self, task: "Forecasting", predictor: Predictor, origins: np.ndarray, end: int) -> None:
        self.panel, self.predictor, self.origins = task.dataset.panel, predictor, origins
        self.base = predictor.base(self.panel, origins)
        self.corrections = predictor.corrections(self.panel, origins, self.base)
        self.truth, self.observed = self.panel.truth(origins, end)

    def forecast(self, shares: np.ndarray) -> np.ndarray:
        predictor = dataclasses.replace(self.predictor, shares=tuple(shares))
        return predictor.combine(self.panel, self.origins, self.base, self.corrections)

    def by(self, other: Predictor) -> np.ndarray:
        """The forecasts of other networks over the same linear forecast."""
        given = self.panel, self.origins, self.base
        return other.combine(*given, other.corrections(*given))

    def own_score(self, task: "Forecasting", shares: np.ndarray) -> float:
        """The total of the user's metric, negated if higher is better, or else of the user's loss."""
        values, own = (self.forecast(shares), self.truth), task.custom.metric or task.custom.loss
        assert own is not None
        unit = self.predictor.describer.unit
        forecast, truth = (
            self.panel.unscale(one, self.origins) if task.custom.metric else one / unit for one in values
        )
        return float(own_terms(own, forecast, truth, self.observed)[0].sum()) * (-1 if task.maximize else 1)


def _tail(frame: pd.DataFrame, targets: Sequence[str], rows: int) -> pd.DataFrame:
    """The rows that a forecast needs: a window before each target's last value, its first row filled in."""
    last = min(np.flatnonzero(frame[name].notna())[-1] for name in targets)
    first = max(last + 1 - rows, 0)
    return pd.concat([frame.iloc[: first + 1].ffill().iloc[-1:], frame.iloc[first + 1 :]])


def _too_short(task: "Forecasting") -> bool:
    dataset = task.dataset
    horizons = dataset.length * len(dataset.frames) / task.horizon
    return len(task.stage.parts[-1].ages) < NETWORK_EXAMPLES or horizons < NETWORK_HORIZONS


def _different(ranked: Sequence[Params], count: int) -> list[Params]:
    """The best of each window and then of each structure, since near-copies add nothing to a mean."""
    chosen: dict[int, None] = {}
    for names in ("window",), ("window", "scaling", "covariates", "blocks"):
        best: dict[Any, int] = {}
        for place, params in enumerate(ranked):
            best.setdefault(tuple(map(params.get, names)), place)
        chosen |= dict.fromkeys(list(best.values())[: count if chosen else (count + 1) // 2])
    return [ranked[place] for place in list(chosen)[:count]]


def _full_trial(task: "Forecasting", params: Params, seeds: Seeds, part: Part) -> Trial:
    learner, lane = task.in_full(task.trial(params, seeds, part))
    size = min(lane.epoch_size, FINAL_EXAMPLES)
    epochs = task.final_epochs or min(lane.epochs, FINAL_TOTAL // size)
    lane = lane._replace(epoch_size=size, epochs=epochs, valid_count=min(lane.valid_count, FINAL_VALIDATION))
    return Trial(learner, lane)


def _train(task: "Forecasting", runner: Runner, configs: Sequence[Params], seed: int) -> list[list[Network]]:
    """Each configuration's network on each fold."""
    parts = task.stage.parts
    jobs = [(params, Seeds.of(seed, index), part) for index, params in enumerate(configs) for part in parts]
    trials = [_full_trial(task, *job) for job in jobs]
    # Only on a long series is a training sure to last, and not to stop early after a few short epochs.
    runner.specialise([trial for trial in trials if trial.lane.epoch_size == FINAL_EXAMPLES])
    ended = zip(jobs, trials, runner.train(trials, keep=True, essential=len(parts) * task.plain), strict=True)
    networks = [Network(params, seeds, trial, outcome) for (params, seeds, _), trial, outcome in ended]
    return [networks[first : first + len(parts)] for first in range(0, len(networks), len(parts))]


def _predictor(task: "Forecasting", runner: Runner, bare: Predictor, networks: Sequence[Network]) -> Predictor:
    if not networks:
        return bare
    trials, weights = [one.trial for one in networks], [one.outcome.weights for one in networks]
    return dataclasses.replace(bare, members=Members.stack(trials, weights, task.data(), runner.plan))


def _shares(task: "Forecasting", validation: Sequence[_Sample], count: int) -> np.ndarray:
    """The part of each network's correction to take. They add up to less than 1 where the gain is in doubt."""
    if not count or _too_short(task):
        return np.zeros(count)
    if task.custom.metric or task.custom.loss:
        choices = [np.zeros(count), np.full(count, 1 / count), *np.eye(count)]
        return min(choices, key=lambda shares: sum(sample.own_score(task, shares) for sample in validation))
    linear = np.concatenate([(one.base - one.truth)[one.observed] for one in validation]).astype(np.float32)
    corrections = np.concatenate([one.corrections[:, one.observed] for one in validation], 1)
    chosen = blend.greedy(np.vstack([linear + corrections, linear]), task.loss, rounds=12)[:count]
    # Validation rows tell good networks apart poorly, so half of the say is shared among all that help.
    helps = (task.loss(linear + corrections / 2).mean(1) < task.loss(linear).mean()) | (chosen > 0)
    shares = (chosen + helps * chosen.sum() / max(helps.sum(), 1)) / 2
    before, after = task.loss(linear).mean(), task.loss(linear + shares @ corrections).mean()
    if not after < before * (1 - LUCK / 4):
        return np.zeros(count)
    # These rows chose the parameters and the epochs too, so a small gain on them may be luck.
    gain, luck = 1 - after / before, max(LUCK, task.horizon**2 / len(linear))
    return shares * gain**2 / (gain**2 + luck**2)


def _calibrate(task: "Forecasting", samples: Sequence[_Sample], shares: np.ndarray) -> Intervals:
    panel, describer = task.dataset.panel, samples[0].predictor.describer
    errors = np.concatenate([np.where(one.observed, one.forecast(shares) - one.truth, np.nan) for one in samples])
    origins = np.concatenate([one.origins for one in samples])
    roughness, target = describer.roughness(panel, origins), panel.target[panel.track[origins]]
    return Intervals.calibrate(errors, roughness, target, describer.targets)


def _refit(
    task: "Forecasting", runner: Runner, chosen: Sequence[Network], shares: np.ndarray
) -> tuple[Predictor, Predictor | None, list[str]]:
    """The model from every row, its stand-in for histories without times, and remarks."""
    dataset, end, remarks = task.dataset, task.dataset.times, []
    bare, undated = task.stage.parts[-1].predictor, None
    if not task.plain:
        last = task.folds[-1]
        path = (
            task.linear
            if last.end == end
            else task.linear_path(Fold(end - (last.end - last.cut), end), task.linear.apart)
        )
        bare = dataclasses.replace(bare, linear=path.fit(end))
        if path.dated or (chosen and any(bare.describer.harmonics)):
            undated = dataclasses.replace(bare, linear=path.fit(end, dated=False))
    if chosen:
        stage = Stage.build(dataset, [Fold(end, end)], [bare], len(task.folds))
        runner.use(stage.data)
        outcomes = _train_again(task, runner, chosen, stage.parts[0])
        if all(outcome.sound for outcome in outcomes):
            chosen = [dataclasses.replace(n, outcome=o) for n, o in zip(chosen, outcomes, strict=True)]
        else:
            remarks.append(UNFINISHED)
    return (
        dataclasses.replace(_predictor(task, runner, bare, chosen), shares=tuple(shares.tolist())),
        undated,
        remarks,
    )


def _train_again(task: "Forecasting", runner: Runner, networks: Sequence[Network], part: Part) -> list[Outcome]:
    """Corrections go on from their best weights, which costs half as much as a new training, or less.

    A network that forecasts alone keeps no running mean of its weights to steady that, and a user's own
    optimiser may have ended its schedule. Those start again.
    """
    goes_on, trials = not task.plain and task.custom.optimizer is None, []
    for network in networks:
        learner, lane = _full_trial(task, network.params, network.seeds, part)
        kept = network.outcome.kept_epoch
        further = min(math.ceil(kept / 2), REFIT_TOTAL // lane.epoch_size) if goes_on else 0
        trials.append(Trial(learner, lane._replace(epochs=kept + further, patience=0)))
    return runner.train(trials, keep=True, resume=[one.outcome.rewound() for one in networks] if goes_on else None)


def _composition(task: "Forecasting", shares: np.ndarray) -> str:
    count = np.count_nonzero(shares)
    if task.plain:
        return "The forecast is the winning network's."
    if count:
        return f"The forecast is a linear model's, corrected by {'one network' if count == 1 else f'{count} networks'}."
    if _too_short(task):
        return "There are too few rows for a network at this horizon, so the forecast is the linear model's."
    return "No network clearly improved on the linear model in validation, so the forecast is the linear model's."
