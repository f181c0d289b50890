import math
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpso
from jaxpso import PSO, Choice, Float, Int

KEY = jax.random.key(0)
SPACE = {"x": Float(-5, 5), "n": Int(0, 9), "idle": Choice([1, 2, 4]), "pinned": 3}
BOX = Float(-5, 5, shape=(3,))


def bowl(params, key):
    return (params["x"] - 1) ** 2 + (params["n"] - params["pinned"]) ** 2


def sphere(x, key):
    return jnp.sum((x - 2) ** 2)


def test_it_minimises_over_named_dimensions():
    found = jaxpso.optimize(bowl, space=SPACE, iterations=40)
    assert found.best_params["x"] == pytest.approx(1, abs=0.02)
    assert (found.best_params["n"], found.best_params["pinned"]) == (3, 3)
    assert found.best_value == pytest.approx(found.trials["value"].min())
    np.testing.assert_allclose(
        found.trials["value"], (found.trials["x"] - 1) ** 2 + (found.trials["n"] - 3) ** 2, atol=1e-4
    )
    assert found.importance().index[-1] == "idle"


def test_it_maximises_over_a_pytree_of_arrays_and_saves(tmp_path):
    space = {"layer": (BOX, Float(0, [1, 2]))}
    found = jaxpso.optimize(
        lambda p, key: p["layer"][1].sum() - sphere(p["layer"][0], key), space=space, maximize=True, iterations=150
    )
    assert found.best_value == pytest.approx(3, abs=0.05)
    found.save(tmp_path)
    np.testing.assert_allclose(jaxpso.load(tmp_path).best_params["layer"][0], 2, atol=0.2)


def test_best_value_is_not_the_luckiest_draw():
    found = jaxpso.optimize(lambda x, key: jax.random.normal(key), space=Float(0, 1), iterations=50)
    assert found.trials["value"].min() < -2.5
    assert abs(found.best_value) < 0.75


def test_repeats_average_the_noise():
    found = jaxpso.optimize(lambda x, key: jax.random.normal(key), space=Float(0, 1), repeats=25)
    assert found.trials["value"].std() == pytest.approx(0.2, abs=0.04)


def test_values_that_are_not_finite_never_win():
    found = jaxpso.optimize(lambda x, key: jnp.log(x) ** 2, space=Float(-5, 5), iterations=30)
    assert "diverged" in set(found.trials["status"])
    assert found.best_params == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("reason", "options"),
    [
        ("target", {"target_value": 0.01}),
        ("stagnation", {"stagnation": 5}),
        ("callback", {"callbacks": [lambda told: told.iteration == 3]}),
        ("timeout", {"timeout": 0.2, "callbacks": lambda told: time.sleep(0.05)}),
    ],
)
def test_the_result_says_why_it_stopped(reason, options):
    found = jaxpso.optimize(bowl, space=SPACE, iterations=5000, **options)
    best = found.trials.groupby("iteration")["value"].min().cummin()
    assert found.stop_reason == reason
    assert len(best) < 5000
    if reason == "target":
        assert best.iloc[-1] <= 0.01 < best.iloc[-2]
    if reason == "stagnation":
        assert best.iloc[-1] == best.iloc[-6] < best.iloc[-7]
    if reason == "callback":
        assert len(best) == 4


def test_the_users_own_configurations_come_first():
    found = jaxpso.optimize(bowl, space=SPACE, iterations=1, start=[{"x": 1.0, "n": 3}])
    assert found.best_value == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x, key: math.sin(x), {}, "PSO.ask and PSO.tell"),
        (lambda x, key: np.sin(x), {}, "PSO.ask and PSO.tell"),
        (lambda x, key: x if x > 0 else -x, {}, "PSO.ask and PSO.tell"),
        (lambda x: x, {}, r"f\(params, key\)"),
        (lambda x, key: jnp.ones(2), {}, "one number"),
        (sphere, {"space": None}, "needs a space"),
        (sphere, {"space": Choice(["a", "b"])}, "cannot trace"),
        (sphere, {"horizon": 3}, "no option horizon"),
    ],
)
def test_bad_functions_are_named(f, options, message):
    with pytest.raises(ValueError, match=message):
        jaxpso.optimize(f, **{"space": Float(-1, 1)} | options)


def test_a_function_that_jax_cannot_trace_works_through_ask_and_tell():
    space, pso = jaxpso.Space({"x": Float(0, 3), "f": Choice([math.sin, math.cos, math.exp])}), PSO()
    swarm = pso.init(KEY, particles=12, dimensions=space.size)
    for _ in range(15):
        swarm = pso.tell(swarm, [p["f"](p["x"]) for p in map(space.params, pso.ask(swarm))])
    assert space.params(swarm.best_position) == {"f": math.cos, "x": 3}


