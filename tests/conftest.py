import os
import subprocess
import sys
import textwrap

import hypothesis
import jax
import numpy as np
import pandas as pd
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")
jax.config.update("jax_default_matmul_precision", "highest")  # a GPU would round products to ten bits


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The commands keep checkpoints in the cache, which must not be the user's."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def hourly():
    """A drifting level, a daily cycle and noise."""
    random = np.random.default_rng(0)
    steps = np.arange(700)
    values = 50 + 0.05 * steps + 5 * np.sin(2 * np.pi * steps / 24) + random.normal(0, 0.3, len(steps))
    return pd.Series(values, pd.date_range("2024-01-01", periods=len(steps), freq="h", name="time"), name="load")


@pytest.fixture(scope="session")
def result(hourly):
    import jaxpso

    return jaxpso.optimize(hourly, horizon=6, particles=4, iterations=3, final_epochs=5)


@pytest.fixture(scope="session")
def python():
    """Run code in a new process, and return what it prints."""

    def run(code, *arguments, **environment):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def compilations():
    """A list that grows by one with each compilation."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(autouse=True)
def same_draws_in_any_order(request):
    """Restart a test module's generator, so that its data does not depend on the tests that ran before."""
    if hasattr(request.module, "RANDOM"):
        request.module.RANDOM = np.random.default_rng(1)
