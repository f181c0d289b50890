"""The cycles in a series, and the windows that suit them."""

import statistics
from collections.abc import Sequence

import numpy as np

MAX_WINDOW = 1024
BLURRED = 30  # steps in a cycle, beyond which its changes are too small to place it exactly
SAMPLE = 50_000


def own_period(values: np.ndarray) -> int | None:
    """The clearest cycle in `values`, found as a peak of the autocorrelation, or None.

    >>> own_period(np.sin(np.arange(300) * 2 * np.pi / 20) + np.arange(300) / 50)
    20
    """
    values = values[-SAMPLE:]
    if len(values) < 12:
        return None
    steps, values = np.arange(len(values)), np.clip(values, *np.quantile(values, [0.005, 0.995]))
    level = values - np.polyval(np.polyfit(steps, values, 1), steps)
    # Changes show a fast cycle that a wandering level hides; levels show a slow one that noise hides or blurs.
    fast, slow = _peak(np.diff(level)), _peak(level)
    return slow if not fast or (slow and slow > BLURRED and fast > 0.8 * slow) else fast


def _peak(values: np.ndarray) -> int | None:
    values = np.clip(values, *np.quantile(values, [0.01, 0.99]))
    values = values - values.mean()
    covariance = np.fft.irfft(np.abs(np.fft.rfft(values, 2 * len(values))) ** 2)[: int(len(values) / 2.5) + 2]
    if covariance[0] < 1e-12:
        return None
    correlation = covariance[:MAX_WINDOW] / covariance[0]
    # Noise gives changes a trough at lag 1, which is no sign of a cycle. A cycle of 2 has another at lag 3.
    rise = correlation - np.append(correlation[[0, 1, 3]], np.minimum.accumulate(correlation[2:])[1:])
    peaks = np.flatnonzero((correlation[1:-1] > correlation[:-2]) & (correlation[1:-1] >= correlation[2:])) + 1
    chance = max(0.2, 3 / np.sqrt(len(values)))
    peaks = peaks[(correlation[peaks] > chance) & (rise[peaks] > 1.5 * chance)]
    if not len(peaks):
        return None
    best = peaks[correlation[peaks].argmax()]
    # A multiple of the period correlates almost as well as the period itself, and sometimes better.
    strong = peaks[correlation[peaks] > 0.8 * correlation[best]]
    divisors = [lag for lag in strong if abs(best - round(best / lag) * lag) <= 0.01 * best]
    return int(divisors[0])


def seasons(samples: Sequence[np.ndarray], calendar: Sequence[float]) -> tuple[int, ...]:
    """Cycle lengths in whole steps: those of the calendar that the data holds, then most series' own."""
    found = [round(period) for period in calendar if period <= min(len(samples[0]) - 1, MAX_WINDOW)]
    own = statistics.mode(map(own_period, samples))
    if own and all(abs(own - period) > 0.05 * period for period in found):
        found.append(own)
    return tuple(found)


def strongest(values: np.ndarray, cycles: Sequence[int]) -> int:
    """The cycle after which `values` repeat most closely, or 1 if there is none."""
    usable = [cycle for cycle in cycles if cycle < len(values)]
    return min(usable, key=lambda cycle: np.abs(values[cycle:] - values[:-cycle]).mean(), default=1)


def harmonics(calendar: Sequence[float], rows: int) -> tuple[int, ...]:
    """How many waves describe each calendar cycle: none unless `rows` hold it one and a half times."""
    counts = []
    for period, shorter in zip(calendar, (1, *calendar), strict=False):
        # A week's waves must tell a Monday morning from a Sunday one. A year of days or weeks is smooth.
        most = 42 if 1 < period / shorter <= 7 and shorter > 1 else 12 if shorter == 1 else 6
        counts.append(int(min(period // 2, most)) if rows >= 1.5 * period else 0)
    return tuple(counts)


def windows(cycles: Sequence[int], horizon: int, longest: int) -> tuple[int, ...]:
    """Candidate windows up to `longest`, each about twice as long as the one before.

    >>> windows((24, 168), horizon=24, longest=720)
    (3, 6, 12, 24, 48, 168, 336, 672)
    """
    longest = max(min(longest, MAX_WINDOW), 1)
    seasonal = [cycle * count for count in (1, 2, 4) for cycle in sorted(cycles, reverse=True)]
    chosen: list[int] = []
    for window in [*seasonal, 12, 6, 2 * horizon, 4 * horizon, 48, 192, min(longest, 3)]:
        apart = all(max(window, other) >= 1.8 * min(window, other) for other in chosen)
        if window <= longest and apart:
            chosen.append(window)
    return tuple(sorted(chosen))
