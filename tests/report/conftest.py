import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxpso

SMALL = {"particles": 3, "iterations": 2}


@pytest.fixture(scope="session")
def shops():
    """Two targets of five series, with names that HTML, TeX and legends would each misread."""
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=90, tz="Europe/Paris")
    names = ["_first", "$x^$", "</td><img src=x>", "売上", "long " * 40]
    frame = pd.DataFrame({"day": np.tile(days, 5), "shop": np.repeat(names, 90)})
    frame["<script>alert(1)</script>"] = np.repeat(np.arange(5) * 100, 90) + random.normal(size=450)
    frame[r"_$\frac$"] = random.normal(size=450)
    task = jaxpso.Forecasting(
        frame, time="day", id="shop", target=list(frame)[2:], window=8, model="plain", epochs="auto", final_epochs=2
    )
    return jaxpso.optimize(task, space={"filters": 8, "batch_size": 64}, **SMALL)


@pytest.fixture(scope="session")
def classifier():
    x = np.random.default_rng(0).normal(size=(200, 2))
    task = jaxpso.Classification(x, np.where(x[:, 0] > 0.5, "$5 to $9", "_low"), final_epochs=3)
    return jaxpso.optimize(task, space={"units": 16, "layers": 1}, **SMALL)


@pytest.fixture(scope="session")
def function():
    def hill(params, key):
        return jnp.where(params["$x^$"] > 4, jnp.nan, params["n"] - params["$x^$"] ** 2)

    space = {"$x^$": jaxpso.Float(-5, 5), "n": jaxpso.Int(0, 3)}
    return jaxpso.optimize(hill, space=space, maximize=True, particles=40, iterations=10)
