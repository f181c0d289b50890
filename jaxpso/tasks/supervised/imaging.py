"""The options that a classification has for images, and the networks and learners that they lead to."""

import dataclasses
from typing import Any

import jax

from jaxpso import checks
from jaxpso.reading.options import several
from jaxpso.tasks.supervised.architecture import Architecture
from jaxpso.tasks.supervised.image_learner import AUGMENTATIONS, ImageLearner, envelope
from jaxpso.tasks.supervised.learner import SupervisedLearner

CPU_WIDTH = 0.125
MAX_SIDE = 512


@dataclasses.dataclass(frozen=True)
class Imaging:
    """`Classification`'s keywords for images, checked."""

    extent: tuple[int, int] | None
    augment: tuple[str, ...]
    width: float | None
    limits: dict[str, float]

    @classmethod
    def of(cls, size: Any, augment: Any, width: Any, **limits: Any) -> "Imaging":
        sides = [checks.whole("size", side, 1, MAX_SIDE) for side in several(size)]
        if len(sides) > 2:
            raise ValueError(f"size must be a side or (height, width), got {size!r}.")
        chosen = several("crop" if augment is None else augment or ())
        return cls(
            extent=(sides[0], sides[-1]) if sides else None,
            augment=tuple(sorted({checks.one_of("augment", one, AUGMENTATIONS) for one in chosen})),
            width=None if width is None else checks.number("width", width, 0.01, 4),
            limits={name: checks.number(f"max_{name}", one, 1) for name, one in limits.items() if one is not None},
        )

    def architecture(self, shape: tuple[int, ...], classes: int) -> Architecture:
        width = self.width or (CPU_WIDTH if jax.default_backend() == "cpu" else 1)
        return Architecture(shape, classes, width, self.limits)

    def learner(self, plain: SupervisedLearner, units: int, numbers: dict[str, Any]) -> ImageLearner:
        """`plain` for images: with the AlexNet of these `numbers`, or with an own model if there are none."""
        fields = {field.name: getattr(plain, field.name) for field in dataclasses.fields(plain)}
        fields["sizes"] = envelope(numbers) if numbers else ()
        return ImageLearner(**fields, units=units, augment=self.augment)