def test_many_swarms_run_at_once_with_their_settings_traced():
    traces = []

    @jax.jit
    @jax.vmap
    def search(key, inertia):
        traces.append(1)
        return jaxpso.minimize(sphere, BOX, key, iterations=100, pso=PSO(inertia=inertia, final_inertia=None)).value

    values = search(jax.random.split(KEY, 2), jnp.array([0.6, 1.5]))
    search(jax.random.split(KEY, 2), jnp.array([0.1, 0.2]))
    assert values[0] < 1e-6 < values[1]
    assert len(traces) == 1


def test_the_pure_search_stops_at_its_target_and_has_no_host_work():
    found = jaxpso.minimize(sphere, BOX, jax.random.PRNGKey(0), target_value=0.01)
    steps = int(found.swarm.iteration)
    assert found.history[steps - 1] <= 0.01 < found.history[steps - 2]
    assert jnp.isnan(found.history[steps:]).all()
    exported = jax.export.export(
        jax.jit(lambda key: jaxpso.minimize(sphere, BOX, key).value), platforms=["cuda", "tpu"]
    )
    assert "callback" not in exported(KEY).mlir_module()


def test_it_composes_with_pmap_shard_map_and_64_bit_mode(python):
    code = """
        import jax, jax.numpy as jnp, numpy as np, jaxpso
        box, keys = jaxpso.Float(-5, 5, shape=(3,)), jax.random.split(jax.random.key(0), 3)
        f = lambda x, key: jnp.sum((x - 2) ** 2)
        search = lambda key: jaxpso.minimize(f, box, key, iterations=400).value
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ("i",))
        sharded = jax.shard_map(jax.vmap(search), mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
        for values in jax.pmap(search)(keys), jax.jit(sharded)(keys):
            assert values.dtype == jnp.float64 and np.max(np.asarray(values)) < 1e-20, values
        one, three = (jaxpso.optimize(f, space=box, particles=7, devices=count).best_value for count in (1, 3))
        assert np.isclose(one, three)
        series = np.sin(np.arange(600) / 5)
        found = jaxpso.optimize(series, window=12, particles=2, iterations=2, final_epochs=2, folds=1)
        print(found.model.predict()[0])
    """
    printed = python(code, JAX_ENABLE_X64="1", JAX_NUM_CPU_DEVICES="3", JAX_PLATFORMS="cpu")
    assert float(printed) == pytest.approx(np.sin(120), abs=0.01)


def test_one_scan_holds_training_and_the_swarms_update():
    series = np.sin(np.arange(300) / 4) + np.random.default_rng(0).normal(0, 0.1, 300)
    task = jaxpso.Forecasting(series, epochs=2, model="plain")
    f, pso = jaxpso.objective(task, {"filters": Int(4, 16), "window": Int(6, 20)}), PSO()

    def step(swarm, key):
        params = jax.vmap(f.space.decode)(pso.ask(swarm))
        values = jax.vmap(f)(params, jax.random.split(key, 4))
        return pso.tell(swarm, values), (params, values)

    swarm = pso.init(KEY, particles=4, dimensions=f.space.size, iterations=3)
    swarm, (params, values) = jax.jit(lambda swarm: jax.lax.scan(step, swarm, jax.random.split(KEY, 3)))(swarm)
    assert swarm.best_fitness == values.min() < 0.25
    configs = [{name: column.ravel()[index] for name, column in params.items()} for index in range(12)]
    assert np.corrcoef(np.log(jaxpso.evaluate(task, configs)), np.log(values.ravel()))[0, 1] > 0.6


def test_importing_changes_no_setting_starts_no_device_and_loads_no_file_library(python):
    code = """
        import sys, jax, pandas
        before, loaded = dict(jax.config.values), set(sys.modules)
        from jaxpso import *
        assert all(jax.config.values[name] == value for name, value in before.items())
        assert not jax._src.xla_bridge.backends_are_initialized()
        new = {name.split(".")[0] for name in set(sys.modules) - loaded}
        print(*new & {"matplotlib", "clevercsv", "python_calamine", "chardetng_py", "webencodings", "orbax"})
    """
    assert python(code).strip() == ""


def test_a_tasks_objective_runs_under_shard_map():
    task = jaxpso.Forecasting(np.sin(np.arange(200) / 5), window=8, model="plain", epochs=1)
    train = jaxpso.objective(task, space={"filters": 4, "batch_size": 16})
    keys, mesh = jax.random.split(jax.random.key(0), 2), jax.sharding.Mesh(np.array(jax.devices()[:1]), ("keys",))
    scores = jax.vmap(lambda key: train({"learning_rate": 0.01}, key))
    sharded = jax.shard_map(scores, mesh=mesh, in_specs=jax.P("keys"), out_specs=jax.P("keys"), check_vma=False)
    np.testing.assert_allclose(jax.jit(sharded)(keys), jax.jit(scores)(keys), rtol=1e-4)
