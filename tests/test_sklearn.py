import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from jaxpso.sklearn import SwarmClassifier, SwarmForecaster, SwarmRegressor

SMALL = {"particles": 1, "iterations": 1, "epochs": 1}
DENSE = {"units": 64, "layers": 2, "dropout": 0.0, "learning_rate": 0.01, "batch_size": 32}
X = np.random.default_rng(0).normal(size=(250, 3))


@pytest.mark.parametrize("kind", [SwarmRegressor, SwarmClassifier, SwarmForecaster])
@pytest.mark.parametrize(
    "check",
    [
        "check_parameters_default_constructible",
        "check_no_attributes_set_in_init",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
        "check_mixin_order",
        "check_complex_data",
    ],
)
def test_the_checks_of_scikit_learn_that_need_no_training(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


def test_a_regressor_in_a_pipeline_is_searched_cloned_and_pickled():
    y = pd.Series(100 + 10 * X[:, 0] * X[:, 1], np.arange(250)[::-1])
    pipeline = make_pipeline(StandardScaler(), SwarmRegressor(space=DENSE, **SMALL))
    grid = GridSearchCV(
        pipeline, {"swarmregressor__final_epochs": [1, 30]}, cv=ShuffleSplit(1, test_size=50, random_state=0)
    ).fit(X, y)
    assert grid.best_params_ == {"swarmregressor__final_epochs": 30}
    assert grid.best_score_ > 0.7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(grid.best_estimator_)).predict(X), grid.predict(X))
    np.testing.assert_array_equal(clone(grid.best_estimator_).fit(X, y).predict(X), grid.predict(X))


def test_a_classifier_takes_text_columns_and_labels():
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    labels = np.where((X[:, 0] > 0) == (X[:, 1] > 0), "yes", "no")
    classifier = SwarmClassifier(space=DENSE, final_epochs=20, **SMALL)
    assert cross_val_score(classifier, frame, labels, cv=3, scoring="roc_auc").min() > 0.9
    assert classifier.fit(frame, labels).score(frame, labels) > 0.9
    assert (classifier.classes_.tolist(), classifier.feature_names_in_.tolist()) == (["no", "yes"], ["size", "kind"])


def test_a_forecaster_is_scored_on_the_rows_that_follow_its_training():
    days = pd.date_range("2024-01-01", periods=250)
    known = pd.DataFrame({"price": X[:, 0]}, days)
    sales = 20 + 3 * np.sin(np.arange(250) * 2 * np.pi / 7) - 2 * known["price"] + 0.05 * X[:, 1]
    forecaster = SwarmForecaster(horizon=4, window=8, final_epochs=1, **SMALL)
    folds = TimeSeriesSplit(2, test_size=10)
    pipeline = make_pipeline(StandardScaler(), forecaster)
    assert cross_val_score(pipeline, known, sales, cv=folds, scoring="neg_mean_absolute_error").min() > -0.3

    forecaster = pickle.loads(pickle.dumps(forecaster.fit(known[:240], sales[:240])))
    np.testing.assert_allclose(forecaster.predict(known.iloc[[249, 242, 245]]), sales.iloc[[249, 242, 245]], atol=0.6)
    with pytest.raises(ValueError, match="TimeSeriesSplit"):
        forecaster.predict(known[230:])


def test_a_forecaster_needs_no_covariates():
    wave = np.sin(np.arange(260) / 3)
    forecaster = SwarmForecaster(horizon=4, window=8, final_epochs=1, **SMALL).fit(wave[:250])
    np.testing.assert_allclose(forecaster.predict(), wave[250:254], atol=0.05)
    np.testing.assert_allclose(forecaster.predict(np.empty((10, 0))), wave[250:], atol=0.1)


def test_a_forecaster_counts_rows_from_the_last_training_row_even_if_it_had_no_target():
    wave = np.sin(np.arange(260) / 3) + X[:, 0][np.arange(260) % 250]
    known = X[np.arange(260) % 250, :1]
    forecaster = SwarmForecaster(horizon=4, window=8, final_epochs=1, **SMALL)
    forecaster.fit(known[:250], np.where(np.arange(250) < 248, wave[:250], np.nan))
    np.testing.assert_allclose(forecaster.predict(known[250:]), wave[250:], atol=0.3)
