import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from flax import nnx

import jaxpso
from jaxpso import Choice, Classification, Float, Forecasting, Int, Regression

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 3))
Y = 100 + 10 * X[:, 0] * X[:, 1]
QUICK = {"particles": 4, "iterations": 2}


class Linen(nn.Module):
    width: int = 32
    rate: float = 0.0
    outputs: int = 1
    normalise: bool = False

    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(self.width)(x.reshape(len(x), -1))
        if self.normalise:
            x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(x + 50)
        return nn.Dense(self.outputs)(jaxpso.Dropout(self.rate, deterministic=not train)(nn.relu(x)))


class Nnx(nnx.Module):
    def __init__(self, slope, *, rngs):
        self.slope = slope
        self.first, self.last = nnx.Linear(3, 32, rngs=rngs), nnx.Linear(32, 1, rngs=rngs)
        self.norm, self.dropout = nnx.BatchNorm(32, momentum=0.9, rngs=rngs), nnx.Dropout(0.05, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(nnx.leaky_relu(self.norm(self.first(x) + 50), self.slope)))


def test_regression_on_a_table_with_text_and_gaps(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=RANDOM.choice(["p", "q"], 600), id=np.arange(600))
    y = pd.Series(Y + 20 * (frame["kind"] == "p"), name="price")
    frame.loc[::50, "c"], y[7] = np.nan, np.nan
    found = jaxpso.optimize(Regression(frame, y, final_epochs=30), **QUICK)
    assert list(found.scores.index) == ["tuned", "untuned", "mean", "linear"]
    assert found.scores.loc["tuned", "mae"] < 0.5 * found.scores.loc["linear", "mae"]
    found.save(tmp_path)
    predicted = jaxpso.load(tmp_path).model.predict(frame[frame.columns[::-1]][100:200])
    assert predicted.name == "price"
    assert (predicted - y[100:200]).abs().mean(skipna=False) < 3


def test_classification_of_sequences_with_text_labels():
    x, faulty = RANDOM.normal(size=(400, 15, 2)), np.arange(400) % 4 == 0
    x[faulty, 5:9, 1] += [3, -3, 3, -3]
    labels = np.where(faulty, "fault", "fine")
    task = Classification(x, labels, final_epochs=20)
    found = jaxpso.optimize(task, **QUICK)
    assert found.scores.loc["commonest class", "accuracy"] == 0.75  # the split is stratified
    assert found.scores.loc["tuned", "accuracy"] > 0.9
    assert found.best_value > 0.9
    assert np.mean(found.model.predict(x) == labels) > 0.95
    np.testing.assert_allclose(found.model.predict_proba(x[:5]).sum(1), 1)
    assert jaxpso.evaluate(task, [{"learning_rate": 1e38}])[0] == -np.inf


def test_a_masked_perceptron_scores_the_same_alone_and_in_a_wider_envelope():
    task, small = Regression(X, Y, epochs=2), {"units": 5, "layers": 2}
    together = jaxpso.evaluate(task, [small, {"units": 40, "layers": 3}])
    assert together[0] == pytest.approx(jaxpso.evaluate(task, [small])[0], rel=1e-4)


def test_a_linen_model_with_its_own_loss_metric_and_optimiser(tmp_path):
    def within_two(outputs, targets):
        return jnp.mean(jnp.abs(outputs - targets) < 2)

    options = {"loss": optax.huber_loss, "metric": within_two, "optimizer": optax.sgd}
    task = Regression(X, Y, model=Linen, static=["width"], final_epochs=30, **options)
    space = {"width": Choice([2, 32]), "rate": Float(0, 0.1), "momentum": Float(0.8, 0.9), "learning_rate": 0.1}
    found = jaxpso.optimize(task, space=space, **QUICK)
    assert found.best_params["width"] == 32
    assert 0.6 < found.best_value <= 1
    assert found.scores.loc["tuned", "within_two"] > 0.7 > found.scores.loc["linear", "within_two"]

    found.save(tmp_path)
    np.testing.assert_array_equal(jaxpso.load(tmp_path, model=Linen).model.predict(X), found.model.predict(X))
    with pytest.raises(ValueError, match="do not fit"):
        jaxpso.load(tmp_path, model=Linen(outputs=2))
    with pytest.raises(ValueError, match="model=YourModel"):
        jaxpso.load(tmp_path).model.predict(X)


def test_traced_numbers_share_a_program_and_static_ones_group_the_particles(compilations):
    task = Regression(X, Y, model=Linen(), static=["width"], epochs=1)
    jaxpso.evaluate(task, [{"width": width, "rate": 0.1} for width in (4, 8)])
    compilations.clear()
    scores = jaxpso.evaluate(task, [{"width": w, "rate": rate} for w in (4, 8) for rate in (0.0, 0.3, 0.6)])
    assert len(set(scores)) == 6
    assert not compilations


@pytest.mark.parametrize(
    ("model", "params"), [(Linen(normalise=True), {}), (Nnx, {"slope": 0.01})], ids=["linen", "nnx"]
)
def test_batch_statistics_and_dropout_work(model, params):
    # Both models add 50 before normalising, so they predict nonsense unless the running means were kept.
    fitted = jaxpso.fit(Regression(X, Y, model=model, final_epochs=30), params | {"learning_rate": 5e-3})
    assert np.abs(fitted.predict(X) - Y).mean() < 2
    np.testing.assert_allclose(fitted.predict(X[:1]), fitted.predict(X)[:1], rtol=1e-5)


