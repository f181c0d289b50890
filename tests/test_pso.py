import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxpso import PSO
from jaxpso.pso import draws

KEY = jax.random.key(0)
VARIANTS = {
    "classic": PSO.classic(),
    "alexnet": PSO.alexnet(),
    "clamped": PSO(max_velocity=0.2),
    "ring": PSO(neighbourhood="ring"),
    "constricted": PSO(constriction=True, cognitive=2.05, social=2.05),
}


def sphere(positions):
    return ((positions - 0.3) ** 2).sum(-1)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_step_equals_the_equations_worked_in_numpy(name):
    pso = VARIANTS[name]
    swarm = pso.init(KEY, particles=12, dimensions=5, iterations=15)
    personal, personal_fitness = np.zeros((12, 5)), np.full(12, np.inf)
    for iteration in range(15):
        x, v, (r1, r2) = np.array(pso.ask(swarm)), np.array(swarm.velocity), map(np.array, draws(swarm))
        fitness = sphere(x)
        better = fitness < personal_fitness
        personal[better], personal_fitness[better] = x[better], fitness[better]
        leader = personal[personal_fitness.argmin()]
        if name == "ring":
            leader = personal[[min([i, i - 1, (i + 1) % 12], key=personal_fitness.__getitem__) for i in range(12)]]
        c = {"alexnet": 1.494, "constricted": 2.05}.get(name, 1.5)
        pull = c * r1 * (personal - x) + c * r2 * (leader - x)
        w = 0.792 if name == "alexnet" else 0.9 - 0.5 * iteration / 14
        v = 0.7298438 * (v + pull) if name == "constricted" else w * v + pull
        v = np.clip(v, -0.2, 0.2) if name == "clamped" else v
        x = np.clip(1 - abs(1 - (x + v) % 2) if name == "alexnet" else x + v, 0, 1)

        swarm = pso.tell(swarm, fitness)
        np.testing.assert_allclose(swarm.position, x, atol=1e-5)
        np.testing.assert_allclose(abs(swarm.velocity), abs(v), atol=1e-5)
        assert swarm.best_fitness == pytest.approx(personal_fitness.min())


@pytest.mark.parametrize("pso", VARIANTS.values(), ids=VARIANTS)
def test_it_converges_alike_in_a_loop_and_under_scan(pso):
    start = looped = pso.init(KEY, particles=20, dimensions=3, iterations=80)
    for _ in range(80):
        looped = pso.tell(looped, sphere(pso.ask(looped)))
    scanned, _ = jax.lax.scan(lambda swarm, _: (pso.tell(swarm, sphere(pso.ask(swarm))), None), start, length=80)
    np.testing.assert_allclose(looped.best_position, 0.3, atol=0.01)
    np.testing.assert_allclose(scanned.best_position, 0.3, atol=0.01)


def test_the_first_swarm_is_evenly_spread_and_slow():
    swarm = PSO().init(KEY, particles=16, dimensions=6)
    for coordinate in np.array(swarm.position).T:
        assert sorted((coordinate * 16).astype(int)) == list(range(16))
    assert 0 < swarm.velocity.min() < swarm.velocity.max() < 0.1


def test_r1_and_r2_are_uniform_and_independent():
    r1, r2 = map(np.ravel, draws(PSO().init(KEY, particles=100, dimensions=50)))
    assert min(scipy.stats.kstest(r, "uniform").pvalue for r in (r1, r2)) > 0.01
    assert abs(np.corrcoef(r1, r2)[0, 1]) < 0.05


@given(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 1.0, 2.0]), min_size=6, max_size=6))
def test_a_fitness_that_is_not_finite_is_the_worst_and_never_spreads(fitness):
    pso = PSO()
    swarm = pso.tell(pso.init(KEY, particles=6, dimensions=2), fitness)
    assert np.isfinite(swarm.position).all()
    assert np.isfinite(swarm.velocity).all()
    assert swarm.best_fitness == min(filter(np.isfinite, fitness), default=np.inf)


def test_confirmations_ask_for_better_scores_running():
    pso = PSO(confirmations=2)
    swarm, bests = pso.init(KEY, particles=1, dimensions=1), []
    for fitness in 5.0, 1.0, 6.0, 3.0, 4.0:
        swarm = pso.tell(swarm, [fitness])
        bests.append(float(swarm.best_fitness))
    assert bests == [5, 5, 5, 5, 4]


def test_given_positions_start_the_swarm():
    swarm = PSO().init(KEY, particles=4, dimensions=2, start=[[0.25, np.nan]])
    assert swarm.position[0, 0] == 0.25
    assert jnp.isfinite(swarm.position).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PSO(bounds="wrap"), "clip, reflect"),
        (lambda: PSO(constriction=True).init(KEY, particles=2, dimensions=2), "> 4"),
        (lambda: PSO(social=-1).init(KEY, particles=2, dimensions=2), "social"),
        (lambda: PSO().init(KEY, particles=0, dimensions=2), "particles"),
        (lambda: PSO().tell(PSO().init(KEY, particles=2, dimensions=2), [1.0]), r"shape \(2,\)"),
    ],
)
def test_bad_settings_name_their_fault(call, message):
    with pytest.raises(ValueError, match=message):
        call()
