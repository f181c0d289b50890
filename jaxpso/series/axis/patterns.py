"""What a set of times keeps to: a distance, an origin, weekdays, or days of the month."""

from collections.abc import Sequence

import numpy as np

from jaxpso.series.axis.labels import (
    ALL_WEEK,
    DAY,
    ROLLS,
    UNITS,
    on_day,
    weekday,
)


def distances(series: Sequence[np.ndarray]) -> np.ndarray:
    steps = np.concatenate([np.zeros(0, np.int64), *(np.diff(np.sort(counts)) for counts in series)])
    return steps[steps > 0]


def single_steps(steps: np.ndarray) -> np.ndarray:
    """The distances that are about one step, and neither a gap nor a near repeat."""
    middle = np.quantile(steps, 0.4, method="lower") if len(steps) else 0
    return steps[(steps > 0.5 * middle) & (steps < 1.6 * middle)]


def usual_step(steps: np.ndarray, units: Sequence[int]) -> int:
    """The step of which the others are multiples, or else the round step that they jitter about."""
    sizes, counts = np.unique(steps, return_counts=True)
    for size in sizes[counts >= 0.1 * len(steps)]:
        if counts[sizes % size == 0].sum() >= 0.9 * len(steps) and (size >= units[-1] * 1000 or len(units) == 1):
            return int(size)
    if counts.max() > max(len(steps) / 2, 1):
        return int(sizes[counts.argmax()])
    single = single_steps(steps)
    mean, doubt = single.mean(), 3 * single.std() / np.sqrt(len(single))
    for unit in sorted({unit * times for unit in units for times in (1, 5, 10, 15, 30, 100)}, reverse=True):
        size = round(mean / unit) * unit
        if size and abs(size - mean) <= max(doubt, 0.002 * mean) and (unit in units or size == unit):
            return int(size)
    return max(round(mean), 1)


def find_origin(counts: np.ndarray, size: int) -> int:
    """Where the grid starts: where most times fall in a step, or the round time that they jitter about."""
    phases, shares = np.unique(counts % size, return_counts=True)
    if shares.max() > len(counts) / 2 or size <= 12:
        return int(phases[shares.argmax()])
    centre = np.angle(np.exp(2j * np.pi * (counts % size / size)).mean()) / (2 * np.pi) * size
    grain = next((unit for unit in UNITS.values() if unit * 7 <= size), 1)
    return 0 if abs(centre) < 0.1 * size else int(round(centre / grain) * grain)


def open_weekdays(days: np.ndarray) -> tuple[int, ...]:
    """The weekdays that are not, week after week, absent from these distinct days."""
    present = np.bincount(weekday(days * DAY), minlength=7)
    passed = (days[-1] - days[0] - (np.arange(7) - weekday(days[0] * DAY)) % 7) // 7 + 1
    closed = (present <= 0.05 * present.max()) & (passed > 0)
    weekend = closed[5:].all() and closed.sum() <= 3 and len(days) >= 4
    if not weekend and (present.max() < 4 or closed.sum() > 5):
        return ALL_WEEK
    if present.max() < 4:
        return (0, 1, 2, 3, 4)
    return tuple(int(day) for day in np.flatnonzero(~closed))


def half_month_days(walls: Sequence[np.ndarray], steps: np.ndarray) -> tuple[int, ...]:
    """The two days of the month that twice-monthly series keep to, or `()` for any other series."""
    lengths = np.rint(steps / DAY)
    if np.mean(lengths >= 12) < 0.9 or np.mean(lengths <= 19) < 0.2 or not (lengths % 14).any():
        return ()
    dates = np.unique(np.concatenate(walls) // DAY)
    months = dates.astype("datetime64[D]").astype("datetime64[M]").view(np.int64)
    months = np.arange(months[0] - 1, months[-1] + 2)
    pairs = [(first, second) for first in range(1, 18) for second in range(31, 14, -1) if 14 <= second - first <= 16]
    fits: dict[tuple[tuple[int, int], str | None], list[float]] = {}
    for roll in ROLLS if len(dates) > 7 else ROLLS[:1]:  # Fewer dates might be fortnights that fit by chance.
        falls = {day: np.isin(dates, on_day(months, day, roll)).mean() for day in range(1, 32)}
        fits |= {(days, roll): [falls[day] for day in days] for days in pairs}
    (days, _), shares = max(fits.items(), key=lambda fit: round(sum(fit[1]), 9))
    return days if len(dates) > 2 and sum(shares) >= 0.9 and min(shares) >= 0.25 else ()