def test_an_own_model_forecasts_from_a_window_in_time_order():
    class Latest(nn.Module):
        gain: float = 1.0

        @nn.compact
        def __call__(self, x):
            return self.gain * x[:, -1, :1] + 0 * nn.Dense(2)(x[:, 0])

    def worst(forecasts, truth):
        return jnp.abs(forecasts - truth).max(1)

    walk = 1000 + 10 * RANDOM.normal(size=400).cumsum()
    task = Forecasting(walk, horizon=2, window=5, model=Latest, metric=worst, epochs=1, final_epochs=1)
    ahead = np.arange(280, 339)[:, None] + np.arange(2)
    assert jaxpso.evaluate(task, [{}])[0] == pytest.approx(
        np.abs(walk[ahead] - walk[ahead[:, :1] - 1]).max(1).mean(), rel=1e-4
    )
    found = jaxpso.optimize(task, space={"gain": Choice([0.0, 1.0]), "window": Choice([3, 5])}, **QUICK)
    np.testing.assert_allclose(found.scores.loc["tuned"], found.scores.loc["last value"], rtol=1e-4)
    np.testing.assert_allclose(found.model.predict(), walk[-1], rtol=1e-6)


def test_token_ids_reach_an_own_model_unchanged_and_a_changed_model_is_refused(tmp_path):
    class Lookup(nn.Module):
        activation: object = jnp.abs

        @nn.compact
        def __call__(self, tokens):
            return self.activation(nn.Embed(10, 1)(tokens[:, 0]))

    tokens, values = np.arange(500) % 10, RANDOM.normal(size=10)
    task = Regression(tokens, values[tokens], model=Lookup)
    model = jaxpso.fit(task, {"learning_rate": 0.02, "activation": jnp.negative})
    np.testing.assert_allclose(model.predict(np.arange(10)), values, atol=0.05)
    model.save(tmp_path)
    assert jaxpso.load(tmp_path, model=Lookup(jnp.negative)).predict([3]) == model.predict([3])
    with pytest.raises(ValueError, match="other outputs"):
        jaxpso.load(tmp_path, model=Lookup(jnp.positive))


def test_weights_as_particles_learn_a_tiny_network():
    x = np.linspace(-2, 2, 200)
    model = jaxpso.fit_by_swarm(Regression(x, np.abs(x), model=Linen(width=4)), target_value=0.002)
    assert np.abs(model.predict(x) - np.abs(x)).mean() < 0.05


@pytest.mark.parametrize("rule", ["auto", "volatility"])
def test_the_search_chooses_its_epochs_and_keeps_the_curves(rule):
    found = jaxpso.optimize(
        Regression(X, Y, epochs=rule, patience=None, final_epochs=2), space={"units": Int(4, 16)}, **QUICK
    )
    budget = found.epoch_budget
    assert set(found.trials["epochs"]) == {budget.epochs}
    if rule == "auto":
        passed = budget.curves["rank_correlation"] > 0.8
        assert budget.epochs == budget.by_rank == passed.idxmax() < len(passed) == 24
    else:
        assert budget.epochs == budget.by_volatility <= len(budget.curves)


def test_the_cost_is_estimated_before_a_search():
    cost = jaxpso.estimate(Regression(X, Y), space={"units": Int(4, 16)}, particles=4, iterations=10)
    assert (cost.trials, cost.epochs) == (40, 320)
    assert 0 < cost.seconds < np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxpso.evaluate(Regression(X, Y, model=Linen), [{"width": 3}]), r"static=\[...\]"),
        (lambda: jaxpso.evaluate(Regression(X, Y, model=Linen), [{"widht": 3}]), "Did you mean 'width'"),
        (lambda: jaxpso.evaluate(Regression(X, Y, model=Linen(outputs=2)), [{}]), r"must return \[batch, 1\]"),
        (lambda: jaxpso.evaluate(Regression(X, Y, model=Nnx), [{}]), "needs slope"),
        (lambda: jaxpso.evaluate(Regression(X, Y, epochs="auto"), [{}]), "Only optimize"),
        (lambda: Regression(X, Y, optimizer=optax.adam(1e-3)), "not its result"),
        (lambda: Regression(X, Y, model=Nnx(0.1, rngs=nnx.Rngs(0))), "class"),
        (lambda: Regression(X, Y, metric=lambda a, b: jnp.sqrt(jnp.mean((a - b) ** 2))), "not a mean"),
        (lambda: Regression(X, Y, metric=lambda a, b: np.abs(np.asarray(a) - b)), "jax.numpy"),
        (lambda: Regression(pd.DataFrame(X), pd.Series(Y)[::-1]), "different orders"),
        (lambda: Regression(X, Y[:-1]), "600 examples"),
        (lambda: Regression(X, ["a"] * 600), "use Classification"),
        (lambda: Regression(np.full((600, 1), np.inf), Y), "infinite"),
        (lambda: Classification(X, Y), "use Regression"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
