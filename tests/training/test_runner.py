import dataclasses
import math
import os

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxpso.training import Lane, Learner, Plan, Runner, Trial, devices


@dataclasses.dataclass(frozen=True)
class Walker(Learner):
    """One weight that moves by its learning rate at each step, and is best at `data`. It counts its passes."""

    def cost(self):
        return 1000.0 * self.sizes[0], 1.0

    def init(self, data, hyper, key):
        return jnp.float32(0), jnp.int32(0)

    def optimizer(self, hyper):
        return optax.sgd(hyper["learning_rate"])

    def gather(self, data, hyper, examples):
        return jnp.full(examples.shape, data[0])

    def loss(self, params, state, batch, hyper, noise):
        return jnp.full(batch.shape, -params), jnp.ones_like(batch), state + 1

    def metric(self, params, state, batch, hyper):
        return jnp.abs(batch - params), jnp.ones_like(batch)


BEST = np.array([3.0], np.float32)


def trial(rate, *, size=1, epochs=10, patience=2, examples=32, batch_size=32):
    return Trial(
        Walker((size,)),
        Lane({"learning_rate": rate}, 0, 0, batch_size, 0, examples, examples, 0, 5, epochs, patience),
    )


@pytest.mark.parametrize("tiled", [True, False])
def test_each_particle_stops_on_its_own_and_keeps_its_best_epoch(tiled):
    trials = [
        trial(1.0),
        trial(3.0),
        trial(0.25),
        trial(1.0, patience=0),
        trial(np.nan),
        trial(1.0, patience=4),
    ]
    outcomes = Runner(BEST, trials, count=6, tiled=tiled).train(trials, keep=True)
    assert [(o.epochs, o.kept_epoch, o.score) for o in outcomes] == [
        (5, 3, 0),
        (3, 1, 0),
        (10, 10, 0.5),
        (10, 10, 7),
        (1, 0, np.inf),
        (7, 3, 0),
    ]
    assert [float(o.weights[0]) for o in outcomes[:4]] == [3, 3, 2.5, 10]
    assert outcomes[0].weights[1] * 2 == outcomes[1].state.kept[1] * 6  # other state is kept with the weights


@pytest.mark.parametrize("tiled", [True, False])
def test_kept_states_resume_in_another_company(tiled):
    short = [trial(rate, epochs=2) for rate in (0.125, 0.25, 0.5)]
    runner = Runner(BEST, short, count=3, tiled=tiled)
    first = runner.train(short, keep=True)
    resumed = runner.train([trial(0.25, epochs=6)], resume=first[1:2])
    assert resumed == runner.train([trial(0.25, epochs=6)])
    assert resumed[0].score == 1.5


@pytest.mark.parametrize("tiled", [True, False])
def test_a_trial_that_stopped_early_goes_on_from_its_best_epoch(tiled):
    runner = Runner(BEST, [trial(1.0)], count=1, tiled=tiled)
    rewound = runner.train([trial(1.0)], keep=True)[0].rewound()  # from a weight of 5, two epochs past its best
    (again,) = runner.train([trial(0.25, epochs=5, patience=0)], keep=True, resume=[rewound])
    assert (again.epochs, again.weights[0]) == (5, 3.5)
    runner.should_stop = lambda: True
    assert not runner.train([trial(0.25, epochs=5)], keep=True, resume=[rewound])[0].sound


def test_a_runner_that_is_told_to_stop_leaves_a_trial_unfinished():
    endless = [trial(1e-9, epochs=10**5, patience=0, examples=10**6)]
    runner = Runner(BEST, endless, count=1)
    answers = iter([False, True])
    runner.should_stop = lambda: next(answers)
    assert not runner.train(endless)[0].finished


def test_a_plan_specialises_only_where_that_repays_a_compilation():
    trials = [trial(1.0, size=size, examples=1000) for size in (10, 100)]
    assert len(Plan.make(trials, count=2, tiled=True).trainers) == 1
    assert len(Plan.make(trials, count=10_000, tiled=False).trainers) == 1
    plan = Plan.make(trials, count=10_000, tiled=True)
    assert [plan.assign(trial(1.0, size=size)).learner.sizes[0] for size in (5, 10, 11, 200)] == [
        10,
        10,
        100,
        200,
    ]


