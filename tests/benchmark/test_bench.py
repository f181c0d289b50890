import json

import jax
import jax.numpy as jnp
import pandas as pd
import pytest

import jaxpso
from jaxpso.benchmark.figures import Benchmark
from jaxpso.benchmark.workloads import WORKLOADS


def test_the_count_of_useful_arithmetic_is_xlas_for_the_same_products():
    work, config = WORKLOADS["large"], {"filters": 50, "kernel_size": 5}

    def loss(weights, patches):
        return ((patches @ weights[0])[:, ::2].reshape(len(patches), -1) @ weights[1]).var()

    arguments = (jnp.ones((5 * 7, 50)), jnp.ones((48 * 50, 24))), jnp.ones((32, 96, 5 * 7))
    for function, counts in (loss, (0, 32)), (jax.grad(loss), (32, 0)):
        counted = jax.jit(function).lower(*arguments).compile().cost_analysis()["flops"]
        assert work.flops(config, *counts) == pytest.approx(counted, rel=0.02)


def test_the_sweeps_train_what_evaluate_trains_on_each_count_of_devices(python):
    code = """
        import json, jaxpso
        print(json.dumps(jaxpso.bench(particles=2, window=12, channels=[], epochs=1).to_dict()))
    """
    record = json.loads(python(code, JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_force_host_platform_device_count=2"))
    table = pd.DataFrame(record["table"])
    assert table[["sweep", "particles", "devices"]].to_numpy().tolist() == [
        ["particles", 2, 2],
        ["window", 12, 2],
        ["devices", 2, 1],
        ["devices", 2, 2],
    ]
    work = WORKLOADS["small"]._replace(trainings=2)
    assert table["median_mae"][0] == pytest.approx(jaxpso.evaluate(work.task(epochs=1), work.configs()).mean(), 0.02)
    assert list(table["samples_per_second"] / table["trainings_per_second"]) == pytest.approx([3500 - 12] * 4)
    assert (table["peak_memory_bytes"] > 2**26).all()
    assert record["machine"]["devices"] == ["cpu", "cpu"]


@pytest.mark.parametrize(("rates", "filling"), [([10, 85, 100], 48), ([10, 40, 100], None), ([100, 90, 50], 12)])
def test_the_filling_swarm_is_the_smallest_near_the_best_rate(rates, filling):
    table = pd.DataFrame({"sweep": "particles", "particles": [12, 48, 192], "trainings_per_second": rates})
    assert Benchmark(table, {}, {}).filling_swarm == filling
