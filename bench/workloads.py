"""The speed workloads: a series, and one list of configurations that every side trains."""

from typing import NamedTuple

import numpy as np

EPOCHS = 8
TRAINING_SHARE = 0.7


class Workload(NamedTuple):
    rows: int
    window: int
    channels: int
    horizon: int
    trainings: int

    def series(self):
        """Two sine waves and noise in each channel. The first channel is the target."""
        random = np.random.default_rng(0)
        steps = np.arange(self.rows)[:, None]
        fast, slow = (2 * np.pi * (steps / period + random.random((1, self.channels))) for period in (24, 168))
        return np.sin(fast) + 0.5 * np.sin(slow) + 0.1 * random.normal(size=(self.rows, self.channels))

    def configs(self):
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


WORKLOADS = {
    "small": Workload(5_000, 12, 1, 1, 180),
    "medium": Workload(12_000, 40, 3, 6, 36),
    "large": Workload(5_000, 96, 7, 24, 60),
}