def test_only_a_long_trial_on_a_cpu_is_given_its_own_envelope():
    short, long = trial(1.0, size=20, examples=1000), trial(1.0, size=10, examples=10**6)
    for tiled, sizes in (True, [100, 10]), (False, [100, 100]):
        plan = Plan.make([trial(1.0, size=100)], count=1, tiled=tiled).extended([short, long])
        assert [plan.assign(one).learner.sizes[0] for one in (short, long)] == sizes


FULL = jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.")


@pytest.fixture
def widths(monkeypatch):
    """The lanes of each tile that is tried, on a device that has room for only `widths[0]`."""
    widths, program = [math.inf], devices.program

    def limited(trainer, placed, data, lanes):
        widths.append(lanes.epochs.shape[1])
        if widths[-1] > widths[0]:
            raise FULL
        return program(trainer, placed, data, lanes)

    monkeypatch.setattr(devices, "program", limited)
    return widths


def test_ten_thousand_particles_run_in_parts_within_the_devices_memory(monkeypatch, widths):
    rates = np.arange(10_000) / 4096
    trials = [trial(rate, epochs=1) for rate in rates]
    monkeypatch.setattr(devices, "memory", lambda _: 2**30)  # each lane is reckoned at half a megabyte
    outcomes = Runner(BEST, trials[:1], count=1, devices=1, tiled=False).train(trials)
    assert widths[1:] == [2000] * 5
    np.testing.assert_allclose([outcome.score for outcome in outcomes], 3 - rates, rtol=1e-5)


def test_running_out_of_memory_halves_the_part_for_good(widths):
    trials, widths[0] = [trial(rate / 8, epochs=1) for rate in range(11)], 3
    runner = Runner(BEST, trials, count=11, devices=1, tiled=False)
    for _ in range(2):
        assert [outcome.score for outcome in runner.train(trials)] == [3 - rate / 8 for rate in range(11)]
    assert widths[1:] == [11, 6, *[3] * 8]
    widths[0] = 0
    with pytest.raises(ValueError, match="One particle alone does not fit"):
        runner.train(trials)


def test_trials_whose_states_were_not_kept_train_again_to_the_same_end():
    runner = Runner(BEST, [trial(0.25)], count=1)
    first = runner.train([trial(0.25, epochs=2)])
    assert runner.train([trial(0.25)], resume=first) == runner.train([trial(0.25)])
    assert runner.can_keep([trial(0.25)])


def test_a_function_runs_in_parts_that_fit_and_halves_them_if_they_do_not(monkeypatch):
    seen, room = [], [math.inf]

    def hungry(x):
        seen.append(len(x))
        if len(x) > room[0]:
            raise FULL
        return jnp.sort(x[:, None] + jnp.arange(1000.0)[None], 1)[:, 0]

    rows, one = np.arange(101, dtype=np.float32), devices.resolve(1)
    monkeypatch.setattr(devices, "memory", lambda _: 10**5)
    np.testing.assert_array_equal(devices.sharded(hungry, one)(rows), rows)
    assert 1 < seen[-1] <= 25
    room[0] = 2
    np.testing.assert_array_equal(devices.sharded(hungry, one)(rows), rows)
    assert seen[-1] == 2


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="Linux's limit")
def test_old_programs_give_their_memory_mappings_back(python):
    code = """
        import numpy as np, jaxpso
        from jaxpso.training import devices

        devices.MOST_PROGRAMS = 1
        for window in 4, 6, 8:
            jaxpso.evaluate(jaxpso.Forecasting(np.sin(np.arange(99)), window=window, model="plain", epochs=1), [{}])
            print(len(open("/proc/self/maps").readlines()))
    """
    first, _, last = map(int, python(code).split())
    assert last < first + 150
