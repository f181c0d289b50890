"""The classification task, for tables, sequences and images."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.models.alexnet import SHAPING
from jaxpso.tasks.base import Defaults, Params
from jaxpso.tasks.supervised import sources
from jaxpso.tasks.supervised.architecture import Architecture
from jaxpso.tasks.supervised.imaging import Imaging
from jaxpso.tasks.supervised.inputs import Inputs
from jaxpso.tasks.supervised.learner import SupervisedLearner, measure
from jaxpso.tasks.supervised.pixels import Pixels, looks_like_images
from jaxpso.tasks.supervised.task import Supervised
from jaxpso.training.learner import Hyper

IMAGE_PATIENCE = 15  # AlexNet's accuracy wavers by more than five epochs gain, long before it has finished
IMAGE_TRAINING = {"learning_rate": 1e-3, "weight_decay": 0.0, "batch_size": 64, "dropout": 0.5}


class Classification(Supervised):
    """Predict each example's label, which may be text. The metrics are "accuracy" and "log_loss".

    >>> task = Classification(np.zeros((20, 32, 32, 3), np.uint8), ["cat", "dog"] * 10, width=0.25)
    >>> task.untuned["maps_1"], task.space["maps_1"]
    (24, Int(low=6, high=36, log=False))

    Args:
        x: A table, sequences or images; or an .npz file or a folder with a subfolder for each class, and no `y`.
        y: Each example's label.
        test: A test set of your own, as `(x, y)` or as such a file or folder. No model ever trains on it.
        images: Whether `x` is images. None takes four axes for images, and three if they are bytes or square.
        size: The side, or (height, width), that images are brought to. None keeps theirs, up to 64.
        augment: "crop", "flip", both, or () for neither. None takes "crop", since a mirror may change the class.
        width: Scales AlexNet's maps and dense layers. None takes 1 on an accelerator and 1/8 on a CPU.
        max_parameters, max_flops: The largest AlexNet that the search may try.
        options: The keywords of `Regression`. The split is stratified.
    """

    METRICS = ("accuracy", "log_loss")
    architecture: Architecture | None = None

    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        test: Any = None,
        images: bool | None = None,
        size: int | Sequence[int] | None = None,
        augment: str | Sequence[str] | None = None,
        width: float | None = None,
        max_parameters: int | None = None,
        max_flops: float | None = None,
        **options: Any,
    ) -> None:
        imaging = Imaging.of(size, augment, width, parameters=max_parameters, flops=max_flops)
        x, y, test, notes = sources.read(x, y, test, imaging.extent)
        own = options.get("model") is not None
        if images is None:
            # A user's own model may need every bit of a float, so only bytes are taken for its images.
            wanted = not own or (getattr(x, "dtype", None) == np.uint8 and options.get("standardize") is not False)
            images = wanted and looks_like_images(x)
            notes += ["Took the examples for grey images. For sequences, pass images=False."] * (images and x.ndim == 3)
        self._imaging, self.limited = imaging if images else None, bool(imaging.limits)
        if not images and (size is not None or augment):
            raise ValueError("size and augment are for images. If x is images, pass images=True.")
        if (own or not images) and (width is not None or imaging.limits):
            raise ValueError("width, max_parameters and max_flops are for the AlexNet that images get by default.")
        super().__init__(x, y, test=test, **options)
        tested = self._y[self.split.valid : self.split.test]
        if len(tested) and (absent := len(self._center) - len(np.unique(tested))):
            notes.append(f"Left out of the test set, for want of examples: {absent:,} of the classes.")
        self.notes = (*notes, *self.notes)

    @property
    def final_patience(self) -> int:
        return IMAGE_PATIENCE if self.architecture else super().final_patience

    @property
    def costly(self) -> tuple[str, ...]:
        return super().costly + (("width",) if self.architecture else ())

    @property
    def start(self) -> list[Params]:
        """Few networks drawn at random are as good as the standard one."""
        return [self.untuned] if self.architecture else []

    @property
    def static(self) -> tuple[str, ...]:
        return super().static + (SHAPING if self.architecture else ())

    def check(self, name: str, value: Any) -> Any:
        if self.architecture and name in self.architecture.defaults:
            return self.architecture.check(name, value)
        return super().check(name, value)

    def complete(self, params: Mapping[str, Any]) -> Params:
        params = super().complete(params)
        return self.architecture.fitted(params) if self.architecture else params

    def within_limits(self, params: Params, free: Collection[str]) -> Params:
        return self.architecture.limited(params, free) if self.architecture else params

    def baseline(self, winner: Params) -> Params:
        """The standard AlexNet gets the winner's training."""
        if not self.architecture:
            return super().baseline(winner)
        return self.complete({name: one for name, one in winner.items() if name not in self.architecture.defaults})

    def _encoding(self, training: Any, standardize: bool) -> tuple[Inputs | Pixels, list[str]]:
        if self._imaging:
            pixels = Pixels.fit(np.asarray(training), self._imaging.extent)
            notes = ["The images are stored as bytes, from {:g} to {:g}.".format(*pixels.span)] if pixels.span else []
            return pixels, notes
        return super()._encoding(training, standardize)

    def _own_defaults(self) -> Defaults:
        if not self._imaging or self.custom.model is not None:
            return super()._own_defaults()
        self.architecture = self._imaging.architecture(self.inputs.shape, len(self._center))
        names = [*self.training_defaults(), "dropout"]
        return {name: (one, one) for name, one in IMAGE_TRAINING.items() if name in names} | self.architecture.defaults

    def _learner(self, params: Params) -> tuple[SupervisedLearner, Hyper]:
        learner, hyper = super()._learner(params)
        if not self._imaging:
            return learner, hyper
        units, numbers = (self.architecture.units, self.architecture.numbers(params)) if self.architecture else (0, {})
        steps = self.split.train / params["batch_size"]
        hyper |= numbers | {"center": self.inputs.center, "scale": self.inputs.scale, "epoch_steps": steps}
        return self._imaging.learner(learner, units, numbers), hyper

    def _size(self, params: Params | None) -> dict[str, int]:
        if not self.architecture:
            return {}
        return self.architecture.size(params) if params else {"parameters": 0, "flops": 0}

    def _targets(self, y: pd.DataFrame) -> np.ndarray:
        if y.shape[1] != 1:
            raise ValueError(
                f"y must hold one label for each example, got {y.shape[1]} columns. Undo any one-hot coding."
            )
        labels = y.iloc[:, 0]
        if self.classes is None:
            self.classes = np.asarray(pd.factorize(labels, sort=True)[1])
            if len(self.classes) < 2:
                raise ValueError("The examples have fewer than two classes. Give examples of another.")
            if len(self.classes) > max(len(y) // 2, 2):
                raise ValueError(
                    f"y has {len(self.classes):,} classes in {len(y):,} examples. For numbers, use Regression."
                )
        known = pd.Index(self.classes)
        codes = known.get_indexer(pd.Index(labels))
        if (codes < 0).any():  # a folder's name is text, even if it spells a number
            codes = known.astype(str).get_indexer(pd.Index(labels.astype(str)))
        if (codes < 0).any():
            unseen = labels.tolist()[codes.argmin()]
            raise ValueError(f"The test set has the label {unseen!r}, which no other example has. Leave it out.")
        return codes.astype(np.int32)

    def _shuffled(self, y: np.ndarray) -> np.ndarray:
        """An order in which every stretch holds each class in proportion, and the first holds them all."""
        order = np.random.default_rng(0).permutation(len(y))
        rank = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy()
        place = np.where(rank > 0, (rank + 0.5) / np.bincount(y)[y[order]], 0)
        return order[np.argsort(place, kind="stable")]

    def _scaling(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(np.asarray(self.classes))
        return np.zeros(count), np.ones(count)

    def _baselines(self) -> dict[str, np.ndarray]:
        counts = np.bincount(self._y[: self.split.train], minlength=len(self._center)) + 0.5
        return {"commonest class": np.broadcast_to(np.log(counts), (len(self._y), len(counts)))}

    def _scores(self, outputs: np.ndarray, y: np.ndarray) -> dict[str, float]:
        return {name: float(measure(name, outputs, y).mean()) for name in self.METRICS}

    def _holdout(self, outputs: np.ndarray, y: np.ndarray) -> pd.DataFrame:
        counts = np.zeros((outputs.shape[1],) * 2, int)
        np.add.at(counts, (y, outputs.argmax(1)), 1)
        return pd.DataFrame(counts, self.classes, self.classes).rename_axis(index="actual", columns="predicted")
