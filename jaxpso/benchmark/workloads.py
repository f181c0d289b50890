"""The speed workloads: a series, and one list of configurations that every side trains."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxpso.tasks.forecasting import Forecasting
    from jaxpso.training import Trial

EPOCHS = 8
TRAINING_SHARE = 0.7


class Workload(NamedTuple):
    rows: int
    window: int
    channels: int
    horizon: int
    trainings: int

    def series(self) -> np.ndarray:
        """Two sine waves and noise in each channel. The first channel is the target."""
        random = np.random.default_rng(0)
        steps = np.arange(self.rows)[:, None]
        fast, slow = (2 * np.pi * (steps / period + random.random((1, self.channels))) for period in (24, 168))
        return np.sin(fast) + 0.5 * np.sin(slow) + 0.1 * random.normal(size=(self.rows, self.channels))

    def configs(self) -> list[dict[str, Any]]:
        """Draws from the default ranges, with the four batch sizes in equal shares."""
        random = np.random.default_rng(1)
        return [
            {
                "learning_rate": float(10 ** random.uniform(-4, -2)),
                "filters": int(random.integers(16, 129)),
                "kernel_size": int(random.integers(2, 9)),
                "dropout": float(random.uniform(0, 0.5)),
                "batch_size": 16 << index % 4,
            }
            for index in range(self.trainings)
        ]

    def task(self, *, model: str = "plain", epochs: int = EPOCHS) -> "Forecasting":
        """Whole epochs, with no early stopping and no test rows."""
        from jaxpso.tasks.forecasting import Forecasting  # the PyTorch side forks, and so must not load JAX

        return Forecasting(
            self.series(),
            horizon=self.horizon,
            window=self.window,
            split=(TRAINING_SHARE, 1 - TRAINING_SHARE, 0),
            epochs=epochs,
            patience=None,
            epoch_size=None,
            model=model,
        )

    def trials(self, task: "Forecasting") -> list["Trial"]:
        from jaxpso.tasks.base import Seeds

        return [task.trials(task.complete(config), Seeds.of(0))[0] for config in self.configs()]

    def flops(self, config: dict[str, Any], trained: int, scored: int) -> int:
        """The arithmetic in the products of the plain network, at its true size, over so many examples.

        Training adds a product for each layer's weights, and one for the dense layer's input.
        """
        convolution = self.window * config["kernel_size"] * self.channels * config["filters"]
        dense = (self.window + 1) // 2 * config["filters"] * self.horizon
        return 2 * (trained * (2 * convolution + 3 * dense) + scored * (convolution + dense))


WORKLOADS = {
    "small": Workload(5_000, 12, 1, 1, 180),
    "medium": Workload(12_000, 40, 3, 6, 36),
    "large": Workload(5_000, 96, 7, 24, 60),
    "long": Workload(4_000, 256, 2, 48, 16),
}
