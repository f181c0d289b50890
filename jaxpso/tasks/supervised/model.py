"""A trained regressor or classifier."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.special

from jaxpso import exporting, storage
from jaxpso.tasks.supervised.inputs import Inputs
from jaxpso.tasks.supervised.learner import SupervisedLearner
from jaxpso.tasks.supervised.pixels import Pixels, stretched
from jaxpso.training.shapes import ACTIVATIONS, in_chunks


@dataclasses.dataclass(frozen=True, repr=False)
class Estimator:
    """Predicts from examples like those it was trained on: pandas in, pandas out; arrays in, arrays out.

    A classifier of images also takes a folder, a file or a list of files, and labels its answers by file.

    Attributes:
        weights: The network's parameters and its other state.
        classes: A classifier's labels, in the order of `predict_proba`'s columns.
        names: A regressor's targets.
        center, scale: What carries a regressor's outputs into the data's units.
        examples, probe: For a user's own model, two inputs and what `sample` gave, by which `load` knows it again.
    """

    inputs: Inputs | Pixels
    learner: SupervisedLearner
    hyper: dict[str, Any]
    weights: Any
    classes: np.ndarray | None
    names: tuple[Any, ...]
    center: np.ndarray
    scale: np.ndarray
    examples: np.ndarray
    probe: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"Estimator({self.learner.outputs} {'outputs' if self.classes is None else 'classes'})"

    def predict(self, x: Any) -> Any:
        """Each example's targets, or its most likely label."""
        encoded, index = self.inputs.read(x)
        outputs = self.outputs(encoded)
        values = outputs if self.classes is None else self.classes[outputs.argmax(1)][:, None]
        if index is not None:
            frame = pd.DataFrame(values, index, list(self.names))
            return frame if len(self.names) > 1 else frame.iloc[:, 0].rename(self.names[0])
        return values if len(self.names) > 1 else values[:, 0]

    def predict_proba(self, x: Any) -> Any:
        """Each example's probability [examples, classes] of each class."""
        if self.classes is None:
            raise ValueError("Only a classifier has probabilities. Use predict.")
        encoded, index = self.inputs.read(x)
        chances = scipy.special.softmax(self.outputs(encoded), axis=1)
        return chances if index is None else pd.DataFrame(chances, index, self.classes)

    def outputs(self, encoded: np.ndarray) -> np.ndarray:
        """Logits, or targets in the data's units, for inputs that are already encoded."""
        if not len(encoded):
            return np.empty((0, self.learner.outputs))
        forward = functools.partial(_forward, self.learner, *jax.device_put((self.weights, self.hyper)))
        most = ACTIVATIONS / self.learner.activations()
        return in_chunks(lambda places: forward(encoded[places]), len(encoded), most) * self.scale + self.center

    def export(self, path: storage.PathLike | None = None, *, dtype: Any = "float32") -> "jax.export.Exported":
        """A program that JAX runs without jaxpso, from raw examples to targets or to each class's probability.

        Args:
            path: A folder for the program, `model.jax`, and for `model.json`, which lists its columns and classes.
            dtype: "float32", or "float64" for a server that enables it.
        """
        inputs, account = self.inputs, dict[str, Any]()
        sizes: list[tuple[Any, Any]] = [(self.center, self.scale)]
        if isinstance(inputs, Pixels):
            kind, (low, high) = None if inputs.span else "uint8", inputs.span or (0, 255)
            sizes.append((low, high - low))
        else:
            kind = inputs.raw
            sizes += [(inputs.center, inputs.scale), *((one.center, one.scale) for one in inputs.columns)]
            categories = {one.name: one.categories for one in inputs.columns if one.categories}
            account = {"columns": inputs.names, "categories": categories}
        dtype = exporting.check_dtype(dtype, *(np.hstack(part) for part in zip(*sizes, strict=True)))

        def predict(example: jax.Array) -> jax.Array:
            x = example[None]
            if isinstance(inputs, Inputs):
                x = inputs.encoded(x)
            elif inputs.span:
                x = stretched(x, low, high)
            outputs = _forward(self.learner, self.weights, self.hyper, x)[0] * self.scale + self.center
            if self.classes is not None:
                return jax.nn.softmax(outputs)
            return outputs if len(self.names) > 1 else outputs[0]

        account |= {"targets": self.names} if self.classes is None else {"classes": self.classes}
        return exporting.export(jax.vmap(predict), {"x": exporting.Input(inputs.shape, kind)}, account, path, dtype)

    def sample(self) -> np.ndarray:
        """The network's own outputs for `examples`."""
        return (self.outputs(self.examples) - self.center) / self.scale

    def save(self, path: storage.PathLike) -> None:
        """Save to a folder, for `jaxpso.load`."""
        storage.save(self, path)


@functools.partial(jax.jit, static_argnums=0)
def _forward(learner: SupervisedLearner, weights: Any, hyper: Any, x: jax.Array) -> jax.Array:
    return learner.forward(weights[0], weights[1], x, hyper)[0]
