"""Numbers such as -9999 that stand for a missing value."""

import re

import numpy as np

_OTHER_CODES = {-1.0, -200.0, -888.0, -7777.0, -8888.0, -32767.0, -32768.0, 32767.0, 65535.0}


def find_codes(values: np.ndarray) -> tuple[float, ...]:
    """The customary codes in a column that lie well apart from all its other values.

    >>> find_codes(np.array([20.5, -999, 21, 22.5])), find_codes(np.array([990.0, 999, 970, 985]))
    ((-999.0,), ())
    """
    codes: list[float] = []
    while len(values):
        ends = [float(end) for end in (np.fmin.reduce(values), np.fmax.reduce(values)) if _customary(end)]
        if not ends:
            break
        rest = values[np.isfinite(values) & ~np.isin(values, [end for end in ends if abs(end) >= 99])]
        found = [end for end in ends if _apart(end, int((values == end).sum()), rest[rest != end])]
        if not found:
            break
        codes += found
        values = values[~np.isin(values, found)]
    return tuple(codes)


def _customary(value: float) -> bool:
    if value in _OTHER_CODES or abs(value) in (1e20, 1e30) or 9.9e36 <= abs(value) < 3.5e38:
        return True
    return re.fullmatch(r"-(0\.99+|9+(\.9+)?)|99+(\.9+)?", f"{value:.7g}") is not None


def _apart(code: float, repeats: int, rest: np.ndarray) -> bool:
    """Whether `code` is too far from the rest of the values, or too frequent, to be one of them."""
    others, counts = np.unique(rest, return_counts=True)
    if not len(others):
        return code <= -999
    if (code < 0) != (code < others[0]):
        return False
    near = others[:10] if code < 0 else others[::-1][:10]
    gap, edge, spread = abs(code - near[0]), abs(near[-1] - near[0]), others[-1] - others[0]
    if len(others) < 10:  # Flags, levels and price lists have few values, far apart.
        return (
            abs(code) >= 99
            and gap > (3 if code < 0 else 20) * np.abs(others).max()
            and (code < 0 or bool(others.any()))
        )
    if code > 0:
        return gap > max(spread, others[-1]) * (1 if repeats > 2 else 5)
    if code > -99:
        spike = repeats > 10 * counts[:3].max()
        return others[0] >= 0 and (gap > spread or spike or (repeats > 2 and gap > 2 * edge))
    return gap > 2 * edge and (repeats > 2 or others[0] >= 0 or gap > spread)
