import json

import numpy as np
import pytest

import jaxpso

SERIES = np.sin(np.arange(300) / 4) + np.random.default_rng(0).normal(0, 0.1, 300)
CONFIGS = [
    {"filters": 20, "kernel_size": 2, "batch_size": 16, "dropout": 0.3},
    {"filters": 5, "kernel_size": 5, "batch_size": 50, "learning_rate": 5e-3, "window": 9},
    {"filters": 32, "weight_decay": 1e-3},
]


@pytest.fixture(scope="module")
def task():
    return jaxpso.Forecasting(SERIES, window=12, horizon=2, epochs=3, model="plain")


def test_a_score_does_not_depend_on_the_neighbours_or_the_envelope(task):
    together = jaxpso.evaluate(task, CONFIGS)
    np.testing.assert_allclose(jaxpso.evaluate(task, CONFIGS[::-1])[::-1], together, rtol=1e-5)
    np.testing.assert_allclose(jaxpso.evaluate(task, CONFIGS[1:2]), together[1:2], rtol=1e-4)
    assert not np.allclose(jaxpso.evaluate(task, CONFIGS, seed=1), together)


@pytest.mark.parametrize("model", ["conv1d", "conv2d", "conv2d_sensors"])
def test_every_structure_is_the_same_alone_and_masked(model):
    data = np.stack([SERIES, np.roll(SERIES, -3), SERIES**2], 1) + 5
    task = jaxpso.Forecasting(data, horizon=2, epochs=2, folds=1, model=model)
    small = {"window": 19, "filters": 7, "kernel_size": 2, "learning_rate": 5e-3, "scaling": "log"}
    small |= {} if model == "conv2d_sensors" else {"covariates": False}
    large = {"window": 60, "filters": 20, "kernel_size": 4, "blocks": 2, "pooling": "mean", "loss": "huber"}
    np.testing.assert_allclose(jaxpso.evaluate(task, [small, large])[0], jaxpso.evaluate(task, [small])[0], rtol=1e-4)


def test_the_accelerators_plan_under_pmap_matches_the_tiled_plan_on_any_number_of_devices(python):
    code = """
        import json, sys
        import numpy as np, jaxpso
        from jaxpso.tasks.base import Seeds
        from jaxpso.training import Runner
        series, configs = map(json.loads, sys.argv[1:])
        task = jaxpso.Forecasting(series, window=12, horizon=2, epochs=3, model="plain")
        trials = [task.trials(task.complete(config), Seeds.of(0))[0] for config in configs]
        scores = [jaxpso.evaluate(task, configs, devices=count).tolist() for count in (1, 3)]
        for count in 1, 2, 3, 8:
            runner = Runner(task.data(), trials, count=len(trials), devices=count, tiled=False)
            assert len(runner._tiles([(runner.plan.assign(one), 1, i) for i, one in enumerate(trials)])) == 1
            scores.append([task.value(outcome.score) for outcome in runner.train(trials)])
        print(json.dumps(scores))
    """
    configs = [*CONFIGS, {"learning_rate": 1e30}, {"batch_size": 128, "filters": 9}]
    printed = python(
        code, json.dumps(SERIES.tolist()), json.dumps(configs), JAX_NUM_CPU_DEVICES="8", JAX_PLATFORMS="cpu"
    )
    tiled, *others = json.loads(printed)
    assert np.isfinite(tiled).tolist() == [True, True, True, False, True]
    for scores in others:
        np.testing.assert_allclose(scores, tiled, rtol=1e-4)


def test_names_left_out_take_the_untuned_values(task):
    untuned = {"learning_rate": 1e-3, "filters": 64, "kernel_size": 3, "dropout": 0.1, "batch_size": 32}
    implicit, explicit = jaxpso.evaluate(task, [{}, untuned])
    assert implicit == explicit
    assert jaxpso.evaluate(task, []).shape == (0,)


def test_like_data_reuses_the_programs(task, compilations):
    jaxpso.evaluate(task, CONFIGS)
    compilations.clear()
    jaxpso.evaluate(jaxpso.Forecasting(SERIES[:280] * 3, window=12, horizon=2, epochs=5, model="plain"), CONFIGS)
    assert not compilations


def test_fit_trains_again_on_new_rows_with_the_parameters_found(result, hourly):
    model = jaxpso.fit(jaxpso.Forecasting(hourly[:-6], horizon=6, final_epochs=5), result.best_params)
    assert (model.predict() - hourly[-6:]).abs().max() < 1.2


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ([{"filter": 3}], "Did you mean 'filters'"),
        ([{"dropout": 1.0}], "dropout"),
        ([{"batch_size": 0}], "batch_size"),
        ([{"filters": 2.5}], "whole number"),
        ([{"window": 400}], "Too few rows"),
        ({"filters": 3}, r"\[params\]"),
    ],
)
def test_bad_configurations_are_refused_before_anything_compiles(task, configs, message, compilations):
    with pytest.raises(ValueError, match=message):
        jaxpso.evaluate(task, configs)
    assert not compilations
