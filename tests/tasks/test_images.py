import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest
from PIL import Image

import jaxpso
from jaxpso.search.tuning import Tuning
from jaxpso.tasks.base import Seeds
from jaxpso.tasks.supervised.image_learner import augmented
from jaxpso.training import Plan, Runner


def stripes(count, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    wave = np.sin(np.arange(12) * 1.5 + random.uniform(0, 6, (count, 1)))
    x = np.where(labels[:, None, None], wave[:, :, None], wave[:, None, :])[..., None]
    return (128 + 60 * x + random.normal(0, 15, (count, 12, 12, 3))).astype(np.uint8), np.array(["upright", "flat"])[
        labels
    ]


@pytest.fixture(scope="module")
def tuned():
    task = jaxpso.Classification(*stripes(300), test=stripes(60, 1), width=1 / 32, epochs=3, final_epochs=12)
    space = task.untuned | {"maps_1": jaxpso.Int(4, 8), "learning_rate": 3e-3, "batch_size": 16, "dropout": 0.1}
    return jaxpso.optimize(task, space=space, particles=2, iterations=1)


def test_the_winner_is_scored_beside_the_standard_network(tuned):
    assert list(tuned.scores) == ["accuracy", "log_loss", "parameters", "flops"]
    assert tuned.scores.loc["tuned", "accuracy"] > 0.9
    assert tuned.scores.loc["tuned", "flops"] > tuned.scores.loc["untuned", "flops"] > 0
    assert tuned.scores.loc["tuned", "parameters"] > 0
    assert tuned.confusion.to_numpy().sum() == 60


def test_a_saved_model_reads_bytes_floats_and_files_alike(tuned, tmp_path):
    x, y = stripes(6, 2)
    tuned.save(tmp_path / "run")
    model, chances = jaxpso.load(tmp_path / "run").model, tuned.model.predict_proba(x)
    assert model.predict(x).tolist() == y.tolist()
    (tmp_path / "new").mkdir()
    for index, image in enumerate(x):
        Image.fromarray(image).save(tmp_path / "new" / f"{index}.png")
    for form in x, x / 255, x.astype(float), x.astype(int), x.transpose(0, 3, 1, 2), tmp_path / "new":
        np.testing.assert_allclose(model.predict_proba(form), chances, atol=1e-6)
    assert model.predict(x.repeat(2, 1).repeat(2, 2)).tolist() == y.tolist()
    assert model.predict(tmp_path / "new" / "1.png").to_dict() == {str(tmp_path / "new" / "1.png"): y[1]}
    for bad, cause in (x[0], "one image"), (x * 300.0, "0 to 255"), (x * np.nan, "Image 0"):
        with pytest.raises(ValueError, match=cause):
            model.predict(bad)


@pytest.mark.parametrize("form", [lambda x: x / 255, lambda x: x * 1e-6 - 3e-4, lambda x: x.astype(np.uint16) * 200])
def test_images_of_any_range_are_stored_as_bytes_with_their_contrast(form):
    x, y = stripes(40)
    stored = jaxpso.Classification(form(x), y, shuffle=False).data().x[:40]
    assert stored.dtype == np.uint8
    assert np.corrcoef(stored.ravel(), x.ravel())[0, 1] > 0.999


def test_three_axes_are_images_only_if_bytes_or_square():
    x, y = stripes(40)
    kinds = [(x[..., 0], {}), (x[..., 0] / 255, {}), (x[:, :, :9, 0] / 255, {}), (x[..., 0], {"images": False})]
    assert ["maps_1" in jaxpso.Classification(one, y, **more).space for one, more in kinds] == [
        True,
        True,
        False,
        False,
    ]


def test_a_given_test_set_is_never_trained_on(monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    lanes, train = [], Runner.train
    monkeypatch.setattr(
        Runner, "train", lambda self, trials, **more: lanes.extend(trials) or train(self, trials, **more)
    )
    task = jaxpso.Classification(x[:40], y[:40], test=(x[40:], y[40:]), final_epochs=1)
    jaxpso.fit(task)
    assert (max(trial.lane.train_count for trial in lanes), task.split.test) == (40, 60)
    with pytest.raises(ValueError, match="label 2"):
        jaxpso.Classification(x, y, test=(x, y + 1))


def test_the_search_keeps_within_its_limit_and_compiles_exact_networks_only_for_much_data():
    x, y = stripes(40)
    for task, exact in [
        (jaxpso.Classification(x, y, width=1 / 16, max_flops=2e5), False),
        (jaxpso.Classification(x.repeat(200, 0), y.repeat(200), size=12, width=1, max_flops=4e7), True),
    ]:
        tuning = Tuning(task, None, particles=12, seed=0, repeats=1, halving=False, device_list=1)
        networks = [tuning.params(position) for position in np.random.default_rng(0).random((20, 21))]
        assert max(task.architecture.size(one)["flops"] for one in networks) <= task.architecture.limits["flops"]
        assert tuning.runner.plan.exact == (exact and tuning.runner.plan.tiled)
    assert task.in_full(task.trials(task.untuned, Seeds.of(0))[0]).lane.patience == 15
    with pytest.raises(ValueError, match="smallest network"):
        jaxpso.Classification(x, y, max_parameters=10)


def test_one_vmap_over_the_swarm_trains_as_exact_networks_do():
    task = jaxpso.Classification(*stripes(60), width=1 / 64, epochs=1, metric="log_loss", augment=("crop", "flip"))
    configs = [{}, {"kernel_size_1": 2, "padding_1": "valid", "pool_size_1": 2, "pool_type_1": "average", "maps_2": 3}]
    trials = [task.trials(task.complete(config | {"batch_size": 16}), Seeds.of(0))[0] for config in configs]
    together, apart = (Runner(task.data(), trials, count=2, devices=1, tiled=tiled) for tiled in (False, True))
    apart.plan = dataclasses.replace(apart.plan, exact=True)
    assert together.train(trials)[1].score == pytest.approx(apart.train(trials[1:])[0].score, rel=1e-3)


def test_augmentation_shifts_and_mirrors_and_nothing_else():
    image = np.arange(16 * 8, dtype=np.uint8).reshape(16, 8, 1)
    seen = augmented(np.tile(image, (600, 1, 1, 1)), np.arange(600, dtype=np.uint32), ("crop", "flip"))
    padded = np.pad(image, ((2, 2), (1, 1), (0, 0)), "edge")
    crops = [padded[row:, column:][:16, :8] for row in range(5) for column in range(3)]
    assert {tuple(one.ravel()) for one in np.asarray(seen)} == {
        tuple(one[:, ::way].ravel()) for one in crops for way in (1, -1)
    }


def test_an_own_model_gets_standardised_images():
    class Mean(nn.Module):
        @nn.compact
        def __call__(self, x):
            return x.mean((1, 2))[:, :2] + self.param("bias", nn.initializers.zeros, (1, 2))

    x, y = stripes(40)
    model = jaxpso.fit(jaxpso.Classification(x, y, model=Mean, final_epochs=1), {"learning_rate": 0})
    assert np.abs(model.outputs(x)).max() < 0.5
    assert jax.tree.leaves(model.weights)[0].shape == (1, 2)


def test_a_test_folder_inside_the_training_one_is_only_tested_on(tmp_path):
    x, y = stripes(24)
    for index, (image, label) in enumerate(zip(x, np.arange(24) % 2, strict=True)):
        (folder := tmp_path / ("train" if index < 20 else "holdout") / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index:02}.png")
    with pytest.raises(ValueError, match="holdout/"):
        jaxpso.Classification(tmp_path)
    for given in [tmp_path], [x[:20].transpose(0, 3, 1, 2), np.arange(20) % 2]:
        task = jaxpso.Classification(*given, test=tmp_path / "holdout")
        assert task.split[1:] == (20, 24)
        np.testing.assert_array_equal(task.data().x[20:24], x[[20, 22, 21, 23]])
    with pytest.raises(ValueError, match="Scale them alike"):
        jaxpso.Classification(x / 127.5 - 1, y, test=(x, y))


def test_a_rare_class_reaches_every_part():
    task = jaxpso.Classification(stripes(200)[0], np.array([b"rare"] * 6 + [b"usual"] * 194))
    assert task.classes.tolist() == ["rare", "usual"]
    assert [np.sum(part == 0) for part in np.split(task.data().y, task.split)[:3]] == [4, 1, 1]


def test_a_limit_leaves_pinned_maps_alone():
    task = jaxpso.Classification(*stripes(40), max_parameters=30_000)
    tuning = Tuning(task, {"maps_3": 48}, particles=2, seed=0, repeats=1, halving=False, device_list=1)
    params = tuning.params(np.full(20, 0.9))
    assert params["maps_3"] == 48
    assert task.architecture.size(params)["parameters"] <= 30_000


def test_a_particle_starts_as_near_the_standard_network_as_the_space_allows():
    task = jaxpso.Classification(*stripes(40))
    space = {"maps_1": jaxpso.Int(40, 50), "kernel_size_2": 1, "dropout": jaxpso.Float(0, 0.6)}
    tuning = Tuning(task, space, particles=2, seed=0, repeats=1, halving=False, device_list=None)
    (position,) = map(tuning.space.encode, tuning.start())
    assert np.isnan(position).sum() == 1
    assert tuning.params(np.nan_to_num(position)) == task.complete({"maps_1": 40, "kernel_size_2": 1})


def test_a_swarm_of_weights_gives_an_image_model():
    x, y = stripes(12)
    model = jaxpso.fit_by_swarm(jaxpso.Classification(x, y, size=4, width=0.01), particles=2, iterations=1)
    np.testing.assert_allclose(model.predict_proba(x[:2]).sum(1), 1)


def test_an_objective_refuses_limits_that_it_cannot_keep():
    with pytest.raises(ValueError, match="max_flops"):
        jaxpso.objective(jaxpso.Classification(*stripes(12), max_flops=1e6))


@pytest.mark.parametrize(("size", "batch_size", "micro_batch"), [(32, 128, 64), (32, 96, 32), (512, 64, 16)])
def test_a_pass_is_as_large_as_suits_the_batch_and_the_memory(size, batch_size, micro_batch):
    task = jaxpso.Classification(*stripes(12), size=size)
    (trial,) = task.trials(task.complete({"batch_size": batch_size}), Seeds.of(0))
    assert Plan((), tiled=True, exact=True).assign(trial).micro_batch == micro_batch
