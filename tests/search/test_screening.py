import jax
import jax.numpy as jnp
import numpy as np

import jaxpso


def test_the_first_candidate_is_the_move_that_tell_makes():
    pso = jaxpso.PSO.for_tasks()
    swarm = pso.tell(pso.init(jax.random.key(0), particles=5, dimensions=3), np.arange(5.0))
    positions, _ = pso.moves(swarm, np.arange(5.0) + 1)
    np.testing.assert_allclose(positions[0], pso.tell(swarm, np.arange(5.0) + 1).position, atol=1e-6)
    assert len(np.unique(positions[:, 3, 0])) == pso.candidates


def test_screened_moves_get_further_on_a_noisy_bowl():
    def bowl(x, key):
        return jnp.sum((x - 0.3) ** 2) + 0.02 * jax.random.normal(key)

    def distance(pso):
        space = jaxpso.Float(0, 1, shape=(6,))
        found = [jaxpso.optimize(bowl, space=space, pso=pso, iterations=6, seed=seed) for seed in range(6)]
        return np.mean([np.sum((one.best_params - 0.3) ** 2) for one in found])

    assert distance(jaxpso.PSO.for_tasks()) < distance(jaxpso.PSO(bounds="reflect"))
